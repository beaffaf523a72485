"""Totals and neighbours under a filter agree with the rows, and causes with each other."""

import random
from collections import Counter
from contextlib import closing

import pytest

from skerry.schema.records import ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.migrations.versions.v0008_detections import _term_of
from skerry.storage.results import result_index, result_matches, result_terms
from tests.storage.migrations.test_result_sets import Old
from tests.storage.results.test_filters import ROLES, broken, listed, row, work
from tests.support.queue import names, new_job

FILTERS = [
    {},
    {"label": "a"},
    {"label": ["b", "c"], "min_score": 0.5},
    {"min_score": 0.8},
    {"status": "failed"},
    {"cause": "it is damaged"},
    {"source": "/00007.jpg"},
]


@pytest.fixture
def made(database, monkeypatch):
    """A job in several parts and stretches, beside another, and each row's detections."""
    monkeypatch.setattr(result_index, "PART_ROWS", 16)
    monkeypatch.setattr(result_matches, "STRETCH_ITEMS", 20)
    chance, sources, found = random.Random(2), names(30), {}
    chance.shuffle(sources)

    def make(source):
        if source.endswith("3.jpg"):
            found[source, -1] = []
            return [broken(source)]
        for frame in (0, 5):
            count = chance.randrange(4)
            found[source, frame] = [(chance.choice("aabc"), chance.random()) for _ in range(count)]
        return [row(source, *found[source, frame], frame=frame) for frame in (0, 5)]

    for _ in range(2):
        job = new_job(database, sources, roles=ROLES)
        work(database, make)
    return job, found


def test_stretches_add_up_to_the_rows_and_detections_that_pass(database, made):
    job, found = made
    for conditions in FILTERS:
        only = ResultFilter.parse(**conditions)
        stretches = [result_matches.count(database, job, only)]
        while cursor := stretches[-1].cursor:
            stretches.append(result_matches.count(database, job, only, cursor))

        assert len(stretches) > 1
        assert sum(each.items for each in stretches) == len(listed(database, job, **conditions))
        if only.min_score or only.source:
            counted = (Counter({x.label: x.count for x in each.labels}) for each in stretches)
            assert sum(counted, Counter()) == Counter(
                label
                for (source, _), detections in found.items()
                for label, score in detections
                if score >= (only.min_score or 0) and only.source in (None, source)
            )


def test_neighbors_are_the_nearest_rows_that_pass(database, made):
    job, found = made
    for conditions in FILTERS:
        only, passing = ResultFilter.parse(**conditions), listed(database, job, **conditions)
        for place in [*sorted(found)[::11], max(found), ("/00007.jpg", 2)]:
            around = result_matches.neighbors(database, job, only, *place)

            assert [x and (x.source, x.frame) for x in (around.previous, around.next)] == [
                max((each for each in passing if each < place), default=None),
                min((each for each in passing if each > place), default=None),
            ]


def test_stored_causes_that_differ_in_figures_are_merged(database_url):
    causes = {"/a": "it is 30x20", "/b": "it is 7x9", "/c": "it is gone"}
    with closing(Database(database_url, prepare=False)) as database, database.write() as connection:
        old = Old(connection, "0015")
        old.job("old", [(source, -1) for source in causes])
        filed = old.tables.tables["result_terms"]
        for source, cause in causes.items():
            its = (filed.c.source == source) & (filed.c.term < result_terms.FAILED)
            connection.execute(filed.update().where(its).values(term=_term_of(cause)))
            count = {"term": _term_of(cause), "name": cause, "total": 1, "example": source}
            old.add("result_counts", job_id="old", kind="cause", **count)

    with closing(Database(database_url)) as database:
        failures = result_index.failures(database, "old", 10)
        assert [(x.cause, x.count) for x in failures] == [("it is NxN", 2), ("it is gone", 1)]
        assert listed(database, "old", cause="it is NxN") == [("/a", -1), ("/b", -1)]
