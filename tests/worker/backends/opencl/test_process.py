"""OpenCV and the drivers settle much once in a process, so each of these tests starts its own."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from skerry.worker.backends.opencl.devices import find_devices
from tests.support.paths import ROOT

PRELUDE = """
import cv2, skerry
from skerry import ops
from tests.support.graphs import noise
image = skerry.Image("image")
graph = skerry.Graph([image], {"out": ops.bitwise_not(image)})
"""


def python(code, **variables):
    environment = {key: value for key, value in (os.environ | variables).items() if value}
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + dedent(code)],
        env=environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.stdout.strip() if done.returncode == 0 else done.stderr


@pytest.fixture
def pocl():
    found = [n for n, device in enumerate(find_devices()) if "Portable" in device.platform]
    if not found:
        pytest.skip("it needs PoCL")
    return f"opencl:{found[0]}"


@pytest.mark.parametrize("name", ["OPENCV_OPENCL_RUNTIME", "OPENCV_OPENCL_DEVICE"])
def test_opencl_that_the_environment_turns_off_is_refused(name):
    assert f"{name}=disabled" in python('skerry.compile(graph, "opencl")', **{name: "disabled"})


@pytest.mark.parametrize(
    "code",
    [
        'cv2.ocl.setUseOpenCL(False); skerry.compile(graph, "opencl")',
        'run = skerry.compile(graph, "opencl"); cv2.ocl.setUseOpenCL(False); run(noise(6, 9))',
    ],
)
def test_opencl_that_the_program_turns_off_is_refused(code):
    assert "OpenCL is off in OpenCV" in python(code)


def test_the_numbered_device_is_used_and_a_second_is_refused(pocl):
    code = f"""
        from skerry.worker.backends.opencl.devices import find_devices
        skerry.compile(graph)(noise(6, 9))
        skerry.compile(graph, f"opencl:{{len(find_devices()) - 1}}")
        assert cv2.ocl.Device.getDefault().name().strip() == find_devices()[-1].name
        skerry.compile(graph, "{pocl}")
    """

    assert "Use a process for each device" in python(code, POCL_DEVICES="basic pthread")


def test_pocl_keeps_to_the_threads_and_the_cache_that_it_is_given(pocl, tmp_path):
    code = f"""
        skerry.compile(graph, "{pocl}", threads=1)(noise(6, 9))
        print(cv2.ocl.Device.getDefault().maxComputeUnits())
    """
    unset = dict.fromkeys(["POCL_CACHE_DIR", "OPENCV_OPENCL_CACHE_DIR", "XDG_CACHE_HOME"], "")

    units = python(code, SKERRY_HOME=str(tmp_path / "state"), HOME=str(tmp_path / "user"), **unset)

    assert units == "1"
    assert any(tmp_path.glob("state/cache/pocl/**/*.so"))
    assert any(tmp_path.glob("state/cache/opencl/**/*.bin"))
    assert not (tmp_path / "user").exists()


def test_images_cross_only_at_the_border_and_a_constant_only_once(pocl, tmp_path):
    code = f"""
        from tests.worker.backends.opencl.trace import Trace
        trace = Trace({str(tmp_path / "trace")!r})
        small = ops.gaussian_blur(ops.resize(image, size=(64, 48)), border="constant")
        graph = skerry.Graph([image], {{"out": ops.add(small, noise(48, 64, 3))}})
        run = skerry.compile(graph, "{pocl}")
        for height in (50, 50, 70):
            list(run.stream([noise(height, 90, 3)]))
            print(trace.take()[1])
    """

    # One image goes up and one comes down. A plan's first run also reads two more to check them.
    assert python(code).split() == ["5", "2", "4"]


def test_each_gapi_case_that_is_planned_on_opencl_launches_kernels_there(pocl, tmp_path):
    code = f"""
        from tests.worker.backends.opencl.expected import is_expected_on_cpu
        from tests.worker.backends.opencl.trace import Trace
        from tests.support import gapi
        from skerry.worker.graph.execution.compiled import plan_of
        trace = Trace({str(tmp_path / "trace")!r})
        for name in gapi.comparable(inference=False):
            case = gapi.cases()[name]
            run = skerry.compile(case.graph(), "{pocl}", threads=1)
            nodes = [n for n in plan_of(run, {{}}).nodes if not is_expected_on_cpu(name, n.op)]
            run(*case.inputs)
            assert trace.take()[0] >= len(nodes), name
        print("all")
    """

    assert python(code) == "all"
