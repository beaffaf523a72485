"""Both databases take whatever a job holds, and give the same back."""

import random

import pytest

from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from skerry.storage.results import result_rows
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import DIGEST, PROVENANCE, claim, commit, new_job


def round_trip(database, outputs=None, columns=None):
    job_id = new_job(database, [], last=False)
    planning.add_sources(database, job_id, {"/a.jpg": columns}, {}, last=True, lease_seconds=60)
    outcome = commits.Outcome([NewResult("/a.jpg", 0, outputs=outputs)], PROVENANCE, 1, 0.1)
    assert commits.commit(database, claim(database), outcome)
    (row,) = result_rows.stream(database, job_id)
    return row


def test_what_postgresql_refuses_is_escaped_alike_everywhere(database):
    odd = {"a\0": ["b\0", "caf\udce9", "\U0001f600", "\\u0000", float("nan")]}

    row = round_trip(database, outputs=odd, columns=odd)

    expected = {"a\\0": ["b\\0", "caf\\udce9", "\U0001f600", "\\u0000", None]}
    assert (row["outputs"], row["columns"]) == (expected, expected)


def test_numbers_keep_their_values_and_types(database):
    values = [1e23, -1.7976931348623157e308, 5e-324, 1.0, 1, 10**30, 0.1, "1e+23", '"1e+23']

    assert repr(round_trip(database, outputs={"x": values})["outputs"]["x"]) == repr(values)


@pytest.mark.parametrize("field", ["outputs", "columns"])
def test_keys_keep_their_order(database, field):
    row = round_trip(database, **{field: {"scores": 1, "z": 2, "a": 3}})

    assert list(row[field]) == ["scores", "z", "a"]


def test_a_spec_reaches_the_worker_unchanged(database):
    spec = JobSpec(graph=DIGEST, values={"long": "a\0b", "b": "caf\udce9", "a": 1e23})
    job = jobs.create(database, spec, "{}", queue="cpu")

    with database.write() as connection:
        stored = jobs.lock_active(connection, job.id).spec

    assert list(stored["values"].items()) == [("long", "a\0b"), ("b", "caf\udce9"), ("a", 1e23)]


def test_a_name_too_long_to_index_is_skipped_and_the_job_goes_on(database):
    longest = random.Random(1).randbytes(1300).hex()
    job_id = new_job(database, [longest, longest * 2, longest * 3])

    assert commit(database, claim(database))

    job = jobs.get(database, job_id)
    assert (job.state, job.counts.ok, job.counts.skipped) == ("succeeded", 1, 2)
