"""Compiles graphs for OpenVINO, and shows how they were planned."""

import skerry
from skerry.worker.graph.execution.compiled import plan_of
from tests.support.graphs import placeholder_for, reloaded


def compile_pinned(build, data, backend="openvino", **options):
    """Compile what `build` makes of placeholders for `data`, all in one pinned island."""
    inputs = {name: placeholder_for(name, array) for name, array in data.items()}
    with skerry.island("all"):
        graph = skerry.Graph(list(inputs.values()), build(**inputs))
    return skerry.compile(reloaded(graph), islands={"all": backend}, threads=1, **options)


def plan_for(run, **data):
    declared = plan_of(run, {}).inputs
    return plan_of(run, {name: declared[name].describe(array) for name, array in data.items()})
