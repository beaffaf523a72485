import numpy as np
import pytest
from pycocotools import mask as coco_masks

from skerry import ops
from skerry.errors import GraphError

PLACEMENT = np.int32([(200, 100), (50, 50), (50, 50), (0, 0)])
BOXES = np.float32([[(0.25, 0.5, 0.1, 0.2), (0.5, 0.5, 0.5, 0.5), (1, 1, 0.2, 0.2)]])
FIRST, SECOND, CLIPPED = (40, 40, 20, 20), (50, 25, 100, 50), (180, 90, 20, 10)
SCORES = np.float32([[(0.625, 0.5, 0), (0.75, 0.875, 0), (np.nan, 0.5625, 1)]])


def test_each_query_gives_its_best_class_but_the_background(run_op):
    found = run_op(ops.decode_queries, PLACEMENT, BOXES, SCORES, background=2)

    assert found == ([SECOND, FIRST, CLIPPED], [0.875, 0.625, 0.5625], [1, 0, 1])


def test_a_query_may_give_several_classes_and_the_best_of_all_stay(run_op):
    found = run_op(ops.decode_queries, PLACEMENT, BOXES, SCORES, classes="each")

    assert found == ([CLIPPED, SECOND, SECOND], [1, 0.875, 0.75], [2, 1, 0])


def test_no_query_may_reach_the_threshold(run_op):
    assert run_op(ops.decode_queries, PLACEMENT, BOXES, SCORES / 4) == ([], [], [])


def test_scores_before_boxes_are_refused(run_op):
    with pytest.raises(GraphError, match="Boxes come before scores"):
        run_op(ops.decode_queries, PLACEMENT, SCORES, BOXES)


def test_a_box_has_the_mask_of_its_query_and_goes_without_one(run_op):
    maps = np.float32([[[(1, -1)], [(-1, 1)], [(-1, -1)]]])
    right_half = np.repeat([[0, 1]], 100, axis=1).repeat(100, axis=0)

    boxes, _, classes, masks = run_op(ops.decode_query_masks, PLACEMENT, BOXES, SCORES, maps)

    assert (boxes, classes) == ([SECOND, SECOND], [1, 0])
    assert [(coco_masks.decode(mask) == right_half).all() for mask in masks] == [True, True]
