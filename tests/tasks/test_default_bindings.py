import json
import shutil

import pytest

import skerry
from skerry import ops
from skerry.cli.job_spec import describe_job
from skerry.cli.options import JobChanges
from tests.support.models import channel_means, identity

IMAGE = skerry.Image("image")


def means(**networks):
    return skerry.Graph([IMAGE], {"means": ops.infer("net", IMAGE)}, networks)


def test_only_a_graph_with_bindings_has_the_newer_version():
    plain, bound = (json.loads(graph.to_json()) for graph in (means(), means(net="m.onnx")))

    assert (plain["version"], "networks" in plain) == (1, False)
    assert bound == plain | {"version": 2, "networks": {"net": {"model": "m.onnx"}}}


def test_a_binding_needs_its_tag():
    with pytest.raises(skerry.GraphError, match='no tag "nett"; did you mean "net"'):
        means(nett="m.onnx")


def test_a_relative_path_starts_from_the_graphs_folder(tmp_path):
    means(net="m.onnx").save(tmp_path / "graph.json")

    assert skerry.load_graph(tmp_path / "graph.json").networks["net"].model == f"{tmp_path}/m.onnx"


def test_flags_change_a_default_binding_and_keep_the_rest_of_it(tmp_path):
    means(net=skerry.Network("m.onnx", color="rgb")).save(tmp_path / "graph.json")
    changes = JobChanges(net=["net=/new.onnx"], precision="auto")

    spec = describe_job(str(tmp_path / "graph.json"), changes=changes)

    assert spec.networks == {"net": skerry.Network("/new.onnx", color="rgb", precision="auto")}


def test_a_job_takes_the_default_unless_it_has_its_own(folder, callers):
    model = channel_means(folder / "m.onnx")
    graph = json.loads(means(net=skerry.Network(model, color="rgb")).to_json())

    _, by_default = callers.run(callers.guest, "photos/red.png", graph=graph)
    _, own = callers.run(callers.guest, "photos/red.png", graph=graph, networks={"net": model})

    assert by_default[0]["outputs"]["means"] == [[255, 0, 0]]
    assert own[0]["outputs"]["means"] == [[0, 0, 255]]


@pytest.mark.parametrize("how", ["inline", "uploaded", "file", "scheduled"])
@pytest.mark.parametrize("fault", ["path", "relative", "hub", "option"])
def test_a_default_binding_passes_the_access_checks(folder, callers, hub, how, fault):
    inside = identity(folder / "m.onnx")
    outside = shutil.copy(inside, folder.parent)
    network = {
        "path": outside,
        "relative": "../m.onnx",
        "hub": "hf://acme/net/m.onnx",
        "option": skerry.Network(inside, backend="openvino", options={"CACHE_DIR": "cache"}),
    }[fault]
    text = means(net=network).to_json()
    job = {"graph": json.loads(text), "inputs": "photos"}
    if how == "uploaded":
        job["graph"] = callers.guest.post("/v1/graphs", content=text).json()["digest"]
    elif how == "file":
        (folder / "graph.json").write_text(text)
        job["graph"] = "graph.json"

    if how == "scheduled":
        schedule = {"name": "night", "cron": "0 2 * * *", "job": job}
        answer = callers.guest.post("/v1/schedules", json=schedule)
    else:
        answer = callers.guest.post("/v1/jobs", json=job)

    assert skerry.PolicyError.code in answer.text
    assert "networks.net" in answer.text
    assert hub.requests == []
