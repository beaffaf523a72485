"""Runs graphs the way a worker does: from JSON, through the Deserialized path."""

import json

import numpy as np

import skerry
from skerry import ops
from skerry.worker.graph.execution.compiled import plan_of


def reloaded(graph):
    return skerry.load_graph(graph.to_json().encode())


def placeholder_for(name, data):
    is_image = data.ndim == 2 or (data.ndim == 3 and data.shape[2] <= 4)
    return (skerry.Image if is_image else skerry.Tensor)(name)


def run_op(op, *arguments, backend="cpu", **params):
    """Run one op, and return its result or the tuple of its results.

    A NumPy argument becomes an input of the graph, and so does the data in a pair of a placeholder
    and data, such as `(skerry.Array("boxes", of="rect"), [...])`. Any other becomes a constant.
    The compiled graph checks each result against its inferred shape.
    """
    inputs, wired = [], []
    for index, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            argument = (placeholder_for(f"in{index}", argument), argument)
        if isinstance(argument, tuple) and argument and hasattr(argument[0], "origin"):
            inputs.append(argument)
            argument = argument[0]
        wired.append(argument)
    results = op(*wired, **params)
    results = results if isinstance(results, tuple) else (results,)
    graph = skerry.Graph([p for p, _ in inputs], {f"out{i}": r for i, r in enumerate(results)})
    run = skerry.compile(reloaded(graph), device=backend, threads=1)

    outputs = tuple(run(*(data for _, data in inputs)).values())

    shapes = {p.origin: p.describe(p.read(data)) for p, data in inputs}
    ran_on = {island.backend for island in plan_of(run, shapes).islands}
    assert ran_on <= {backend}, f"{ran_on} ran the kernel, not {backend}"
    return outputs[0] if len(outputs) == 1 else outputs


def document(nodes, outputs, inputs=("image",)):
    """A graph's JSON data, written without the builder. A node is (name, op, inputs, params)."""
    return {
        "format": "skerry-graph",
        "version": 1,
        "inputs": [{"name": name, "kind": "image"} for name in inputs],
        "nodes": [
            {"name": name, "op": op, "inputs": list(reads), "params": params, "outputs": [name]}
            for name, op, reads, params in nodes
        ],
        "outputs": [{"name": name, "value": name} for name in outputs],
    }


def load_document(data):
    return skerry.load_graph(json.dumps(data).encode())


def compile_network(model, placeholder=None, threads=1, **options):
    """A compiled graph whose node "classify" runs the model, and whose output is "out"."""
    value = skerry.Image("image") if placeholder is None else placeholder
    graph = skerry.Graph([value], {"out": ops.infer("net", value).named("classify")})
    networks = {"net": skerry.Network(model, **options)}
    return skerry.compile(reloaded(graph), networks=networks, threads=threads)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)
