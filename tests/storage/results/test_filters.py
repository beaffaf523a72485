"""Filters, counts and views agree with the rows, whatever has happened to the job."""

import random

import pytest
from sqlalchemy import text

from skerry.schema.records import ResultFilter
from skerry.storage.gc import deletion
from skerry.storage.queue import commits, control, reuse
from skerry.storage.results import result_index, result_rows, result_search
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import PROVENANCE, add_sources, claim, names, new_job

ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores"}
BOX = [1, 2, 30, 40]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(result_index, "PART_ROWS", 16)
    monkeypatch.setattr(result_search, "_FEW", 4)


def row(source, *found, frame=0):
    labels, scores = [label for label, _ in found], [score for _, score in found]
    return NewResult(
        source, frame, outputs={"boxes": [BOX] * len(found), "labels": labels, "scores": scores}
    )


def broken(source, why="it is damaged"):
    return NewResult(source, -1, error=f"{source}: {why}")


def work(database, make, reused=lambda lease: reuse.Reuse()):
    while lease := claim(database):
        rows = [each for source in lease.sources for each in make(source)]
        outcome = commits.Outcome(rows, PROVENANCE, len(lease.sources), 0.001, reused=reused(lease))
        assert commits.commit(database, lease, outcome)


def listed(database, job, **conditions):
    found, page = [], {"cursor": None, "more": True}
    while page["more"]:
        page = result_rows.page(database, job, page["cursor"], 7, ResultFilter.parse(**conditions))
        found += [(each["source"], each["frame"]) for each in page["results"]]
    return found


def sql(database, query):
    with database.read() as connection:
        return [tuple(each) for each in connection.execute(text(query))]


def test_every_filter_gives_its_rows_in_order_while_the_job_runs_and_after(database):
    chance, sources, made = random.Random(1), names(30), {}
    chance.shuffle(sources)

    def make(source):
        if chance.random() < 0.2:
            made[source, -1] = None
            return [broken(source)]
        frames = range(12 if source == sources[2] else 2)
        for frame in frames:
            count = chance.randrange(4)
            made[source, frame] = [(chance.choice("aabc"), chance.random()) for _ in range(count)]
        return [row(source, *made[source, frame], frame=frame) for frame in frames]

    def having(labels, least=0):
        return [k for k, v in made.items() if any(n in labels and s >= least for n, s in v or ())]

    job = new_job(database, sources, last=False, roles=ROLES)
    work(database, make)
    failed = [key for key, found in made.items() if found is None]
    cases = [
        ({"label": "a"}, having("a")),
        ({"label": ["b", "c"], "min_score": 0.6}, having("bc", 0.6)),
        ({"min_score": 0.3}, having("abc", 0.3)),
        ({"min_score": 0.95}, having("abc", 0.95)),
        ({"status": "failed"}, failed),
        ({"cause": "it is damaged"}, failed),
        ({"status": "ok"}, [key for key in made if key not in failed]),
        ({"source": sources[2]}, [(sources[2], frame) for frame in range(12)]),
        ({"source": sources[2], "status": "ok"}, [(sources[2], frame) for frame in range(12)]),
    ]
    for order in (list, sorted):
        for conditions, expected in cases:
            assert expected
            assert listed(database, job, **conditions) == order(expected), conditions
        assert (
            listed(database, job, label="z")
            == listed(database, job, label="a", status="failed")
            == []
        )
        add_sources(database, job, [], last=True)


def test_a_retry_forgets_the_failures_and_counts_nothing_twice(database):
    job = new_job(database, ["/a", "/b", "/c"], roles=ROLES)
    work(database, lambda s: [row(s, ("cat", 1.0), ("cat", 0.07)) if s == "/a" else broken(s)])
    failures = result_index.summary(database, job).model_dump()["failures"]
    assert failures == [{"cause": "it is damaged", "count": 2, "example": "/b"}]

    control.retry(database, job)
    work(database, lambda s: [row(s, ("dog", 0.5)) if s == "/b" else broken(s, "it is gone")])

    assert result_index.summary(database, job).model_dump() == {
        "labels": [{"label": "cat", "count": 2}, {"label": "dog", "count": 1}],
        "scores": [int(number in (1, 10, 19)) for number in range(20)],
        "failures": [{"cause": "it is gone", "count": 1, "example": "/c"}],
    }
    assert listed(database, job, status="failed") == [("/c", -1)]
    assert listed(database, job, cause="it is damaged") == []


def test_a_video_is_filed_at_each_checkpoint_and_under_its_earliest_failure(database):
    job = new_job(database, ["/v"], roles=ROLES)
    split = commits.Outcome([], PROVENANCE, 1, 0.1, splits={0: [{"n": 0}, {"n": 1}]})
    commits.commit(database, claim(database), split)
    first, second = claim(database), claim(database)

    commits.checkpoint(
        database, first, [row("/v", ("cat", 0.5), frame=n) for n in (0, 5, 10)], PROVENANCE
    )
    assert listed(database, job, label="cat") == [("/v", 0), ("/v", 5), ("/v", 10)]
    for lease, time, why in ((second, 9.0, "late"), (first, 1.0, "early")):
        failure = NewResult("/v", -1, time, error=f"/v: {why}")
        commits.commit(database, lease, commits.Outcome([failure], PROVENANCE, 1, 0.1))

    assert [each.cause for each in result_index.summary(database, job).failures] == ["early"]
    assert listed(database, job, cause="early") == [("/v", -1)]
    assert listed(database, job, cause="late") == []
    place = result_rows.item(database, job, "/v", 3)
    assert (place["previous_frame"], place["result"]["frame"], place["next_frame"]) == (0, 5, 10)


@pytest.mark.parametrize("earlier_roles", [ROLES, {}])
def test_reused_rows_are_read_by_the_roles_of_the_job_that_takes_them(database, earlier_roles):
    new_job(database, ["/a"], roles=earlier_roles)
    work(database, lambda s: [row(s, ("cat", 0.5))], lambda _: reuse.Reuse("r", read={"/a": "f"}))
    job = new_job(database, ["/a"], roles=ROLES)

    def take(lease):
        return reuse.Reuse("r", reuse.find(database, reuse.keys("r", lease, lease.sources)))

    work(database, lambda _: [], take)

    (found,) = result_rows.stream(database, job, ResultFilter(label=["cat"]))
    assert found["detections"] == [{"label": "cat", "score": 0.5, "box": BOX}]


def test_the_views_show_items_and_detections_until_their_job_is_deleted(database):
    job = new_job(database, ["/a", "/b"], roles=ROLES)
    work(database, lambda s: [row(s, (7, 0.25), ("c\0\udce9", None)) if s == "/a" else broken(s)])

    items = sql(database, "SELECT source, status, detections FROM items ORDER BY source")
    found = sql(
        database, "SELECT number, label, score, x, y, width, height FROM detections ORDER BY 1"
    )
    assert listed(database, job, label="c\0\udce9") == [("/a", 0)]
    assert items == [("/a", "ok", 2), ("/b", "failed", 0)]
    assert found == [(0, "7", 0.25, *BOX), (1, r"c\0\udce9", None, *BOX)]
    with database.write() as connection:
        connection.execute(text("UPDATE jobs SET deleted = true"))
    assert sql(database, "SELECT 1 FROM items UNION SELECT 1 FROM detections") == []
    deletion.delete_job(database, job)
    assert sql(database, "SELECT 1 FROM result_terms UNION SELECT 1 FROM result_counts") == []
