"""Expected values come from the PyTorch modules themselves, fed by OpenCV."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import ModelError
from skerry.worker.graph.execution.compiled import latest_plan
from tests.support.exported import DEVICES, Echo, Residual, export, needs_gpu, nn, torch

PHOTO = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
each_device = pytest.mark.parametrize("device", DEVICES)


def fed(image, size=(16, 12)):
    return cv2.resize(image, size).transpose(2, 0, 1)[None].astype(np.float32)


def compiled(build, network, device="cpu"):
    image = skerry.Image("image")
    return skerry.compile(skerry.Graph([image], {"out": build(image)}), device, {"net": network})


def whole(image):
    return ops.infer("net", image)


@each_device
@pytest.mark.parametrize(("precision", "limit"), [("f32", 1e-5), ("f16", 5e-3), ("bf16", 4e-2)])
def test_a_folded_and_fused_model_gives_the_modules_logits(models, device, precision, limit):
    network = skerry.Network(models / "residual.pt2", precision=precision, scale=1 / 255)
    run = compiled(whole, network, device)

    for image in [PHOTO, 255 - PHOTO] * 3:  # A GPU replays a recorded graph from the fourth on.
        expected = Residual()(torch.from_numpy(fed(image, (32, 32)) / 255)).detach().numpy()
        assert_allclose(run(image)["out"], expected, atol=limit, strict=True)
    assert precision == "f32" or np.abs(run(image)["out"] - expected).max() > 1e-5


@each_device
def test_colour_scale_mean_and_std_reach_the_model(models, device):
    mean, std = np.float32([0.1, 0.2, 0.3]), np.float32([0.5, 1, 2])
    network = skerry.Network(models / "echo.pt2", color="rgb", scale=1 / 255, mean=mean, std=std)

    got = compiled(whole, network, device)(PHOTO)["out"]

    expected = (fed(PHOTO)[:, ::-1] / 255 - mean[:, None, None]) / std[:, None, None]
    assert_allclose(got, expected, atol=1e-6, strict=True)


@each_device
def test_a_region_and_a_list_of_regions_are_fed_their_own_pixels(models, device):
    rects = [(5, 8, 30, 20), (60, 40, 30, 30), (-50, 0, 10, 10)] * 5  # More than one batch.
    image, roi = skerry.Image("image"), skerry.Opaque("roi", of="rect")
    boxes = skerry.Array("boxes", of="rect")
    outputs = {"one": ops.infer_roi("net", image, roi), "all": ops.infer_list("net", image, boxes)}
    run = skerry.compile(
        skerry.Graph([image, roi, boxes], outputs), device, {"net": models / "echo.pt2"}
    )

    got = run(PHOTO, rects[0], rects)

    inside, clipped = fed(PHOTO[8:28, 5:35]), fed(PHOTO[40:, 60:])
    assert_array_equal(got["one"], inside, strict=True)
    assert_array_equal(got["all"], [inside, clipped, np.full_like(inside, np.nan)] * 5)
    assert run(PHOTO, rects[0], [])["all"] == []


class Weighted(nn.Module):
    def forward(self, image, weights):
        return image.mean((2, 3)) * weights


@each_device
@pytest.mark.parametrize("batch", [True, False], ids=["any batch", "a batch of one"])
def test_each_region_goes_with_its_own_tensor(tmp_path, device, batch):
    model = export(Weighted(), tmp_path / "m.pt2", (3, 12, 16), (3,), batch=batch)
    inputs = [skerry.Image("i"), skerry.Array("b", of="rect"), skerry.Array("w", of="tensor")]
    graph = skerry.Graph(inputs, {"out": ops.infer_list2("net", *inputs)})
    weights = [np.float32([[1, 0, 2]]), np.float32([[0, 3, 1]])]

    got = skerry.compile(graph, device, {"net": model})(
        PHOTO, [(0, 0, 9, 9), (9, 9, 40, 30)], weights
    )

    means = [fed(part).mean((2, 3)) for part in (PHOTO[:9, :9], PHOTO[9:39, 9:49])]
    assert_allclose(got["out"], np.multiply(means, weights), rtol=1e-5)


class Doubled(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 2, 1)
        self.norm = nn.BatchNorm1d(2)
        self.norm.running_mean += torch.tensor([50.0, -50.0])
        self.eval()

    def forward(self, image):
        twice = self.convolution(image)
        return (twice + twice).relu() + self.norm(self.convolution(image[0]))


def test_patterns_that_only_resemble_the_fused_ones_keep_their_meaning(tmp_path):
    module = Doubled()
    run = compiled(whole, export(module, tmp_path / "m.pt2", (3, 2, 4), batch=False))

    expected = module(torch.from_numpy(fed(PHOTO, (4, 2)))).detach()
    assert_allclose(run(PHOTO)["out"], expected, atol=1e-3)


class Branching(nn.Module):
    def forward(self, image):
        return image.amax((2, 3)) * (1 if image.shape[2] > 20 else -1)


def test_a_size_for_which_the_export_lacks_the_branch_is_refused(tmp_path):
    free = (dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO),)
    program = torch.export.export(Branching(), (torch.zeros(2, 3, 32, 40),), dynamic_shapes=free)
    torch.export.save(program, tmp_path / "m.pt2")
    run = compiled(whole, tmp_path / "m.pt2")

    assert_array_equal(run(PHOTO[:21])["out"][0], PHOTO[:21].max((0, 1)))
    with pytest.raises(skerry.errors.SkerryError, match="at least 21 on axis 2"):
        run(PHOTO[:20])


def test_the_elements_of_an_array_may_differ_beside_a_network(models):
    image, pictures = skerry.Image("image"), skerry.Array("pictures", of="image")
    scores = skerry.Array("scores", of="tensor")
    outputs = {"net": whole(image), "cut": ops.center_crop(pictures), "odds": ops.softmax(scores)}
    graph = skerry.Graph([image, pictures, scores], outputs)
    squares = [PHOTO[:3, :3], PHOTO[:2, :2, 0], PHOTO[:4, :4].astype(np.uint16)]

    got = skerry.compile(graph, "cpu", {"net": models / "echo.pt2"})(
        PHOTO, squares, [np.zeros(2, np.float32), np.zeros(4, np.float32)]
    )

    for pair in zip(got["cut"], squares, strict=True):
        assert_array_equal(*pair, strict=True)
    assert [odds.tolist() for odds in got["odds"]] == [[0.5] * 2, [0.25] * 4]


def test_an_op_with_no_kernel_runs_on_the_cpu_between_islands(models):
    run = compiled(lambda i: whole(ops.median_blur(ops.center_crop(i))), models / "echo.pt2")

    assert_array_equal(run(PHOTO)["out"], fed(cv2.medianBlur(PHOTO[:, 10:60].copy(), 3)))
    assert [island.backend for island in latest_plan(run).islands] == ["torch", "cpu", "torch"]


def test_models_that_cannot_serve_are_refused_with_the_fix(tmp_path, models):
    training = export(nn.Sequential(Echo(), nn.Dropout()), tmp_path / "training.pt2", (3, 4, 4))
    (tmp_path / "cut.pt2").write_bytes(training.read_bytes()[:500])
    (tmp_path / "other.onnx").write_bytes(b"model")

    for network, words in [
        (training, r"training mode\. Call \.eval\(\)"),
        (tmp_path / "cut.pt2", r"cut\.pt2.*cannot load it"),
        (skerry.Network(tmp_path / "other.onnx", backend="torch"), "other.onnx"),
        (skerry.Network(models / "echo.pt2", backend="openvino"), "runs only on the torch backend"),
        (skerry.Network(models / "echo.pt2", precision="int8"), "int8"),
        ("hf://someone/something/model.pt2", "can carry code"),
        (skerry.Network("hf://someone/something/model.pt2/.", backend="torch"), "can carry code"),
        (skerry.Network("hf://someone/something/model.PT2/", backend="torch"), "can carry code"),
    ]:
        with pytest.raises(ModelError, match=words):
            compiled(whole, network)


@needs_gpu
def test_a_small_batch_is_recorded_as_a_cuda_graph(models):
    run = compiled(whole, models / "residual.pt2", "cuda")
    for _ in range(5):
        run(PHOTO)

    assert len(run._target.models["net"].engine.function._graphs) == 1


@each_device
def test_a_fixed_batch_is_filled_up(tmp_path, device):
    program = torch.export.export(Echo(), (torch.zeros(3, 3, 12, 16),))
    torch.export.save(program, tmp_path / "three.pt2")

    got = compiled(whole, tmp_path / "three.pt2", device)(PHOTO)["out"]

    assert_array_equal(got, fed(PHOTO), strict=True)
