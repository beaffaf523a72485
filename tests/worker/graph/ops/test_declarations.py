"""What each built-in op declares, against what its kernel does. A new op joins in by itself."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry.errors import GraphError
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.traits import never
from tests.support.graphs import noise, run_op

WIDTH, HEIGHT = 96, 64
SPOT = np.array([24, 12, 32, 20])  # Left, top, right, bottom: off both axes and the diagonal.
REGION = (16, 8, 48, 40)
SHIFT = np.float32([[1, 0, 30], [0, 1, 20], [0, 0, 1]])
SIZED = {"size": (48, 48)}
# What an op needs besides images, by the name of the port or parameter.
ARGUMENTS = {
    "pyramid": {"size": (64, 64)},
    "add_weighted": {"alpha": 0.5, "beta": 0.5},
    "bilateral_filter": {"sigma_color": 5, "sigma_space": 1},
    "canny": {"low": 20, "high": 40},
    "convert_color": {"to": "gray"},
    "convert_nv12": {"uv": np.full((HEIGHT // 2, WIDTH // 2, 2), 128, np.uint8)},
    "crop": {"rect": REGION},
    "crop_to": {"rect": REGION},
    "draw": {"drawings": []},
    "draw_boxes": {"boxes": []},
    "draw_labels": {"labels": []},
    "draw_mask": {"mask": np.zeros((HEIGHT, WIDTH), np.uint8)},
    "filter2d": {"kernel": np.full((3, 3), 1 / 9, np.float32)},
    "hide_boxes": {"boxes": []},
    "in_range": {"low": 150, "high": 255},
    "letterbox": SIZED,
    "lut": {"table": np.arange(256, dtype=np.uint8)},
    "mask_of_classes": {"classes": (200,)},
    "morphology": {"operation": "gradient"},
    "normalize": {"high": 255},
    "permute": {"axes": (1, 0)},
    "remap": {"map1": np.float32(np.dstack(np.mgrid[8:HEIGHT, 16:WIDTH][::-1]))},
    "resample": {"size": (48, 48), "shortest": 48},
    "reshape": {"shape": (-1,)},
    "resize": SIZED,
    "resize_planar": SIZED,
    "resize_to": SIZED,
    "score_mask": {"threshold": 150},
    "separable_filter": dict.fromkeys(("kernel_x", "kernel_y"), np.full(3, 1 / 3, np.float32)),
    "slice": {"start": 8},
    "sobel": {"dx": 1},
    "squeeze": {"axis": ()},
    "stretch": SIZED,
    "threshold": {"level": 150},
    "warp_affine": {"matrix": SHIFT[:2]},
    "warp_perspective": {"matrix": SHIFT},
    "weighted_gray": {"weights": (0.2, 0.5, 0.3)},
}
OPS = {name: function.op for name, function in sorted(built_in_ops().items())}
STACKING = {"resize_planar", "to_interleaved", "to_planar"}


def ops_where(condition):
    return pytest.mark.parametrize("name", [name for name, op in OPS.items() if condition(op)])


def makes_images(op):
    first = op.signature.results[0]
    runs_alone = not (op.signature.takes_network or op.traits.loop)
    return runs_alone and isinstance(first, int | skerry.Image)


def spotted(background, spot, scale=1):
    image = np.full((HEIGHT * scale, WIDTH * scale), background, np.uint8)
    left, top, right, bottom = SPOT * scale
    image[top:bottom, left:right] = spot
    return image


def apply(name, gray, other=None):
    """The op's results for the first form of the image that it takes. Other ports get `other`."""
    forms = (
        lambda image: image,
        lambda image: np.dstack([image] * 3),
        lambda image: image.astype(np.float32),
        lambda image: (skerry.VideoFrame("in"), skerry.Frame("BGR", [tinted(image)])),
    )
    other = gray if other is None else other
    for form in forms:
        params, ports = dict(ARGUMENTS.get(name, {})), OPS[name].signature.ports
        ports = ports + [port for port in ports if port.variadic]
        rest = [params.pop(p.name, None if p.optional else form(other)) for p in ports[1:]]
        try:
            results = run_op(built_in_ops()[name], form(gray), *rest, **params)
        except GraphError as error:
            refusal = error
        else:
            return results if isinstance(results, tuple) else (results,)
    pytest.fail(f"{name} needs an entry in ARGUMENTS: {refusal}")


def tinted(gray):
    return np.dstack([gray, gray // 2, gray // 4])


def size_of(image):
    return image.shape[1], image.shape[0]


def find_spot(name):
    """The size of the op's result, and the edges of what the spot changes in it."""
    for background, spot, other in ((100, 200, 150), (100, 200, 100), (200, 100, 0), (0, 9, 2)):
        rest = spotted(other, other)
        with_spot = apply(name, spotted(background, spot), rest)[0]
        without = apply(name, spotted(background, background), rest)[0]
        changed = np.atleast_3d(with_spot != without).any(axis=2)
        if changed.any():
            # An op that looks at the whole image may change all but the spot.
            left, top, width, height = cv2.boundingRect(np.uint8(changed ^ changed[0, 0]))
            if width:
                return size_of(changed), np.array([left, top, left + width, top + height])
    pytest.fail(f"{name} does not show the spot")


@ops_where(lambda op: op.geometry != "unknown" and makes_images(op) and op.id not in STACKING)
def test_a_spot_lands_where_the_declared_geometry_says(name):
    (width, height), edges = find_spot(name)

    stretched = SPOT * np.tile([width / WIDTH, height / HEIGHT], 2)
    in_place = np.abs(edges - stretched).max() <= 2  # A small filter spreads it so far.
    same_size = (width, height) == (WIDTH, HEIGHT)
    assert OPS[name].geometry == (
        "moves" if not in_place else "keeps" if same_size else "stretches"
    )


def test_the_ops_on_stacked_planes_keep_or_stretch_each_plane():
    image = tinted(spotted(100, 200))

    planar = run_op(skerry.ops.to_planar, image)
    small = run_op(skerry.ops.resize_planar, planar, size=(WIDTH // 2, HEIGHT // 2))

    assert_array_equal(run_op(skerry.ops.to_interleaved, planar), image)
    assert_array_equal(np.dstack(np.split(planar, 3)), image)
    assert_array_equal(np.dstack(np.split(small, 3)), image[::2, ::2])
    assert [OPS[name].geometry for name in sorted(STACKING)] == ["stretches", "keeps", "keeps"]


@ops_where(lambda op: op.traits.scale_free is not never)
def test_a_scale_free_op_gives_the_same_image_at_half_the_resolution(name):
    op = OPS[name]
    params = op.read_params(ARGUMENTS.get(name, {}), [None])

    small, large = (apply(name, spotted(100, 200, scale))[0] for scale in (1, 2))

    assert_array_equal(large[::2, ::2], small)
    result_size = op.traits.result_size or (lambda _, size: size)
    assert size_of(small) == result_size(params, (WIDTH, HEIGHT))


@ops_where(lambda op: op.traits.place)
@pytest.mark.parametrize("size", [(96, 64), (31, 77), (500, 1)])
def test_the_declared_placement_is_the_kernels(name, size):
    op = OPS[name]
    params = op.read_params(ARGUMENTS[name], [None])

    _, placement = apply(name, noise(size[1], size[0]))

    assert_array_equal(placement[2:], op.traits.place(params, size))
    assert op.traits.pads == any(placement[2] < SIZED["size"])


@ops_where(lambda op: op.traits.any_size is not never)
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1)])
def test_an_op_for_any_size_takes_the_thinnest_images(name, shape):
    assert apply(name, noise(*shape))[0].size


@ops_where(lambda op: op.traits.keeps_numbers is not never)
def test_an_op_that_keeps_numbers_makes_no_new_one(name):
    image, traits = spotted(100, 200), OPS[name].traits

    [result] = apply(name, image)

    assert set(np.unique(result)) == {100, 200}
    assert (result.size < image.size) == (traits.axes == "cut")
    assert traits.axes != "kept" or np.array_equal(result, image)


@ops_where(lambda op: op.traits.bounds)
def test_results_lie_within_the_declared_bounds(name):
    op, params = OPS[name], ARGUMENTS.get(name, {})
    extremes = np.float32(noise(2, HEIGHT, WIDTH) > 127)
    operands = [extremes[0] * 255, extremes[1] * 30 - 10][: len(op.signature.ports)]

    results = np.array(run_op(built_in_ops()[name], *operands, **params))

    ranges = [(operand.min(), operand.max()) for operand in operands]
    low, high = op.traits.bounds(op.read_params(params, []), ranges[0], ranges[-1], False)
    assert low <= results.min() <= results.max() <= np.float32(high)
    assert op.traits.fits_int16 is never or np.array_equal(results, results.astype(np.int16))
