import pytest
from typer.testing import CliRunner

from skerry.cli import app
from skerry.errors import UsageError
from skerry.storage.queue import commits
from skerry.storage.results.result_rows import NewResult
from tests.support.api import open_api
from tests.support.queue import PROVENANCE, claim, new_job

FOUND = {"/a.jpg": ("tabby, tabby cat", 0.9), "/b.jpg": ("dog", 0.4), "/c.jpg": ("dog", 0.8)}


@pytest.fixture
def api(tmp_path):
    with open_api(tmp_path) as opened:
        yield opened


@pytest.fixture
def job(api):
    job = new_job(api.database, FOUND, roles={"name": "labels", "score": "scores"})
    while lease := claim(api.database):
        rows = [
            NewResult(s, 0, outputs={"name": FOUND[s][0], "score": FOUND[s][1]})
            for s in lease.sources
        ]
        commits.commit(api.database, lease, commits.Outcome(rows, PROVENANCE, len(rows), 0.1))
    return job


def results(*arguments):
    return CliRunner().invoke(app, ["results", *arguments], catch_exceptions=False).output


def test_the_command_and_the_api_filter_by_label_and_score(api, job):
    shown = results(job, "--label", "dog", "--min-score", "0.8")
    page = api.http.get(f"/v1/jobs/{job}/results?label=dog&label=owl&min_score=0.8").json()

    assert [source for source in FOUND if source[1:] in shown] == ["/c.jpg"]
    assert [row["detections"] for row in page["results"]] == [
        [{"label": "dog", "score": 0.8, "box": None}]
    ]


def test_only_rows_that_match_count_as_left_out_of_the_table(job):
    assert "more" not in results(job, "--label", "dog", "--limit", "2")
    assert "more that match" in results(job, "--label", "dog", "--limit", "1")
    assert results(job, "--min-score", "80") == "No item matches.\n"


@pytest.mark.parametrize(("typed", "meant"), [("dogs", "dog"), ("Cat", "tabby, tabby cat")])
def test_an_unknown_label_gets_a_hint(job, typed, meant):
    assert f'did you mean "{meant}"?' in results(job, "--label", typed)


def test_failed_items_cannot_be_filtered_by_label(job):
    with pytest.raises(UsageError, match="give --failed alone"):
        results(job, "--failed", "--label", "dog")
