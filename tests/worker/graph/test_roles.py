import json
from typing import Annotated

import pytest

import skerry
from skerry import ops
from skerry.errors import GraphError, JobError
from skerry.schema.job import JobSpec
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.ir import registry
from skerry.worker.jobs.pipeline.job_inputs import plan_roles
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
IMAGE = skerry.Image("image")
SMALL = ops.resize(IMAGE, size=(64, 48))
CROPPED = ops.center_crop(IMAGE, fraction=0.5)


def roles_in(text, **chosen):
    graph = ir_of(load_graph(text.encode()))
    return list(plan_roles(graph, JobSpec(graph="g", roles=chosen)).items())


def roles(outputs, **chosen):
    return roles_in(skerry.Graph([IMAGE], outputs).to_json(), **chosen)


def detect(image=IMAGE, tag="net"):
    small, placement = ops.letterbox(image, size=(64, 64))
    return ops.decode_yolo(placement, ops.infer(tag, small))


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("classify", {"labels": "labels", "scores": "scores"}),
        ("../benchmarks/peers/cascade", {"boxes": "boxes", "labels": "labels", "scores": "scores"}),
        ("edges", {}),
    ],
)
def test_the_examples_have_their_roles(example, expected):
    assert dict(roles_in((EXAMPLES / example / "graph.json").read_text())) == expected


def test_each_set_of_boxes_is_followed_by_its_own_labels_and_scores():
    raw = detect()
    (cars, car_scores, _), (faces, _, kinds) = ops.nms(*raw), detect(tag="faces")
    outputs = {"raw": raw[0], "kinds": kinds, "cars": cars, "faces": faces, "sure": car_scores}

    assert roles(outputs) == [
        ("cars", "boxes"),
        ("sure", "scores"),
        ("faces", "boxes"),
        ("kinds", "labels"),
    ]


def test_scores_from_before_nms_are_not_paired_with_the_boxes_after_it():
    raw = detect()

    assert roles({"boxes": ops.nms(*raw)[0], "scores": raw[1]}) == [("boxes", "boxes")]


@pytest.mark.parametrize("image", [SMALL, CROPPED, ops.transpose(IMAGE)])
def test_boxes_in_other_pixels_than_the_sources_get_no_role(image):
    outputs = dict(zip(("boxes", "scores", "classes"), ops.nms(*detect(image)), strict=True))

    assert roles(outputs) == []
    with pytest.raises(JobError, match=r"roles\.boxes: .* resized or cropped"):
        roles(outputs, boxes="boxes")


def test_parsed_boxes_have_the_pixels_of_the_size_that_they_were_given():
    small, placement = ops.stretch(IMAGE, size=(64, 64))
    output = ops.infer("net", small)
    on_small = ops.parse_ssd(output, ops.size(small))[0]

    assert roles({"b": ops.parse_ssd(output, ops.size(IMAGE))[0]}) == [("b", "boxes")]
    assert roles({"b": on_small}) == []
    assert roles({"b": ops.restore_boxes(placement, on_small)}) == [("b", "boxes")]


def test_a_mask_must_cover_the_source_and_an_embedding_need_not():
    grey = ops.convert_color(IMAGE, to="gray")
    outputs = {
        "whole": ops.class_mask(ops.infer("a", SMALL)),
        "part": ops.class_mask(ops.infer("a", CROPPED)),
        "bright": ops.dilate(ops.threshold(grey, 99)),
        "colours": ops.threshold(IMAGE, 99),
        "vector": ops.squeeze(ops.l2_normalize(ops.infer("b", CROPPED))),
    }

    assert dict(roles(outputs)) == {"whole": "mask", "bright": "mask", "vector": "embedding"}


def test_a_job_sets_and_clears_roles():
    output = ops.infer("net", IMAGE)
    scores, classes = ops.top_k(output)
    outputs = {"raw": output, "s": scores, "c": classes, "n": ops.lookup(classes, labels=["a"])}

    assert dict(roles(outputs, raw="embedding", s=None, n=None)) == {
        "raw": "embedding",
        "c": "labels",
    }
    with pytest.raises(JobError, match='no output "rav"; did you mean "raw"'):
        roles(outputs, rav="embedding")
    with pytest.raises(JobError, match=r"roles\.s: boxes must be .* array of float"):
        roles(outputs, s="boxes")


def test_a_plugins_roles_hold_where_the_plugin_is_missing(monkeypatch):
    registry.built_in_ops()
    with monkeypatch.context() as patch:
        patch.setattr(registry, "_OPS", dict(registry._OPS))

        def spots(image: skerry.Image) -> Annotated[skerry.Array, "rect"]:
            return skerry.Array(of="rect")

        with pytest.raises(GraphError, match='did you mean "boxes"'):
            skerry.op("acme.spots", roles="box")(spots)
        find = skerry.op("acme.spots", roles="boxes")(spots)
        text = skerry.Graph([IMAGE], {"here": find(IMAGE), "there": find(SMALL)}).to_json()

    assert json.loads(text)["nodes"][0]["roles"] == ["boxes"]
    assert roles_in(text) == [("here", "boxes")]
