"""Each folder of `model_cases` is a whole job, which a real runner runs in this process."""

import io
import json
import signal
import zipfile

import pytest
from numpy.testing import assert_allclose

from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from skerry.worker.jobs.runner import Runner
from tests.support.api import open_api
from tests.support.paths import MODEL_CASES

CASES = sorted(path.parent for path in MODEL_CASES.glob("*/job.yaml"))
# `expected.json` allows a refusal of these too, but Skerry can give their outputs.
ANSWERED = {"probabilities_twice", "yolo_fractions", "zipmap"}


def run_job(folder):
    spec = JobSpec.load(folder / "job.yaml")
    runner = Runner(Settings.load(), "test", parse_device("cpu"), 1)
    job = submit(runner.database, spec, queue=None)
    plan(runner.database, job.id, spec, 60)
    try:
        while runner.run_next(job_id=job.id):
            pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return jobs.get(runner.database, job.id), list(result_rows.stream(runner.database, job.id))


def yolo_classes(job, home):
    with open_api(home.parent) as api:
        answer = api.http.get(f"/v1/jobs/{job.id}/export", params={"format": "yolo"})
    archive = zipfile.ZipFile(io.BytesIO(answer.content))
    (name,) = (name for name in archive.namelist() if name.startswith("labels/"))
    return [int(line.split()[0]) for line in archive.read(name).splitlines()]


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_case_gives_what_it_expects(folder, home):
    expected = json.loads((folder / "expected.json").read_text())

    job, rows = run_job(folder)

    if "refusal_mentions" in expected and folder.name not in ANSWERED:
        assert (job.state, rows) == ("failed", [])
        assert expected["refusal_mentions"] in str(job.error)
        return
    assert job.state == "succeeded", job.error
    for name, wanted in expected["outputs"].items():
        if name == "labels":
            assert rows[0]["outputs"][name] == wanted
        else:
            assert_allclose(rows[0]["outputs"][name], wanted, atol=expected.get("tolerance", 1e-4))
    if "sources" in expected:
        assert [row["source"] for row in rows] == [str(folder / s) for s in expected["sources"]]
    if "yolo_classes" in expected:
        assert yolo_classes(job, home) == expected["yolo_classes"]
