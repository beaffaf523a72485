"""The cases where C++ failed, gave no result, or gave one that we do not copy."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import skerry
from skerry.errors import GraphError
from tests.support.gapi import EXCEPTIONS, Tolerance, assert_close, cases
from tests.support.graphs import reloaded

PLUGIN = """
import json, sys
import numpy as np
import skerry

@skerry.op("com.example.every_arg")
def every_arg(
    image: skerry.Image, matrix: skerry.Tensor, *, arg1: bool, arg2: int, arg3: int, arg4: float,
    arg5: float, arg6: str, arg7: tuple[int, int], arg8: tuple[int, int],
    arg9: tuple[int, int, int, int], arg10: tuple[float, float, float, float],
) -> skerry.Image:
    return image

@skerry.kernel(every_arg)
def _(image, matrix, **params):
    print(json.dumps([*params.values(), matrix.tolist(), matrix.dtype.name]))
    return image

skerry.compile(skerry.load_graph(sys.stdin.buffer.read()))(np.zeros((2, 3), np.uint8))
"""


def results(name):
    case = cases()[name]
    graph = case.graph()
    direct = case.run(graph)
    assert_close(case.run(reloaded(graph)), direct)
    return case.inputs, direct


def correlate(image, weights, outside):
    height, width = weights.shape
    padded = np.pad(image, ((height // 2,), (width // 2,)), constant_values=outside)
    return (sliding_window_view(padded, weights.shape) * weights).sum(axis=(2, 3))


def test_no_case_is_left_out_of_the_suite():
    graphs = {name: case for name, case in cases().items() if "inputs" in case.facts}
    others = {name for name, case in graphs.items() if not case.facts["outputs"]} | {*EXCEPTIONS}
    source = Path(__file__).read_text(encoding="utf-8")

    assert [name for name in others if f'"{name}"' not in source] == []


@pytest.mark.parametrize(
    ("name", "width"), [("edge_blur_constant_border_5x3", 5), ("edge_blur_constant_border_7x3", 7)]
)
def test_an_oblong_kernel_with_a_constant_border_does_not_shift_the_picture(name, width):
    (image,), (blurred,) = results(name)

    mean = correlate(image, np.ones((3, width)), 200) / (3 * width)
    assert_array_equal(blurred, np.rint(mean).astype(np.uint8), strict=True)


def test_a_constant_border_reaches_as_far_as_the_anchor_needs():
    case = cases()["edge_filter2D_constant_border_anchor"]
    (image,), (filtered,) = results(case.name)
    (kernel,) = json.loads(case.graph().to_json())["constants"]

    padded = np.full((image.shape[0] + 2, image.shape[1] + 2, 3), (200, 100, 30))
    padded[:-2, :-2] = image  # The anchor is the kernel's top left corner.
    windows = sliding_window_view(padded, (3, 3), axis=(0, 1))
    exact = (windows * np.reshape(kernel["value"]["values"], (3, 3))).sum(axis=(3, 4)) + 5
    assert np.abs(filtered - exact.clip(0, 255)).max() <= 0.501
    assert_array_equal(filtered[:-1, :-1], case.expected[0][:-1, :-1], strict=True)


def test_row_kernels_with_a_constant_border_act_as_a_column_and_a_row():
    (image,), (filtered,) = results("edge_sepfilter_constant_border_rows")
    nodes = json.loads(cases()["edge_sepfilter_constant_border_rows"].graph().to_json())
    across, down = (constant["value"]["values"] for constant in nodes["constants"])

    exact = correlate(image, np.outer(down, across), 200)
    assert_close(filtered, np.rint(exact).clip(0, 255).astype(np.uint8), Tolerance(integers=1))


@pytest.mark.parametrize("name", ["op_kmeans2D", "op_kmeans3D"])
def test_kmeans_finds_the_centres_of_cpp_and_labels_each_point_with_the_nearest(name):
    (points, _), (compactness, labels, centres) = results(name)

    their_compactness, _, their_centres = cases()[name].expected
    distances = np.linalg.norm(np.array(points)[:, None] - np.array(their_centres), axis=2)
    assert_close([compactness, centres], [their_compactness, their_centres])
    assert labels == distances.argmin(axis=1).tolist()


def test_drawings_equal_those_of_cpp_but_for_the_letters():
    (image,), (drawn,) = results("edge_render_const_prims")

    (expected,) = cases()["edge_render_const_prims"].expected
    text = np.zeros(image.shape[:2], bool)
    text[26:42, 4:22] = True
    assert_array_equal(drawn[~text], expected[~text], strict=True)
    assert (drawn[text] == (255, 255, 0)).all(axis=1).any()


def test_adding_different_depths_without_naming_one_is_refused():
    with pytest.raises(GraphError, match=r'node "add".*same dtype'):
        cases()["edge_add_mixed_depths"].run()


def test_an_input_can_be_an_output():
    (image,), outputs = results("edge_input_as_output")

    assert_close(outputs, [image, ~image])


def test_integral_chooses_its_depths():
    (image,), outputs = results("edge_integral_default_depths")

    def summed(values):
        return np.pad(values.cumsum(0).cumsum(1), ((1, 0), (1, 0)))

    assert_close(outputs, [summed(image).astype(np.int32), summed(image.astype(float) ** 2)])


def test_muls_multiplies_though_cpp_has_no_kernel_for_it():
    (image, _), (doubled,) = results("op_muls")

    assert_close(doubled, np.minimum(image.astype(int) * 2, 255).astype(np.uint8))


def test_a_single_run_has_sequence_number_0():
    (image,), outputs = results("edge_stream_meta")

    assert_close(outputs, [image, 0])


def test_a_custom_op_needs_its_plugin_to_compile():
    graph = reloaded(cases()["edge_custom_op_every_arg"].graph())

    with pytest.raises(GraphError, match=r"com\.example\.every_arg.*plugin"):
        skerry.compile(graph)


def test_a_plugin_gets_every_kind_of_plain_argument():
    blob = cases()["edge_custom_op_every_arg"].blob

    # A process of its own, since declaring an op changes the registry.
    done = subprocess.run([sys.executable, "-c", PLUGIN], input=blob, capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == [
        *(True, -7, 2**40 + 5, 0.1, 2.5, "héllo", [1, -2], [3, 4], [5, 6, 7, 8], [1.5, 2, 3, 4]),
        *([[1, -2], [300, 4]], "int16"),
    ]
