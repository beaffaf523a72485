"""G-API's parsers, on tensors small enough to work out by hand."""

import numpy as np
import pytest

import skerry
from skerry import ops

SSD = np.float32(
    [
        [0, 1, 0.5, 0.25, 0.25, 0.499, 0.75],
        [0, 1, 0.4, 0, 0, 1, 1],
        [0, 2, 0.9, 0.75, -0.5, 1.5, 0.5],
        [0, 2, 0.9, 1.5, 1.5, 2, 2],
        [0, 3, np.nan, 0, 0, 1, 1],
        [0, 3, 0.9, 0, 0, np.inf, 1],
        [-1, 0, 0, 0, 0, 0, 0],
        [0, 4, 0.9, 0, 0, 1, 1],
    ]
)[None, None]


@pytest.mark.parametrize(
    ("options", "boxes", "labels"),
    [
        ({}, [(100, 50, 99, 100), (300, 0, 100, 100), (0, 0, 0, 0)], [1, 2, 2]),
        ({"label": 2}, [(300, 0, 100, 100), (0, 0, 0, 0)], [2, 2]),
        ({"drop_clipped": True}, [(100, 50, 99, 100)], [1]),
        ({"label": 1, "square": True}, [(94, 48, 113, 113)], [1]),
        ({"threshold": 0.95}, [], []),
    ],
)
def test_parse_ssd_truncates_clips_and_stops_at_the_end_mark(run_op, options, boxes, labels):
    assert run_op(ops.parse_ssd, SSD, (400, 200), **options) == (boxes, labels)


@pytest.mark.parametrize("shape", [(1, 13, 13, 35), (1, 5915)])
@pytest.mark.parametrize(("overlap", "labels"), [(0.5, [1]), (1, [1, 0])])
def test_parse_yolo_places_a_box_by_its_cell_and_anchor(run_op, shape, overlap, labels):
    region = np.zeros((5, 7, 13, 13), np.float32)
    region[1, :, 3, 6] = [0.5, 0.5, 0, 0, 0.9, 0.6, 0.8]
    region[0, :, 0, 0] = [0.5, 0.5, 1000, np.nan, 1, 1, 1]
    anchors = [1, 1, 2.25, 4.25, 1, 1, 1, 1, 1, 1]

    found = run_op(
        ops.parse_yolo, region.reshape(shape), (130, 195), anchors=anchors, overlap=overlap
    )

    assert found == ([(53, 20, 22, 63)] * len(labels), labels)


@pytest.mark.parametrize("parser", [ops.parse_ssd, ops.parse_yolo])
def test_a_parser_sends_a_later_yolo_to_its_decoder(run_op, parser):
    with pytest.raises(skerry.GraphError, match=r"got 1x84x8400.*decode_yolo"):
        run_op(parser, np.zeros((1, 84, 8400), np.float32), (640, 480))
