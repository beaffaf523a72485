"""Compares the OpenCL kernels with the CPU's over parameters, dtypes and odd sizes, on PoCL.

Run `python -m tests.worker.backends.opencl.sweep [OP ...]`.
It prints each variant that differs, crashes or passes
through the host; docs/reference/backends.md lists the differences that are known.
With an empty cache it takes several minutes, which is why no test runs it.
"""

import subprocess
import sys
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import skerry
from skerry import ops
from skerry.worker.graph.execution.compiled import plan_of
from tests.worker.backends.opencl.trace import Trace

SIZES = [(48, 64), (37, 53), (66, 90), (7, 5), (3, 131), (1, 9)]  # The first is traced.
TYPES = [("uint8", 3), ("float32", 1), ("uint8", 1), ("int16", 4), ("float32", 3), ("uint16", 2)]
BYTES, FLOATS = [("uint8", 3), ("uint8", 1)], [("float32", 1), ("float32", 3)]
BORDERS = ["reflect101", "replicate", "constant", "reflect"]
WEIGHTS = np.float32([[0.1, -0.3, 0.2, 0.4, 0.1], [0.3, 0.2, -0.1, 0, 0.1], [0, 0.1, 0.2, -0.2, 0]])
TILT = np.array([[0.9, 0.13, 1.3], [-0.11, 1.1, 2.2], [0.001, 0.002, 1]])
SCALAR = (3.5, -20, 100, 0)
IMAGE, MASK = "image", "mask"


def each(names, inputs=(IMAGE,), types=TYPES, repeat=1, **choices):
    """Each combination of the choices, with the types and the borders taken in turn."""
    turns, borders = cycle(types), cycle(choices.pop("border", [None]))
    for name, values, _ in product(names.split(), product(*choices.values()), range(repeat)):
        border = {"border": chosen} if (chosen := next(borders)) else {}
        yield name, inputs, next(turns), dict(zip(choices, values, strict=True)) | border


SPACES = ["rgb", "gray", "bgra", "hsv", "lab", "luv", "yuv", "i420"]
MODES = ["binary", "binary_inverse", "truncate", "to_zero", "to_zero_inverse"]
SAMPLING = ["nearest", "linear"]
VARIANTS = [
    *each("resize", size=[(23, 17), (32, 24), (101, 70)], interpolation=[*SAMPLING, "area"]),
    *each("resize", factor=[0.7], interpolation=[*SAMPLING, "area"]),
    *each("gaussian_blur", size=[3, 5, (7, 3), 21], sigma=[0, 1.7], border=BORDERS),
    *each("gaussian_blur blur median_blur", types=[("uint8", 2), ("uint16", 1)], repeat=2),
    *each("blur", size=[3, (4, 2), 15], anchor=[None, (0, 1)], border=BORDERS),
    *each("box_filter", size=[1, 5], normalize=[False], dtype=["float32"], border=BORDERS),
    *each("filter2d", (IMAGE, WEIGHTS), anchor=[None, (4, 0)], delta=[0, 2.5], border=BORDERS),
    *each("separable_filter", (IMAGE, WEIGHTS[0], WEIGHTS[1]), anchor=[None, (0, 3)], delta=[0, 3]),
    *each("sobel", dx=[1], size=[1, 3, 7, "scharr"], dtype=[None, "float32"], border=BORDERS),
    *each("sobel", types=BYTES, dy=[1], dtype=["int16"], scale=[1, 0.3], delta=[5]),
    *each("laplacian", size=[1, 3, 5], scale=[1, 0.5], border=BORDERS),
    *each("median_blur", size=[3, 5], repeat=2),
    *each("bilateral_filter", types=BYTES, diameter=[0, 4], sigma_color=[40], sigma_space=[2]),
    *each("canny", types=BYTES, low=[90.5], high=[300], l2=[False, True], repeat=2),
    *each("erode dilate", size=[3, (4, 2)], shape=["rect", "ellipse"], iterations=[2]),
    *each("morphology", operation=["open", "gradient", "top_hat"], anchor=[(0, 1)]),
    *each("warp_affine", (IMAGE, TILT[:2]), interpolation=SAMPLING, border_value=[0, 99]),
    *each("warp_perspective", (IMAGE, TILT), interpolation=SAMPLING, inverse=[False, True]),
    *each("convert_color", types=BYTES[:1], to=SPACES),
    *each("convert_color", types=BYTES[:1], source=["hsv", "lab", "luv", "yuv"], to=["bgr"]),
    *each("convert_color", types=FLOATS[1:], to=["hsv", "lab", "luv"]),
    *each("convert_color", types=BYTES[1:], source=["i420", "gray"], to=["bgr"]),
    *each("convert", dtype=["uint8", "float32"], scale=[1, 0.37], repeat=2),
    *each("normalize", high=[200], norm=["minmax", "l1", "l2", "inf"], dtype=["float32"]),
    *each("add absdiff minimum multiply divide", (IMAGE, SCALAR), TYPES[:2], repeat=2),
    *each("subtract divide maximum", (SCALAR, IMAGE), TYPES[:2], repeat=2),
    *each("multiply divide", (IMAGE, IMAGE), TYPES[:2], scale=[0.3], repeat=2),
    *each("add_weighted", (IMAGE, IMAGE), alpha=[0.3], beta=[-2], dtype=[None, "float32"]),
    *each("greater equal bitwise_xor", (IMAGE, SCALAR), repeat=2),
    *each("less", (IMAGE, IMAGE), repeat=2),
    *each("threshold", (IMAGE, 100.5, 77), mode=MODES),
    *each("in_range", (IMAGE, (10.5, 20, 30.6, 0), 200.5), repeat=4),
    *each("select", (IMAGE, IMAGE, MASK), repeat=2),
    *each("lut", (IMAGE, np.arange(256, dtype=np.float32)), BYTES),
    *each("sum mean", repeat=3),
    *each("norm", kind=["l1", "l2", "inf"], repeat=2),
    *each("flip", direction=["horizontal", "vertical", "both"]),
    *each("transpose center_crop to_planar count_nonzero", repeat=2),
    *each("concat", (IMAGE, IMAGE), direction=["horizontal", "vertical"]),
    *each("crop", rect=[(1, 2, 3, 5)], repeat=2),
    *each("apply_mask", (IMAGE, MASK), repeat=2),
    *each("weighted_gray", types=FLOATS[1:], weights=[(0.2, 0.3, 0.5)]),
    *each("equalize_histogram", types=BYTES[1:]),
    *each("phase cart_to_polar polar_to_cart", (IMAGE, IMAGE), FLOATS, degrees=[False, True]),
]


def _data(role, size, dtype, channels, random):
    if role == MASK:
        return random.integers(0, 2, size, np.uint8) * 7
    low, high = {"uint16": (0, 65536), "int16": (-32768, 32768)}.get(dtype, (0, 256))
    return random.uniform(low, high, (*size, channels)[: 2 + (channels > 1)]).astype(dtype)


def problems(variant, trace):
    name, inputs, (dtype, channels), params = variant
    wired = [skerry.Image(f"in{n}") if isinstance(i, str) else i for n, i in enumerate(inputs)]
    results = getattr(ops, name)(*wired, **params)
    results = results if isinstance(results, tuple) else (results,)
    given = [value for value in wired if isinstance(value, skerry.Image)]
    graph = skerry.Graph(given, {f"out{n}": result for n, result in enumerate(results)})
    on_cpu, on_device = (skerry.compile(graph, device, threads=1) for device in ("cpu", "opencl"))
    random = np.random.default_rng(0)
    for size in SIZES:
        data = [_data(i, size, dtype, channels, random) for i in inputs if isinstance(i, str)]
        try:
            expected = on_cpu(*data)
        except skerry.GraphError:
            continue
        shapes = {value.origin: value.describe(d) for value, d in zip(given, data, strict=True)}
        if plan_of(on_device, shapes).islands[0].backend != "opencl":
            continue
        trace.take()
        got = on_device(*data)
        launches, moves = trace.take()
        if size == SIZES[0] and (not launches or moves > len(data) + len(results)):
            yield f"{launches} launches and {moves} transfers"
        for ours, theirs in zip(got.values(), expected.values(), strict=True):
            if np.asarray(ours).tobytes() == np.asarray(theirs).tobytes():
                continue
            off = np.abs(np.float64(ours) - theirs)
            whole = np.asarray(theirs).dtype.kind != "f"
            limit = 1 if whole else 1e-4 * max(1, np.abs(theirs).max())
            if not (off <= limit).all():
                yield f"{size}: {np.mean(~(off <= limit)):.1%} off, by up to {off.max():.3g}"


def _work(numbers):
    with TemporaryDirectory() as folder:
        trace = Trace(Path(folder, "trace"))
        for number in numbers:
            try:
                found = "; ".join(problems(VARIANTS[number], trace))
            except skerry.SkerryError as error:
                found = " ".join(str(error).split())
            print(found, flush=True)


def main(names):
    left = [number for number, variant in enumerate(VARIANTS) if not names or variant[0] in names]
    count = len(left)

    def report(found):
        name, _, kind, params = VARIANTS[left.pop(0)]
        if found:
            print(name, kind, params, found, flush=True)

    while left:  # A crash ends a worker, and the next takes up after it.
        command = [sys.executable, "-m", __spec__.name, "--work", *map(str, left)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            for line in worker.stdout:
                report(line.strip())
        if left:
            report(f"crashed with status {worker.returncode}")
    print(f"{count} variants")


if __name__ == "__main__":
    _work(map(int, sys.argv[2:])) if sys.argv[1:2] == ["--work"] else main(sys.argv[1:])
