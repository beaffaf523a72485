"""Reading a job's rows while it is retried or deleted."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.errors import ConflictError, NotFoundError
from skerry.scheduler.exports import formats
from skerry.schema.export_formats import FORMATS
from skerry.schema.records import ResultFilter
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, control
from skerry.storage.results import result_rows
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import PROVENANCE, add_sources, claim, names, new_job


def work(database, failing=()):
    while lease := claim(database):
        rows = [
            NewResult(s, 0, error="broken") if s in failing else NewResult(s, 0, outputs={})
            for s in lease.sources
        ]
        commits.commit(database, lease, commits.Outcome(rows, PROVENANCE, len(rows), 1e-6))


def job_with(database, sources, failing, **options):
    job = new_job(database, sources, max_failure_rate=1, **options)
    work(database, set(failing))
    return job


def select(database, job, limit=None, **conditions):
    store, only = ArtifactStore("unused"), ResultFilter(**conditions)
    return formats.select(database, store, jobs.get(database, job), only, limit)


def states(rows):
    return [(row["source"], row["status"]) for row in rows]


@pytest.mark.parametrize("rerun", [False, True])
def test_an_export_has_every_row_once_though_the_job_is_retried_meanwhile(database, rerun):
    sources = names(2000)
    job = job_with(database, sources, failing := sources[::7])
    pieces = formats.stream(select(database, job), FORMATS["jsonl"])

    first = next(pieces)
    control.retry(database, job)
    if rerun:
        work(database)
    rows = map(json.loads, b"".join([first, *pieces]).splitlines())

    assert first.count(b"\n") < 2000
    assert states(rows) == [(s, "failed" if s in failing else "ok") for s in sources]


@settings(max_examples=12)
@given(
    st.lists(st.booleans(), min_size=1, max_size=50),
    st.sampled_from([None, "ok", "failed"]),
    st.none() | st.integers(1, 50),
    st.booleans(),
)
def test_an_export_is_of_the_moment_when_it_was_asked_for(database, fails, status, limit, ended):
    sources = names(len(fails))
    job = job_with(
        database, sources, (s for s, f in zip(sources, fails, strict=True) if f), last=ended
    )
    selection = select(database, job, limit, status=status)

    if not ended:
        add_sources(database, job, ["/later.jpg"], last=True)
        work(database)
    control.retry(database, job)
    work(database)

    expected = [(s, "failed" if f else "ok") for s, f in zip(sources, fails, strict=True)]
    assert states(selection.rows()) == [e for e in expected if status in (None, e[1])][:limit]


@pytest.mark.parametrize("ended", [False, True])
def test_a_cursor_is_refused_once_a_retry_has_replaced_rows(database, ended):
    job = job_with(database, names(6), names(6)[1::3], last=ended)
    cursor = result_rows.page(database, job, None, 3)["cursor"]
    if not ended:
        control.cancel(database, job)
    control.retry(database, job)
    work(database)

    with pytest.raises(ConflictError, match=r"was retried.*from the start"):
        result_rows.page(database, job, cursor, 10)
    assert sorted(states(result_rows.stream(database, job))) == [(s, "ok") for s in names(6)]


def test_a_cursor_goes_on_where_a_retry_has_replaced_none_of_its_rows(database):
    job, only = job_with(database, names(6), names(6)[1::3]), ResultFilter(status="ok")
    first = result_rows.page(database, job, None, 2, only)
    control.retry(database, job)
    work(database)

    rest = result_rows.page(database, job, first["cursor"], 10, only)

    assert [row["source"] for row in first["results"] + rest["results"]] == [
        names(6)[n] for n in (0, 2, 3, 5)
    ]


def test_a_follower_outlasts_a_cancel_and_a_retry_of_a_job_with_no_failure(database):
    job = job_with(database, names(2), (), last=False)
    cursor = result_rows.page(database, job, None, 10)["cursor"]
    control.cancel(database, job)
    control.retry(database, job)
    add_sources(database, job, ["/later.jpg"], last=True)
    work(database)

    assert states(result_rows.page(database, job, cursor, 10)["results"]) == [("/later.jpg", "ok")]


def test_a_deletion_under_the_last_page_is_not_taken_for_the_end(database, monkeypatch):
    job, read = job_with(database, names(3), ()), result_rows._read

    def delete_first(*arguments):
        deletion.delete_job(database, job)
        return read(*arguments)

    monkeypatch.setattr(result_rows, "_read", delete_first)

    with pytest.raises(NotFoundError, match="deleted"):
        list(select(database, job).rows())
