"""We give the results that C++ G-API gave, from its blobs and from our JSON of them."""

import pytest

import skerry
from skerry.errors import GraphError
from skerry.worker.graph.gapi.table import PREFIX, RULES
from tests.support.gapi import cases, comparable, files
from tests.support.graphs import reloaded

OTHER_RELEASES = [
    path.removeprefix("cases/versions/").removesuffix(".bin")
    for path in files()
    if path.startswith("cases/versions/") and "args_" not in path
]
LOST_CONSTANTS = [
    f"{release}-edge_addC_one_component" for release in ("4.4.0", "4.5.0", "4.5.1", "4.5.3")
]


@pytest.mark.parametrize("name", comparable(inference=False))
def test_a_graph_gives_what_cpp_gave(name):
    case = cases()[name]
    graph = case.graph()

    case.check(case.run(graph))
    case.check(case.run(reloaded(graph)))


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
@pytest.mark.parametrize("name", comparable(inference=True))
def test_inference_gives_what_cpp_gave(name, backend, tmp_path):
    case = cases()[name]
    graph, networks = case.graph(), case.networks(tmp_path, backend=backend)

    case.check(case.run(graph, networks=networks))
    case.check(case.run(reloaded(graph), networks=networks))


@pytest.mark.parametrize("name", [name for name in OTHER_RELEASES if name not in LOST_CONSTANTS])
def test_another_release_gives_the_same_graph(name):
    graph = skerry.load_graph(files()[f"cases/versions/{name}.bin"])

    assert graph.to_json() == cases()[name.partition("-")[2]].graph().to_json()


@pytest.mark.parametrize("name", LOST_CONSTANTS)
def test_a_release_that_lost_its_constants_is_refused_with_the_reason(name):
    with pytest.raises(GraphError, match=r"lost the values of its constants .* before 4\.5\.5"):
        skerry.load_graph(files()[f"cases/versions/{name}.bin"])


def test_the_cases_use_every_row_of_the_table_and_no_other():
    used = {id for case in cases().values() for id in case.facts.get("ops", ())}

    assert used - {"com.example.every_arg"} == {PREFIX + name for name in RULES}
