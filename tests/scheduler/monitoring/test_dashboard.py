import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from skerry.storage.queue import commits
from skerry.storage.results.result_rows import NewResult
from tests.support import queue
from tests.support.api import open_api
from tests.support.paths import ROOT
from tests.support.photos import mean_graph, write_images

CPU = "skerry.cpu"


@pytest.fixture
def api(tmp_path):
    with open_api(tmp_path) as opened:
        yield opened


def samples(api):
    text = api.http.get("/metrics").raise_for_status().text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_the_dashboard_uses_only_metrics_and_labels_that_a_service_gives(api):
    queue.new_job(api.database, queue.names(2), queue=CPU)
    lease = queue.claim(api.database, queue=CPU)
    timings = [{"name": "blur", "backend": "cpu", "seconds": 0.25}]
    outcome = commits.Outcome([NewResult(lease.sources[0], 0)], queue.PROVENANCE, 1, 1, timings)
    commits.commit(api.database, lease, outcome)
    write_images(api.media / "photos", 1)
    job = {"graph": json.loads(mean_graph().to_json()), "inputs": str(api.media / "photos")}
    schedule = {"name": "nightly", "cron": "@daily", "job": job}
    api.http.post("/v1/schedules", json=schedule).raise_for_status()
    given = {sample.name: set(sample.labels) for sample in samples(api)}

    panels = json.loads((ROOT / "deploy/grafana/skerry.json").read_text())["panels"]

    assert len(panels) == 10
    for target in (target for panel in panels for target in panel["targets"]):
        (metric,) = re.findall(r"skerry_\w+", target["expr"])
        grouped = set(re.findall(r"\w+", "".join(re.findall(r"by \((.*?)\)", target["expr"]))))
        assert grouped | set(re.findall(r"(\w+)=", target["expr"])) <= given[metric], target
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == grouped


def test_waiting_work_is_the_sources_left_at_the_graphs_pace(api):
    def seconds():
        found = (each for each in samples(api) if each.name == "skerry_waiting_work_seconds")
        return {each.labels["device"]: each.value for each in found if each.value}

    assert seconds() == {}
    queue.new_job(api.database, queue.names(11), queue=CPU)
    assert seconds() == {"cpu": 1.1}  # A guess, so that a fleet grows from no worker at all.
    queue.commit(api.database, queue.claim(api.database, queue=CPU), seconds_each=2)
    assert seconds() == {"cpu": 20}
    queue.new_job(api.database, queue.names(5), queue=CPU)
    assert seconds() == {"cpu": 30}
