"""What a new op says of its geometry decides whether boxes and masks can cross it."""

import json

import pytest

import skerry
from skerry import ops
from skerry.errors import GraphError
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.compiler import kinds_of
from skerry.worker.graph.ir import registry
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.passes.roles import lineage_of, roles_of
from tests.support.graphs import load_document

IMAGE = skerry.Image("image", channels=1, dtype="uint8")


@pytest.fixture
def declare(monkeypatch):
    """Declares an op that is forgotten after the test."""
    built_in_ops()
    monkeypatch.setattr(registry, "_OPS", dict(registry._OPS))

    def alter(image: skerry.Image) -> skerry.Image:
        return image

    return lambda **options: skerry.op("acme.alter", **options)(alter)


def saved(**outputs):
    return json.loads(skerry.Graph([IMAGE], outputs).to_json())


def roles_in(graph):
    return roles_of(graph, "image", kinds_of(graph, {}), {})


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize(
    ("options", "roles", "moved"),
    [
        ({}, {}, True),
        ({"geometry": "moves"}, {}, True),
        ({"geometry": "stretches"}, {"mask": "mask"}, False),
        ({"geometry": "keeps"}, {"box": "boxes", "mask": "mask"}, False),
    ],
)
def test_a_new_op_keeps_geometry_only_if_it_says_so(declare, options, roles, moved, installed):
    altered = declare(**options)(IMAGE).named("altered")
    document = saved(box=ops.bounding_rect(altered), mask=ops.in_range(altered, 0, 9))
    if not installed:
        del registry._OPS["acme.alter"]

    graph = ir_of(load_document(document))

    assert roles_in(graph) == roles
    assert lineage_of(graph, "altered").moved == moved


def test_an_op_of_a_file_that_does_not_mark_it_as_a_plugins_is_unknown_too(declare):
    document = saved(box=ops.bounding_rect(declare()(IMAGE)))
    del document["nodes"][0]["plugin"]

    assert roles_in(ir_of(load_document(document))) == {}


@pytest.mark.parametrize(("options", "roles"), [({}, {"m": "mask"}), ({"geometry": "moves"}, {})])
def test_a_declared_mask_covers_its_input_unless_the_op_moves_it(declare, options, roles):
    document = saved(m=declare(roles="mask", **options)(IMAGE))

    assert roles_in(ir_of(load_document(document))) == roles


def test_only_a_plugins_declared_geometry_is_saved_so_other_graphs_keep_their_digests(declare):
    silent, declared = declare(), declare(geometry="keeps")

    document = saved(out=declared(silent(ops.blur(IMAGE))))

    assert [node.get("geometry") for node in document["nodes"]] == [None, None, "keeps"]
    assert json.loads(load_document(document).to_json()) == document


def test_an_unknown_word_for_geometry_is_refused_with_the_choices(declare):
    with pytest.raises(GraphError, match='geometry must be one of "keeps", "stretches", "moves"'):
        declare(geometry="same")
