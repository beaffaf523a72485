"""Seeded random chains and DAGs of image ops. Every op whose kernel has a halo joins in."""

import random
from dataclasses import replace

import numpy as np

import skerry
from skerry import ops
from skerry.schema.devices import Device
from skerry.schema.settings import Settings
from skerry.worker.backends import cpu
from skerry.worker.compile import Loader, make_context
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.execution.compiled import CompiledGraph
from skerry.worker.graph.ir.catalog import built_in_ops, import_all
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.kernels import kernels_on
from tests.support.random_graphs import draw_params

import_all(cpu.__name__)
FUSABLE = sorted(name for name, kernel in kernels_on("cpu").items() if kernel.abilities.halo)
_OTHERS = ["flip", "canny", "equalize_histogram", "mean", "copy", "bilateral_filter", "resize"]
_TABLES = {"kernel": [(3, 3), (2, 5), (4, 1), (9, 9)], "table": [(256,)]}


def compiled(graph, rows, threads=1):
    """The graph in strips of `rows` rows, or in none for 0."""
    target = Loader(make_context(Settings.load(), Device("cpu"), threads)).target(ir_of(graph), {})
    return CompiledGraph(ir_of(graph), replace(target, strip_rows=rows))


def _draw_inputs(noise, height, width):
    floats = noise.normal(0, 90, (height, width)).astype(np.float32)
    wild = floats[::-1].copy()
    wild.flat[noise.integers(0, wild.size, 12)] = [np.nan, np.inf, -np.inf, -0.0, 3e9, 0.5] * 2
    return {
        "color": noise.integers(0, 256, (height, width, 3), np.uint8),
        "gray": noise.integers(0, 256, (height + 2, width + 3), np.uint8)[1:-1, 2:-1],
        "deep": noise.integers(0, 2**16, (height, width), np.uint16),
        "shades": noise.random((height, width, 3), np.float32),
        "floats": floats,
        "wild": wild,
        "scalar": (100.0, 2.5, 3.0, 0.0),
    }


def _draw_argument(rng, noise, port, pool):
    if port.name.startswith(("kernel", "table")):
        if port.optional and rng.random() < 0.6:
            return None, None
        data = noise.normal(0, 1, rng.choice(_TABLES.get(port.name, [(3,), (4,), (7,)])))
        value = skerry.constant(data.astype(np.float32), skerry.Tensor())
        return value, value.describe(data.astype(np.float32))
    fitting = [entry for entry in pool if port.admits(entry[1])]
    return rng.choice(fitting[-2:] if rng.random() < 0.6 else fitting)


def strip_graph(seed, size=None, calls=8):
    """A graph, and data for its inputs. Unless it is given, the size is small and mostly odd."""
    rng, noise = random.Random(seed), np.random.default_rng(seed)
    size = size or (rng.randrange(9, 40), rng.choice([128, rng.randrange(9, 150, 2)]))
    data = _draw_inputs(noise, *size)
    inputs = [(skerry.Scalar if name == "scalar" else skerry.Image)(name) for name in data]
    pool = [(value, value.describe(data[value.origin])) for value in inputs]
    rng.shuffle(pool)
    made = []
    while len(made) < calls:
        op = built_in_ops()[rng.choice(FUSABLE if rng.random() < 0.85 else _OTHERS)].op
        ports = op.signature.ports * (3 if op is ops.merge.op else 1)
        for _ in range(12):
            values, shapes = zip(*(_draw_argument(rng, noise, p, pool) for p in ports), strict=True)
            try:
                params = op.read_params(draw_params(rng, op), [None] * len(ports))
                results = op.infer(shapes, params, op.count_results(params, len(shapes)))
            except skerry.GraphError:
                continue
            if not isinstance(results[0], Image) or results[0].height <= 2 * size[0]:
                made += op.call(list(values), params)
                pool += zip(made[-len(results) :], results, strict=True)
                break
    wanted = [value for value in made[:-2] if rng.random() < 0.3] + made[-2:]
    return skerry.Graph(inputs, {f"out{n}": value for n, value in enumerate(wanted)}), data


def bits(results):
    """The results in a form that compares bit for bit, but for which NaN a NaN is."""

    def of(data):
        if not isinstance(data, np.ndarray):
            return repr(data)
        plain = np.where(np.isnan(data), np.nan, data) if data.dtype.kind == "f" else data
        return data.dtype.name, data.shape, plain.tobytes()

    return {name: of(data) for name, data in results.items()}
