"""Jobs share their results, and each still reads as though it had its own."""

import random
import threading
from collections import Counter

import pytest
from sqlalchemy import event, func, select, text

from skerry.schema.records import ResultFilter
from skerry.storage.gc import deletion
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.queue import commits, control, planning, reuse, source_columns
from skerry.storage.results import result_index, result_rows, result_search, result_writes
from skerry.storage.results.result_rows import NewResult
from skerry.storage.tables import Base
from tests.support.processes import wait_until
from tests.support.queue import PROVENANCE, claim, new_job

ROLES = [{name: "labels", "scores": "scores", "boxes": "boxes"} for name in ("labels", "other")]
FILTERS = [
    {},
    {"label": ["a"]},
    {"label": ["b", "z"], "min_score": 0.5},
    {"min_score": 0.8},
    {"status": "failed"},
    {"status": "ok", "source": "/03"},
]


def outputs_of(source, version, frame):
    chance = random.Random(f"{source} {version} {frame}")
    count = range(chance.randrange(3))
    return {
        "boxes": [[1, 2, 3, 4] for _ in count],
        "labels": [chance.choice("aab") for _ in count],
        "other": [chance.choice("az") for _ in count],
        "scores": [round(chance.random(), 3) for _ in count],
    }


class World:
    """Files, a worker that goes through the real queue, and a plain record of each job's rows."""

    def __init__(self, database, files):
        self.database, self.frames = database, files
        self.versions, self.broken = dict.fromkeys(files, 0), set()
        self.rows, self.roles, self.columns = {}, {}, {}
        self.computed = 0

    def submit(self, sources, roles=ROLES[0], columns=None):
        job = new_job(self.database, [], last=False, roles=roles, max_failure_rate=1)
        listed = dict.fromkeys(sources, columns)
        versions = {source: str(self.versions[source]) for source in sources}
        planning.add_sources(
            self.database, job, listed, {}, fingerprints=versions, last=True, lease_seconds=60
        )
        self.rows[job], self.roles[job], self.columns[job] = {}, roles, columns or {}
        return job

    def outcome(self, lease):
        fresh = [s for s in lease.sources if lease.segment or s not in lease.kept]
        offered = {} if lease.segment else reuse.find(self.database, reuse.keys("c", lease, fresh))
        taken = {s: e for s, e in offered.items() if e.fingerprint == str(self.versions[s])}
        rows, splits = [], {}
        for number, source in zip(lease.numbers, lease.sources, strict=True):
            frames = range(self.frames[source])
            if source in taken:
                continue
            if lease.segment:
                frames = frames[lease.segment["first"] :: 2]
            elif len(frames) > 3:
                splits[number] = [{"first": 1}, {"first": 0}]
                continue
            rows += [
                NewResult(source, frame, error="broken")
                if source in self.broken and frame == 0
                else NewResult(
                    source, frame, outputs=outputs_of(source, self.versions[source], frame)
                )
                for frame in frames
                if frame not in lease.kept.get(source, ())
            ]
        read = {s: str(self.versions[s]) for s in fresh if s not in taken}
        reused = reuse.Reuse("c", taken, read)
        return commits.Outcome(rows, PROVENANCE, len(lease.sources), 0.3, (), splits, reused)

    def step(self, meanwhile=lambda: None):
        if (lease := claim(self.database)) is None:
            return False
        outcome = self.outcome(lease)
        meanwhile()
        assert commits.commit(self.database, lease, outcome)
        self.computed += len(outcome.rows)
        ours = self.rows[lease.job_id]
        ours |= {(row.source, row.frame): row.outputs for row in outcome.rows}
        for source, earlier in outcome.reused.taken.items():
            if self.read(lease.job_id, source=source):  # Or else it has been queued again.
                for frame in range(self.frames[source]):
                    ours[source, frame] = outputs_of(source, earlier.fingerprint, frame)
        return True

    def run(self, *given, **more):
        job = self.submit(*given, **more)
        while self.step():
            pass
        return job

    def read(self, job, **only):
        return list(result_rows.stream(self.database, job, ResultFilter.parse(**only)))

    def found(self, job, outputs):
        labels = (outputs or {}).get(next(iter(self.roles[job])), ())
        return list(zip(labels, (outputs or {}).get("scores", ()), strict=True))

    def expected(self, job, label=(), min_score=None, status=None, source=None):
        def passes(name, outputs):
            wanted = (
                (not label or each in label) and score >= (min_score or 0)
                for each, score in self.found(job, outputs)
            )
            return (
                source in (None, name)
                and status in (None, "ok" if outputs else "failed")
                and (any(wanted) or not (label or min_score))
            )

        return sorted(key for key, outputs in self.rows[job].items() if passes(key[0], outputs))

    def check(self, job, only):
        rows, record = self.read(job), jobs.get(self.database, job)
        assert {(r["source"], r["frame"]): r["outputs"] for r in rows} == self.rows[job]
        assert record.counts.ok + record.counts.failed == len(rows) == len(self.rows[job])
        for row in rows:
            assert row["columns"] == self.columns[job]
            found = [(each["label"], each["score"]) for each in row["detections"]]
            assert found == self.found(job, row["outputs"])
        labels = Counter(each["label"] for row in rows for each in row["detections"])
        summary = result_index.summary(self.database, job)
        assert {each.label: each.count for each in summary.labels} == labels
        assert sum(each.count for each in summary.failures) == record.counts.failed
        paged = Follower(self, job, only).catch_up()
        assert (paged if record.state.ended else sorted(paged)) == self.expected(job, **only)


class Follower:
    def __init__(self, world, job, only):
        self.world, self.job, self.only, self.cursor, self.seen = world, job, only, None, []

    def catch_up(self):
        more = True
        while more:
            only = ResultFilter.parse(**self.only)
            page = result_rows.page(self.world.database, self.job, self.cursor, 4, only)
            self.cursor, more = page["cursor"], page["more"]
            self.seen += [(row["source"], row["frame"]) for row in page["results"]]
        return self.seen


def sizes(database):
    with database.read() as connection:
        return {
            table.name: count
            for table in Base.metadata.sorted_tables
            if (count := connection.scalar(select(func.count()).select_from(table)))
        }


@pytest.mark.parametrize("seed", range(2))
def test_jobs_reruns_edits_retries_and_deletions_agree_with_a_plain_record(
    database, monkeypatch, seed
):
    monkeypatch.setattr(result_index, "PART_ROWS", 8)
    monkeypatch.setattr(job_sources, "BLOCK_ENTRIES", 4)
    monkeypatch.setattr(result_search, "_FEW", 3)
    monkeypatch.setattr(result_search, "_TRIED", 5)
    monkeypatch.setattr(deletion, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr(deletion.time, "sleep", lambda _: None)
    chance = random.Random(seed)
    files = {f"/{n:02}": chance.choice([1, 1, 2, 6]) for n in range(10)}
    world, followers = World(database, files), {}

    def ended():
        return [job for job in world.rows if jobs.get(database, job).state.ended]

    def delete_one():
        if (some := ended()) and chance.random() < 0.12:
            deletion.delete_job(database, job := chance.choice(some))
            del world.rows[job]
            followers.pop(job, None)

    for _ in range(24):
        action, source = chance.random(), chance.choice(list(files))
        if action < 0.4:
            sources = chance.sample(list(files), chance.randrange(4, 11))
            job = world.submit(sources, chance.choice(ROLES), chance.choice([None, {"k": source}]))
            followers[job] = Follower(world, job, chance.choice(FILTERS))
        elif action < 0.7:
            world.versions[source] += 1
            world.broken ^= {source}
        elif some := ended():
            world.broken.clear()
            control.retry(database, job := chance.choice(some))
            world.rows[job] = {key: kept for key, kept in world.rows[job].items() if kept}
            followers.pop(job, None)
        for _ in range(chance.randrange(6)):
            for follower in followers.values():
                if follower.cursor is None or chance.random() < 0.2:
                    follower.catch_up()
            world.step(meanwhile=delete_one)
        if world.rows:
            world.check(chance.choice(list(world.rows)), chance.choice(FILTERS))
    while world.step():
        pass

    for job, follower in followers.items():
        assert sorted(follower.catch_up()) == world.expected(job, **follower.only)
    with database.read() as connection:
        shown = connection.execute(text("SELECT item_id, job_id, source, frame FROM items")).all()
    assert len({row[0] for row in shown}) == len(shown)
    assert {row[1:] for row in shown} == {(j, *key) for j in world.rows for key in world.rows[j]}
    for job in list(world.rows):
        world.check(job, chance.choice(FILTERS))
        listed = planning.first_sources(database, job, len(files))
        assert set(world.rows[job]) == {(s, frame) for s in listed for frame in range(files[s])}
        deletion.delete_job(database, job)
    lasting = {"audit", "graph_owners", "graphs", "hash_keys", "provenance", "tallies"}
    assert set(sizes(database)) <= lasting


def test_a_long_video_is_reused_by_one_link_and_outlives_the_job_that_computed_it(database):
    world = World(database, {"/video": 1500})
    first = world.run(["/video"], columns={"camera": "north"})
    before, statements = sizes(database), []
    second = world.submit(["/video"], columns={"camera": "south"})
    lease = claim(database)
    with database.read() as connection:
        event.listen(connection.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
    follower = Follower(world, second, {})
    commits.commit(database, lease, world.outcome(lease))

    grown = Counter(sizes(database)) - Counter(before)
    assert (grown["result_links"], grown["result_rows"], grown["result_terms"]) == (1, 0, 0)
    assert not [sql for sql in statements if "outputs" in sql]
    deletion.delete_job(database, first)
    assert follower.catch_up() == [("/video", frame) for frame in range(1500)]
    assert world.read(second)[7]["columns"] == {"camera": "south"}


def test_a_follower_pages_through_a_long_set_that_came_in_one_commit(database):
    world = World(database, {"/a": 2, "/video": 1100, "/z": 2})
    world.run(["/a", "/video", "/z"])
    job = world.submit(["/a", "/video", "/z"])
    page = result_rows.page(database, job, None, 1)
    while world.step():
        pass

    page = result_rows.page(database, job, page["cursor"], 1050)
    rows = page["results"] + result_rows.page(database, job, page["cursor"], 1050)["results"]

    assert sorted((row["source"], row["frame"]) for row in rows) == world.expected(job)
    assert len(rows) == 1104


def test_other_roles_cost_one_more_set_however_often_they_come(database):
    world = World(database, {"/a": 2})
    made = [world.run(["/a"], roles) for roles in ROLES * 3]

    assert (world.computed, sizes(database)["result_sets"]) == (2, 2)
    for job in made:
        world.check(job, {"label": ["a"]})


def test_a_rerun_keeps_no_count_for_each_of_very_many_labels(database, monkeypatch):
    world = World(database, {f"/{n:02}": 3 for n in range(10)})
    first = world.run(list(world.frames))
    with monkeypatch.context() as patch:
        patch.setattr(result_index, "MAX_LABELS", 1)
        second = world.run(list(world.frames))

    counted = "SELECT count(*) FROM result_counts WHERE job_id = :job AND kind = 'label'"
    with database.read() as connection:
        assert connection.scalar(text(counted), {"job": second}) <= 1
    assert result_index.labels(database, second) == {"a", "b"}
    assert result_index.summary(database, second) == result_index.summary(database, first)


def test_a_page_stops_at_its_budget_of_bytes_and_the_next_goes_on(database, monkeypatch):
    monkeypatch.setattr(result_rows, "PAGE_BYTES", 25_000)
    job, weights = new_job(database, ["/a"]), [10_000, 10_000, 90_000, 10_000]
    rows = [NewResult("/a", n, outputs={"text": "x" * size}) for n, size in enumerate(weights)]
    commits.commit(database, claim(database), commits.Outcome(rows, PROVENANCE, 1, 0.1))
    pages, page = [], {"cursor": None, "more": True}
    while page["more"]:
        page = result_rows.page(database, job, page["cursor"], 100)
        pages.append([row["frame"] for row in page["results"]])

    assert pages == [[0, 1], [2], [3]]


def test_named_frames_are_reused_only_for_the_same_frames_and_with_each_jobs_columns(database):
    def run(by_frame):
        job = new_job(database, [], last=False)
        listed = {"/v": source_columns.for_frames(by_frame)}
        planning.add_sources(database, job, listed, {}, last=True, lease_seconds=60)
        lease = claim(database)
        taken = reuse.find(database, reuse.keys("c", lease, ["/v"]))
        rows = [] if taken else [NewResult("/v", frame, outputs={}) for frame in by_frame]
        reused = reuse.Reuse("c", taken, {} if taken else {"/v": "1"})
        commits.commit(database, lease, commits.Outcome(rows, PROVENANCE, 1, 0.1, reused=reused))
        query = 'SELECT CAST("columns" AS text) FROM items WHERE job_id = :job ORDER BY frame'
        with database.read() as connection:
            shown = [
                each.replace(" ", "") for each in connection.scalars(text(query), {"job": job})
            ]
        assert shown == [f'{{"n":{each["n"]}}}' for each in by_frame.values()]
        assert {r["frame"]: r["columns"] for r in result_rows.stream(database, job)} == by_frame
        return jobs.get(database, job).counts.reused

    manifests = [{3: {"n": 1}, 9: {"n": 2}}, {3: {"n": 3}}, {3: {"n": 4}, 9: {"n": 5}}]
    assert [run(each) for each in manifests] == [0, 0, 2]


def test_a_deletion_waits_for_a_commit_that_has_found_its_set_and_then_spares_it(
    database, monkeypatch
):
    if database.dialect.name == "sqlite":
        pytest.skip("SQLite has one writer at a time")
    world = World(database, {"/a": 2})
    first, second = world.run(["/a"]), world.submit(["/a"])
    deleting = threading.Thread(target=deletion.delete_job, args=(database, first))
    close = result_writes.Commit.close

    def is_waiting():
        with database.read() as connection:
            return connection.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    def delete_meanwhile(commit):
        deleting.start()
        wait_until(is_waiting, "the deletion to wait")
        close(commit)

    monkeypatch.setattr(result_writes.Commit, "close", delete_meanwhile)
    world.step()
    deleting.join()

    assert [row["outputs"] for row in world.read(second)] == [
        outputs_of("/a", 0, n) for n in (0, 1)
    ]
    assert [job.id for job in jobs.latest(database, 5)] == [second]


@pytest.mark.parametrize("last_fails", [False, True])
def test_a_source_keeps_its_rows_and_columns_when_a_retry_renumbers_it(database, last_fails):
    def work(failing):
        while lease := claim(database):
            rows = [
                NewResult(s, -1, error="no") if s in failing else NewResult(s, 0, outputs={})
                for s in lease.sources
            ]
            commits.commit(database, lease, commits.Outcome(rows, PROVENANCE, len(rows), 0.1))

    job = new_job(database, [], last=False)
    listed = {"/folder": source_columns.for_unlisted(), "/a": {"n": 1}, "/z": {"n": 2}}
    planning.add_sources(database, job, listed, {}, last=True, lease_seconds=60)
    work({"/folder", "/z" * last_fails})

    control.retry(database, job)
    listed = {"/folder/b": {"n": 3}, "/a": {"n": 1}, "/z": {"n": 2}}
    planning.add_sources(database, job, listed, {}, last=True, lease_seconds=60)
    work(())

    assert {row["source"]: row["columns"] for row in result_rows.stream(database, job)} == listed
    assert (jobs.get(database, job).counts.ok, sizes(database)["source_entries"]) == (3, 3)
