"""A job's plan, from the worker that compiles it to the API that shows it."""

from contextlib import closing
from xml.etree import ElementTree

import httpx
import numpy as np
import pytest

import skerry
from skerry import ops
from skerry.storage.db.database import Database
from skerry.storage.gc import deletion
from skerry.storage.queue import control
from skerry.storage.results import plans
from skerry.worker.graph.execution.compiled import latest_plan
from skerry.worker.graph.viz.overview import overview
from tests.support.api import open_api
from tests.support.photos import write_images
from tests.support.queue import new_job

TAG = "<script>alert(1)</script>"


def chain(length, **extra):
    names = ["image", *(f"v{number}" for number in range(length))]
    nodes = [
        {"name": f"n{n}", "op": "bitwise_not", "inputs": [names[n]], "outputs": [names[n + 1]]}
        for n in range(length)
    ]
    nodes[0].update(extra)
    return {
        "format": "skerry-graph",
        "version": 1,
        "inputs": [{"name": "image", "kind": "image"}],
        "nodes": nodes,
        "outputs": [{"name": "out", "value": names[-1]}],
    }


def texts(svg):
    elements = list(ElementTree.fromstring(svg).iter())
    assert {e.tag.partition("}")[2] for e in elements} <= {
        "svg",
        "g",
        "rect",
        "path",
        "text",
        "title",
    }
    return [element.text for element in elements if element.tag.endswith("}text")]


def test_a_job_that_ran_shows_its_islands_with_their_nodes_and_time(service, tmp_path):
    write_images(tmp_path / "photos", 2)
    client = skerry.Client()
    graph = chain(3, name=TAG, island="first")
    job = client.wait(client.submit({"graph": graph, "force": True}, tmp_path / "photos"))
    headers = {"Authorization": f"Bearer {service.token}"}

    plan = httpx.get(
        f"{service.url}/v1/jobs/{job.id}/plan", headers=headers, trust_env=False
    ).json()

    assert [(i["name"], i["backend"], i["nodes"]) for i in plan["islands"]] == [
        ("decode", None, []),
        ("first", "cpu", [TAG]),
        ("cpu", "cpu", ["n1", "n2"]),
    ]
    assert {i["name"]: i["seconds"] for i in plan["islands"]} == {
        timing.name: timing.seconds for timing in job.timings
    }
    assert {f"{TAG} (bitwise_not)", "island first on cpu"} <= set(texts(plan["svg"]))


@pytest.mark.parametrize(
    ("graph", "text"),
    [
        (chain(2, name=TAG), f"{TAG} (bitwise_not)"),
        (chain(2, op="acme.glow", plugin=True, params={"much": 2}), "much=2"),
        (chain(2000), "2,000 nodes"),
    ],
)
def test_a_job_that_waits_shows_the_graph_as_written(tmp_path, graph, text):
    with open_api(tmp_path) as api:
        write_images(api.media, 1)
        job = api.http.post("/v1/jobs", json={"graph": graph, "inputs": str(api.media)}).json()
        plan = api.http.get(f"/v1/jobs/{job['id']}/plan").json()

    assert plan["islands"] == []
    assert text in texts(plan["svg"])


def test_a_large_plan_has_a_box_for_each_island():
    value = image = skerry.Image("image")
    for _ in range(400):
        value = ops.bitwise_not(value)
    compiled = skerry.compile(skerry.Graph([image], {"out": value}))
    compiled(np.zeros((2, 3), np.uint8))

    assert texts(overview(latest_plan(compiled))) == ["island cpu on cpu", "400 nodes"]


def test_the_first_plan_stays_until_the_networks_change_and_goes_with_its_job(database_url):
    old = {"net": {"digest": "a", "backend": "openvino", "precision": "f32"}}
    new = {"net": old["net"] | {"digest": "b"}}
    with closing(Database(database_url)) as database:
        job = new_job(database, ["/a.jpg"])
        plans.keep(database, job, old, "first", [])
        plans.keep(database, job, old, "second", [])
        assert plans.find(database, job) == ("first", [])
        assert not plans.is_kept(database, job, new)

        plans.keep(database, job, new, "third", [])
        assert plans.find(database, job) == ("third", [])

        control.cancel(database, job)
        deletion.delete_job(database, job)
        plans.keep(database, job, new, "late", [])
        assert plans.find(database, job) is None
