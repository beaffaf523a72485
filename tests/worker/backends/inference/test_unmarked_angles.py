"""A rotated-box model with no metadata and no telling layers, whose angles could be scores."""

import numpy as np
import pytest

import skerry
from skerry import GraphError
from tests.worker.backends.inference.test_detector_results import (
    FOUND,
    IMAGE,
    detect,
    detector,
    yolo,
    yolo_table,
)


@pytest.fixture
def turned(path):
    table = yolo_table(0, box=[20, 30, 10, 5])
    table[-1] = np.random.default_rng(0).uniform(0.05, 0.95, table.shape[1])
    table[-1, 5] = np.arctan2(3, 4)
    return detector(path, table)


def test_the_angle_is_refused_as_a_score_and_the_advice_turns_the_box(backend, turned):
    with pytest.raises(GraphError, match="Give class_count=2"):
        detect(turned, yolo(), backend=backend)
    found = detect(turned, yolo(class_count=2), backend=backend)

    assert found == ([(40 - 11, 60 - 10, 22, 20)], [0.75], [1])


def test_the_task_refuses_it(turned):
    image = skerry.Image("image")
    graph = skerry.Graph([image], skerry.tasks.detect(image, model=turned))

    with pytest.raises(GraphError, match="angle of a rotated box"):
        skerry.compile(graph, threads=1)(IMAGE)


def test_a_last_class_that_fills_a_third_of_the_cells_is_a_class(path):
    table = yolo_table()
    table[-1, 10:38] = 0.2

    assert detect(detector(path, table), yolo()) == FOUND
