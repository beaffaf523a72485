"""G-API's cases on the first OpenCL device."""

import pytest

import skerry
from skerry.worker.graph.execution.compiled import plan_of
from tests.support import gapi
from tests.worker.backends.opencl.expected import TOLERANCES, is_expected_on_cpu


@pytest.mark.parametrize("name", gapi.comparable(inference=False))
def test_opencl_gives_the_results_of_gapi(name):
    case = gapi.cases()[name]
    compiled = skerry.compile(case.graph(), "opencl", threads=1)

    results = list(compiled(*case.inputs).values())

    kinds = plan_of(compiled, {}).inputs
    given = zip(kinds.items(), case.inputs, strict=False)
    plan = plan_of(compiled, {key: kind.describe(kind.read(data)) for (key, kind), data in given})
    assert {node.name: node.backend for node in plan.nodes} == {
        node.name: "cpu" if is_expected_on_cpu(name, node.op) else "opencl" for node in plan.nodes
    }
    case.check(results, TOLERANCES.get(name))
