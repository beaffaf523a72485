import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import ops
from skerry.errors import GraphError
from skerry.worker.graph.ir.frames import VideoFrame

LUMA = np.full((2, 6), 82, np.uint8)
RED = np.full((2, 6, 3), (0, 0, 255), np.uint8)


def frame(format, *planes):
    return VideoFrame("frame"), skerry.Frame(format, planes)


@pytest.mark.parametrize(
    ("given", "uv"),
    [
        (frame("BGR", RED), (90, 240)),
        (frame("NV12", LUMA, np.full((1, 3, 2), (1, 2), np.uint8)), (1, 2)),
        (frame("GRAY", LUMA), (127, 127)),
    ],
)
def test_a_frame_of_any_format_has_nv12_planes(run_op, given, uv):
    assert_allclose(run_op(ops.frame_y, given), LUMA, atol=1)
    assert run_op(ops.frame_uv, given).tolist() == [[list(uv)] * 3]


def test_an_odd_frame_has_luma_but_no_chroma(run_op):
    odd = frame("BGR", RED[:1, :3])

    assert_allclose(run_op(ops.frame_y, odd), LUMA[:1, :3], atol=1)
    with pytest.raises(GraphError, match="even width and height"):
        run_op(ops.frame_uv, odd)
