"""`tune --write` changes a job only on a sample that shows the agreement that is asked for."""

import pytest
from scipy.stats import binomtest
from typer.testing import CliRunner

from skerry.cli import app
from skerry.scheduler.tuning import report, tuner
from tests.support.photos import mean_graph

JOB = "graph: graph.json\ninputs: photos\n"


@pytest.mark.parametrize(("items", "written"), [(3, False), (298, False), (299, True)])
def test_a_small_sample_changes_nothing(items, written, tmp_path, monkeypatch):
    def tune(*_, min_agreement, **options):
        assert options["items"] >= 299
        figures = {"networks": {}, "turns": [1.0], "items_per_second": 1.0, "agreement": 1.0}
        candidates = [
            report.Candidate(decode="exact", current=True, **figures),
            report.Candidate(decode="fast", **figures),
        ]
        return report.Tuning(
            items=items, min_agreement=min_agreement, candidates=candidates, best=1
        )

    monkeypatch.setattr(tuner, "tune", tune)  # Speeds are not the test's to judge.
    monkeypatch.setattr("skerry.cli.commands.tune.on_stop_signals", lambda _: None)
    mean_graph().save(tmp_path / "graph.json")
    (job := tmp_path / "job.yaml").write_text(JOB)

    done = CliRunner().invoke(app, ["tune", str(job), "--write"], catch_exceptions=False)

    assert ("decode: fast" in job.read_text()) == written
    assert ("That takes 299" in done.stderr) != written


@pytest.mark.parametrize("share", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("items", [1, 30, 500, 10_000])
def test_a_sample_shows_a_share_as_the_binomial_test_says(items, share):
    for agreed in range(items, int(items * 0.45), -max(1, items // 100)):
        expected = binomtest(agreed, items, share, alternative="greater").pvalue <= 0.05
        assert report.shows(agreed, items, share) == expected
