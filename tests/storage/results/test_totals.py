"""Totals, counted by each database."""

import random
from collections import Counter
from datetime import date, timedelta

import pytest
from sqlalchemy import update

from skerry.errors import UsageError
from skerry.schema.totals import TotalsQuery
from skerry.storage.results import detection_counts, total_groups, totals
from skerry.storage.tables import SourceEntryRow
from tests.support.counted import BOXES, EVENTS, TRACKS, event, frame, stored_job

NO_STAY = {"dwell_mean": None, "dwell_max": None, "dwell_total": None}


def count(database, *jobs, **query):
    return totals.count(database, jobs, TotalsQuery.parse(**query))


def test_events_are_counted_by_name_kind_and_label_with_the_stays_in_zones(database):
    leaves = [event("door", "leave", 1, dwell=1.5), event("door", "leave", 2, dwell=4.5)]
    frames = [
        frame(0.0, events=[event("gate", "backward"), event("gate", "forward", 2, "dog")]),
        frame(59.9, events=[event("door", "enter")]),
        frame(60 - 1e-9, events=leaves),
    ]
    job = stored_job(database, {"/a.mp4": frames})
    door, gate = ({"name": name, "label": "person", "count": 1} for name in ("door", "gate"))
    stays = {"dwell_mean": 3, "dwell_max": 4.5, "dwell_total": 6}

    assert count(database, job) == [
        door | {"kind": "enter"} | NO_STAY,
        door | {"kind": "leave", "count": 2} | stays,
        gate | {"kind": "forward", "label": "dog"} | NO_STAY,
        gate | {"kind": "backward"} | NO_STAY,
    ]
    for per in ("1m", timedelta(seconds=60)):
        found = count(database, job, per=per, label="person")
        periods = [(each["start"], each["end"], each["kind"]) for each in found]
        assert periods == [(0, 60, "enter"), (0, 60, "backward"), (60, 120, "leave")]


@pytest.mark.parametrize("roles", [BOXES, TRACKS, EVENTS], ids=["boxes", "tracks", "events"])
def test_any_question_gets_what_counting_by_hand_gives(database, roles, monkeypatch):
    monkeypatch.setattr(total_groups, "SETS_AT_ONCE", 1)
    monkeypatch.setattr(detection_counts, "ROWS_AT_ONCE", 11)
    monkeypatch.setattr(detection_counts, "_PARSED_AT_ONCE", 100)
    rng, labels = random.Random(3), ["cat", 'd"o.g', "7"]
    videos, columns = {}, {f"/{n}.mp4": {"camera": n % 2} for n in range(4)} | {"/4.mp4": None}
    for source in columns:
        found = [[(rng.choice(labels), rng.random(), n) for n in range(3)] for _ in range(9)]
        videos[source] = [
            frame(n * 7.0, *some, events=[event("gate", "forward", 1, some[0][0])] * (n % 3))
            for n, some in enumerate(found)
        ]
    job = stored_job(database, videos, roles, columns)

    def start_of(sighting):
        return sighting[0][-2] or 0

    for _ in range(20):
        choices = {"per": "20s", "label": labels[:2], "where": "camera=1", "source": "/3.mp4"}
        choices |= {} if roles is EVENTS else {"min_score": 0.5}
        query = {name: value for name, value in choices.items() if rng.random() < 0.3}
        by = rng.sample(["camera", "source"], rng.randrange(3))
        expected, tracks = Counter(), set()
        for source, frames in videos.items():
            cells = {"camera": None, "source": source} | (columns[source] or {})
            if query.get("source", source) != source or ("where" in query and not cells["camera"]):
                continue
            for time, outputs in frames:
                things = zip(outputs["labels"], outputs["scores"], outputs["tracks"], strict=True)
                if roles is EVENTS:
                    things = [(each["label"], 1, 0) for each in outputs["happened"]]
                for label, score, track in things:
                    if label in query.get("label", labels) and score >= query.get("min_score", 0):
                        start = time // 20 * 20 if "per" in query else None
                        expected[key := (*map(cells.get, by), start, label)] += 1
                        tracks |= {(key, source, track)} if track else set()

        found = count(database, job, by=by, **query)

        keyed = {(*map(each.get, by), each.get("start"), each["label"]): each for each in found}
        assert {key: each["count"] for key, each in keyed.items()} == expected, (query, by)
        if roles is TRACKS:
            distinct = Counter({key: each["tracks"] for key, each in keyed.items()})
            assert distinct == Counter(key for key, _, _ in tracks)
            firsts = {(k[:-2], k[-1], *rest): k for k, *rest in sorted(tracks, key=start_of)[::-1]}
            new = Counter({key: each.get("new_tracks", 0) for key, each in keyed.items()})
            assert new == Counter(firsts.values() if "per" in query else ())
            sums = [{key: each[key] for key in each if "tracks" not in key} for each in found]
            assert count(database, job, by=by, tracks=False, **query) == sums


def test_detections_without_a_label_count_too(database):
    job = stored_job(database, {"/a.jpg": [frame(None, ("cat", 0.5, 0), ("", 0.5, 0))]}, BOXES)

    assert count(database, job) == [{"label": None, "count": 1}, {"label": "cat", "count": 1}]


def test_days_are_counted_apart_or_together_and_a_column_never_hides_a_field(database):
    videos = {"/a.mp4": [frame(0.0, ("cat", 0.5, 0))]}
    columns = {"/a.mp4": {"label": "true cat", "count": 9}}
    job = stored_job(database, videos, BOXES, columns)
    days = [job.model_copy(update={"day": date(2031, 3, n)}) for n in (1, 2)]
    cat = {"label": "cat", "count": 1}

    assert totals.of_days(database, days, TotalsQuery()) == [
        {"day": "2031-03-01"} | cat,
        {"day": "2031-03-02"} | cat,
    ]
    assert count(database, *days, by="label, count") == [
        {"columns.label": "true cat", "columns.count": 9, "label": "cat", "count": 2}
    ]


def test_a_question_that_has_no_answer_is_refused(database, monkeypatch):
    photos = {"/a.jpg": [frame(None, ("cat", 0.5, 0), ("dog", 0.5, 0))]}
    job = stored_job(database, photos, BOXES, {"/a.jpg": {"camera": "north"}})
    refusals = [
        (job, {"by": "camra"}, 'by: .* no column "camra".*"camera"'),
        (job, {"where": "site=1"}, 'where: .* no column "site"'),
        (job, {"per": "15m"}, "images, which have no time"),
        *((job, {"per": per}, "per: .*such as 15m") for per in ("0s", "15", "1.5h", 900, "")),
        (job, {"of": "events"}, "has no events"),
        (job.model_copy(update={"roles": {}}), {}, "nothing to count"),
        (job.model_copy(update={"roles": EVENTS}), {"min_score": 0.5}, "an event has no score"),
    ]
    for asked, query, reason in refusals:
        with pytest.raises(UsageError, match=reason):
            count(database, asked, **query)

    assert count(database, job, by="label") == count(database, job)
    monkeypatch.setattr(totals, "MOST_TOTALS", 1)
    with pytest.raises(UsageError, match="over 1 totals"):
        count(database, job)


def test_frames_that_have_columns_of_their_own_are_split_by_them(database):
    job = stored_job(database, {"/a.mp4": [frame(n, ("cat", 0.5, 0)) for n in range(3)]}, BOXES)
    frames = {str(n): {"scene": scene} for n, scene in enumerate(["day", "night", "day"])}
    with database.write() as connection:
        connection.execute(update(SourceEntryRow).values(frames=frames))

    found = count(database, job, by="scene")

    assert [(each["scene"], each["count"]) for each in found] == [("day", 2), ("night", 1)]
