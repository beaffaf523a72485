import pytest

from skerry.errors import UsageError
from skerry.storage.results import result_rows
from tests.support.queue import claim, commit, names, new_job


def sources(page):
    return [row["source"] for row in page["results"]]


def test_finished_results_sort_by_source_across_pages(database):
    job_id = new_job(database, ["/é", "/b", "/Z", "/a"])
    while lease := claim(database):
        commit(database, lease)

    first = result_rows.page(database, job_id, None, 3)
    second = result_rows.page(database, job_id, first["cursor"], 3)

    assert (sources(first), first["more"]) == (["/Z", "/a", "/b"], True)
    assert (sources(second), second["more"]) == (["/é"], False)


def test_a_live_cursor_misses_no_row_that_sorts_before_it(database):
    job_id = new_job(database, names(2))
    early, late = claim(database), claim(database)
    commit(database, late)
    first = result_rows.page(database, job_id, None, 10)

    commit(database, early)

    assert sources(first) == ["/00001.jpg"]
    assert sources(result_rows.page(database, job_id, first["cursor"], 10)) == ["/00000.jpg"]


@pytest.mark.parametrize("cursor", ["x", "é", "bnVsbA==", "OTk5OTk5OTk5OTk5OTk5OTk5OTk5OTk5"])
def test_a_made_up_cursor_is_refused(database, cursor):
    job_id = new_job(database, names(1))

    with pytest.raises(UsageError, match="cursor"):
        result_rows.page(database, job_id, cursor, 10)
