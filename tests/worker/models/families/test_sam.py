"""SAM's masks, against those of transformers' own processor and model."""

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops
from skerry.schema import masks
from skerry.tasks.regions import in_regions
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.compiler import kinds_of
from skerry.worker.graph.ir.registry import default_bindings
from skerry.worker.graph.passes.roles import roles_of
from skerry.worker.models.families import open_model
from skerry.worker.models.family import Request
from tests.support.graphs import run_op
from tests.support.lights import ROLES, find_lights
from tests.support.pretrained import as_pillow, save, scene
from tests.support.truth import truth


def masks_graph(model):
    family, image = open_model(str(model)), skerry.Image("image")
    boxes = skerry.Array("boxes", of="rect")
    request = Request("masks", options={"boxes": boxes})
    networks = family.networks(request)
    with default_bindings(networks):
        outputs = family.build(image, {part: part for part in networks}, request)
    return skerry.Graph([image, boxes], dict(outputs))


def whole(mask):
    patch, (x, y) = masks.decode(mask)
    image = np.zeros(mask["size"], bool)
    image[y : y + len(patch), x : x + patch.shape[1]] = patch
    return image


def their_masks(model, processor, image, boxes):
    import torch

    corners = [[[x, y, x + width, y + height] for x, y, width, height in boxes]]
    given = processor(as_pillow(image), input_boxes=corners, return_tensors="pt")
    with torch.no_grad():
        logits = model(**given, multimask_output=False).pred_masks
    sizes = given["original_sizes"], given["reshaped_input_sizes"]
    return processor.post_process_masks(logits, *sizes)[0][:, 0].numpy()


def assert_same_masks(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(map(whole, found), expected, strict=True):
        assert 0 < theirs.mean() < 1
        assert (ours & theirs).sum() / (ours | theirs).sum() > 0.995


@pytest.mark.slow
def test_a_small_random_sam_gives_transformers_masks(transformers, tmp_path):
    size = {"image_size": 64, "patch_size": 8}
    vision = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_dim": 16}
    vision |= {"output_channels": 16, "num_pos_feats": 8, "window_size": 3}
    config = transformers.SamConfig(
        vision_config={**size, **vision, "global_attn_indexes": [1]},
        prompt_encoder_config={**size, "hidden_size": 16, "mask_input_channels": 4},
        mask_decoder_config={"hidden_size": 16, "mlp_dim": 16, "num_attention_heads": 2},
    )
    processor = transformers.SamProcessor(
        transformers.SamImageProcessorPil(
            size={"longest_edge": 64}, pad_size={"height": 64, "width": 64}
        )
    )
    model = save(tmp_path, transformers.SamModel(config), processor)
    run = skerry.compile(masks_graph(tmp_path))
    boxes = [(5, 8, 30, 20), (20, 2, 15, 35)]

    for image in (scene(117, 50), scene(41, 59, seed=1)):
        assert_same_masks(run(image, boxes)["masks"], their_masks(model, processor, image, boxes))
    assert run(image, []) == {"masks": []}
    # In a large image, a small box is seen in a window of its own, here at (296, 196).
    large = scene(640, 400)
    small, _ = run(large, [(300, 200, 15, 12), (10, 10, 500, 300)])["masks"]
    [expected] = their_masks(model, processor, large[196:260, 296:360], [(4, 4, 15, 12)])
    assert_same_masks([small], [np.pad(expected, ((196, 140), (296, 280)))])


@pytest.mark.parametrize("seed", range(5))
def test_each_box_lies_inside_its_window(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 130, (60, 2))
    boxes = np.hstack([random.integers(0, (3000, 2000) - sizes), sizes])

    windows, chosen = run_op(
        ops.prompt_windows, np.zeros((2000, 3000), np.uint8), boxes.tolist(), side=512
    )

    own = np.array(windows)[chosen]
    assert (own[:, :2] <= boxes[:, :2]).all()
    assert (own[:, :2] + own[:, 2:] >= boxes[:, :2] + sizes).all()
    assert ((own[:, 2] == 512) == (sizes.max(axis=1) < 3000 / 32)).all()
    assert len(windows) < 25


def test_with_no_boxes_the_encoder_has_nothing_to_look_at():
    assert run_op(ops.prompt_windows, scene(50, 50), []) == ([], [])


@pytest.mark.big
def test_sam_base_gives_transformers_masks(monkeypatch):
    library = pytest.importorskip("transformers")
    monkeypatch.delenv("SKERRY_MODEL_CACHE")
    name = "facebook/sam-vit-base"
    photo = min((truth("coco") / "images").iterdir())
    image = cv2.imread(str(photo))
    rows = np.loadtxt(truth("coco") / "labels" / f"{photo.stem}.txt", ndmin=2)[:, 1:]
    rows[:, :2] -= rows[:, 2:] / 2
    boxes = (rows * (image.shape[1::-1] * 2)).round().astype(int).tolist()

    found = skerry.compile(masks_graph(f"hf://{name}"))(image, boxes)["masks"]

    processor = library.SamProcessor(library.SamImageProcessorPil.from_pretrained(name))
    model = library.SamModel.from_pretrained(name)
    assert_same_masks(found, their_masks(model, processor, image, boxes))


@pytest.mark.parametrize("how", [{}, {"tile": 64}, {"within": [(0, 0, 9, 9)]}])
def test_the_masks_belong_to_the_detectors_boxes(how, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "sam"}')
    (tmp_path / "model.safetensors").touch()
    image, tags = skerry.Image("image"), {"encoder": "encoder", "decoder": "decoder"}
    found = in_regions(
        image, lambda part: dict(zip(ROLES[:3], find_lights(part), strict=False)), **how
    )
    request = Request("masks", options={"boxes": found["boxes"]})
    found |= open_model(str(tmp_path)).build(image, tags, request)

    graph = ir_of(skerry.Graph([image], found))

    assert roles_of(graph, "image", kinds_of(graph, {}), {}) == {name: name for name in found}
