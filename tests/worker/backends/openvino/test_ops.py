"""Each lowered op against its CPU kernel."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skerry import ops
from skerry.worker.backends.openvino.lowering import LOWERINGS
from skerry.worker.graph.ir.catalog import import_all
from tests.support.lowering import compile_pinned, plan_for

INTEGERS = ("uint8", "int8", "uint16", "int16")
ALL = (*INTEGERS, "float32")
PIXELS = ("uint8", "uint16", "int16", "float32")
FLOAT = ("float32",)
COLOUR, GRAY = (13, 18, 3), (9, 35)
FINITE = (4, 5)  # Too small for `sample` to plant NaN in.
BORDERS = ("replicate", "reflect", "reflect101", "wrap", "constant")
SHARPEN = np.float32([[0, -1, 0, 1], [-1, 5, -1, 0], [0, -2, 0, 0]])
SPACES = {"bgr": COLOUR, "rgba": (7, 5, 4), "bgra": (7, 5, 4), "rgb": COLOUR, "gray": GRAY}


def sample(shape, dtype, seed):
    """The type's whole range, with its limits; among floats, halves and what is not finite."""
    rng = np.random.default_rng(seed)
    if dtype == "float32":
        data = rng.normal(0, 150, shape).astype(dtype)
        special = [0.5, 1.5, -2.5, 0, 7e4, np.nan, np.inf, -np.inf]
    else:
        limits = np.iinfo(dtype)
        data = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        special = [limits.min, limits.max, 0, 1]
    if data.size > 20:
        data.flat[rng.choice(data.size, len(special), replace=False)] = special
    return data


def case(op, dtypes, *arguments, off_by=None, **params):
    """A tuple is the shape of an input. `off_by` marks what only `lower: all` takes."""
    name = "-".join([op.op.id, *map(str, params.values())])
    return [pytest.param(op, d, arguments, params, off_by, id=f"{name}-{d}") for d in dtypes]


CASES = [
    *itertools.chain.from_iterable(
        case(op, dtypes, *sides)
        for op, dtypes in [
            *((op, ALL) for op in (ops.add, ops.subtract, ops.absdiff)),
            *((op, INTEGERS) for op in (ops.minimum, ops.maximum)),
        ]
        for sides in [(COLOUR, COLOUR), (COLOUR, [100.5, -3, 70000]), (1.5, (2, 3, 4, 5))]
    ),
    *case(ops.subtract, ["uint8"], GRAY, GRAY, dtype="int16"),
    *case(ops.add, FLOAT, GRAY, GRAY, dtype="uint8", off_by=1),
    *case(ops.multiply, ALL, COLOUR, COLOUR),
    *case(ops.multiply, ALL, COLOUR, [2, -3, 0], scale=2),
    *case(ops.multiply, ["uint8"], GRAY, 0.37, dtype="float32"),
    *case(ops.multiply, ["uint8", "int16"], GRAY, 0.37, off_by=1),
    *case(ops.divide, ALL, GRAY, GRAY, dtype="float32"),
    *case(ops.divide, ["uint8"], COLOUR, [255, 2, 0.1], dtype="float32"),
    *case(ops.divide, ["uint8", "int16"], GRAY, GRAY, scale=3, dtype=None, off_by=1),
    *case(ops.add_weighted, FLOAT, GRAY, GRAY, alpha=0.3, beta=-2, gamma=4),
    *case(ops.add_weighted, ["uint8"], GRAY, GRAY, alpha=0.3, beta=0.9, off_by=1),
    *case(ops.minimum, FLOAT, FINITE, FINITE, off_by=0),
    *case(ops.maximum, FLOAT, FINITE, 0.5, off_by=0),
    *case(ops.resize, FLOAT, FINITE, size=(8, 2), off_by=0),
    *case(ops.gaussian_blur, FLOAT, FINITE, size=3, off_by=0),
    *case(ops.filter2d, FLOAT, FINITE, SHARPEN, off_by=0),
    *case(ops.sqrt, FLOAT, GRAY),
    *(each for to in ALL for each in case(ops.convert, ALL, COLOUR, dtype=to)),
    *case(ops.convert, ALL, GRAY, dtype="float32", scale=1 / 255, offset=-0.5),
    *case(ops.convert, ["uint8"], COLOUR, scale=1.7, offset=-20.5),
    *case(ops.convert, ["uint8"], GRAY, dtype="int16", scale=-300.5),
    *case(ops.convert, ["int16", "float32"], GRAY, dtype="uint8", scale=0.3, off_by=1),
    *case(ops.split, ALL, COLOUR),
    *case(ops.merge, ALL, GRAY, GRAY, GRAY),
    *(
        each
        for source, to in itertools.product(SPACES, repeat=2)
        for each in case(
            ops.convert_color, ["uint8", "float32"], SPACES[source], source=source, to=to
        )
    ),
    *case(ops.convert_color, ["uint8"], (301, 403, 3), to="gray"),
    *case(ops.convert_color, ["uint16"], COLOUR, to="rgba"),
    *case(ops.convert_color, ["uint16"], COLOUR, to="gray", off_by=1),
    *case(ops.convert_nv12, ["uint8"], (302, 406), (151, 203, 2)),
    *case(ops.convert_nv12, ["uint8"], (6, 10), (3, 5, 2), to="rgb", planar=True),
    *case(ops.convert_nv12, ["uint8"], (6, 10), (3, 5, 2), to="gray"),
    *case(ops.resize, PIXELS, COLOUR, size=(7, 39), interpolation="nearest"),
    *case(ops.resize, ["uint8"], GRAY, size=(49, 3), interpolation="nearest"),
    *case(ops.resize, ["uint8", "int16"], COLOUR, size=(31, 7), off_by=1),
    *case(ops.resize, ["uint8"], GRAY, size=(20, 21), interpolation="cubic", off_by=1),
    *case(ops.to_planar, PIXELS, COLOUR),
    *case(ops.to_interleaved, PIXELS, GRAY),
    *case(ops.crop, PIXELS, COLOUR, rect=(3, 2, 15, 1)),
    *case(ops.center_crop, PIXELS, GRAY, fraction=0.7),
    *case(ops.flip, PIXELS, COLOUR),
    *case(ops.flip, ["uint8"], GRAY, direction="vertical"),
    *case(ops.flip, ["uint8"], (1, 1, 3), direction="both"),
    *case(ops.transpose, PIXELS, COLOUR),
    *case(ops.transpose, ["uint8"], GRAY),
    *case(ops.concat, PIXELS, COLOUR, (13, 5, 3)),
    *case(ops.concat, ["uint8"], GRAY, GRAY, direction="vertical"),
    *case(ops.reshape, [*ALL, "int32"], (2, 3, 4, 5), shape=(6, -1)),
    *case(ops.squeeze, FLOAT, (1, 30, 1, 5), axis=(0, 2)),
    *case(ops.slice, [*ALL, "int32"], (2, 3, 4, 9), start=-2, step=-3),
    *case(ops.permute, [*ALL, "int32"], (2, 3, 4, 5), axes=(3, 0, 2, 1)),
    *case(ops.softmax, FLOAT, GRAY),
    *case(ops.softmax, FLOAT, (2, 3, 4, 5), axis=1),
    *case(ops.softmax, FLOAT, (30, 1)),
    *case(ops.sigmoid, FLOAT, GRAY),
    *case(ops.argmax, ALL, (3, 700)),
    *case(ops.argmax, ALL, (2, 3, 4, 5), axis=1),
    *case(ops.argmax, FLOAT, (30, 1)),
    *case(ops.top_k, INTEGERS, (1, 1000), k=20),
    *case(ops.top_k, ["uint8"], (3,)),
    *case(ops.top_k, FLOAT, (1, 40), k=40, off_by=0),
    *(
        each
        for border in BORDERS
        for shape in (COLOUR, (2, 1))
        for each in case(
            ops.filter2d,
            ["uint8"],
            shape,
            SHARPEN,
            border=border,
            border_value=7.6 * (border == "constant"),
        )
    ),
    *case(ops.filter2d, PIXELS[:3], GRAY, SHARPEN, anchor=(3, 0), delta=5),
    *case(ops.filter2d, ["uint8"], GRAY, SHARPEN / 7, dtype="float32"),
    *case(ops.filter2d, ["uint8"], GRAY, SHARPEN / 7, dtype=None, off_by=1),
    *case(ops.separable_filter, PIXELS[:3], COLOUR, np.int32([1, -2, 2]), np.int32([1, 1])),
    *case(ops.box_filter, ["uint8"], COLOUR, size=(5, 2), normalize=False, dtype="int16"),
    *case(ops.box_filter, ["uint8"], GRAY, dtype="float32"),
    *case(ops.blur, PIXELS[:3], COLOUR, size=(4, 3), off_by=1),
    *case(ops.gaussian_blur, ["uint8", "int16"], COLOUR, size=5, off_by=1),
    *case(ops.gaussian_blur, ["uint8"], GRAY, size=(7, 3), sigma=1.3, off_by=2),
    *case(ops.sobel, PIXELS[:3], COLOUR, dx=1, dy=0),
    *case(ops.sobel, ["uint8"], GRAY, dx=0, dy=1, size="scharr", dtype="int16"),
    *case(ops.sobel, ["uint8"], GRAY, dx=1, dy=0, size=1, scale=0.3, dtype="float32"),
]


@pytest.mark.parametrize(("op", "dtype", "arguments", "params", "off_by"), CASES)
def test_a_lowered_op_matches_its_cpu_kernel(op, dtype, arguments, params, off_by):
    shapes = {f"in{i}": shape for i, shape in enumerate(arguments) if isinstance(shape, tuple)}
    data = {name: sample(shape, dtype, seed) for seed, (name, shape) in enumerate(shapes.items())}
    before = {name: array.copy() for name, array in data.items()}

    def build(**inputs):
        results = op(*(inputs.get(f"in{i}", given) for i, given in enumerate(arguments)), **params)
        return dict(zip("abcd", results if isinstance(results, tuple) else [results], strict=False))

    def backends(run):
        return [island.backend for island in plan_for(run, **data).islands]

    expected = compile_pinned(build, data, "cpu")(**data)
    run = compile_pinned(build, data)
    if off_by is not None:
        assert backends(run) == ["cpu"]
        run = compile_pinned(build, data, lower="all")

    results = run(**data)

    assert backends(run) == ["openvino"]
    for name, wanted in expected.items():
        got = results[name]
        if isinstance(wanted, list):
            assert got == wanted
            continue
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
        else:
            assert_allclose(got.astype(int), wanted.astype(int), rtol=0, atol=off_by or 0)
    for name, array in data.items():
        assert_array_equal(array, before[name])


def test_every_lowered_op_is_compared():
    import_all("skerry.worker.backends.openvino.lowerings")

    assert {op for op, _ in LOWERINGS} == {each.values[0].op.id for each in CASES}
