"""A detector with no network: each bright patch is an object, and its brightness is its class."""

import cv2
import numpy as np

import skerry
from skerry.schema import masks
from skerry.worker.graph.ir.values import Floats, Image, Ints, Keypoints, Masks, Polygons, Rects

ROLES = ("boxes", "scores", "labels", "masks", "keypoints", "polygons")


def lit(size, boxes, brightness=255):
    image = np.zeros(size[::-1], np.uint8)
    for x, y, width, height in boxes:
        image[y : y + height, x : x + width] = brightness
    return image


@skerry.op("test.find_lights", roles=ROLES)
def find_lights(
    image: Image, *, sees: int = 10_000
) -> tuple[Rects, Floats, Ints, Masks, Keypoints, Polygons]:
    """It finds nothing in an image with a side over `sees`, as if all were too small there.

    The key points are a box's first and last corner, which score 0 at the image's edge.
    """
    kinds = ("rect", "float", "int", "mask", "keypoints", "polygon")
    return tuple(skerry.Array(of=kind) for kind in kinds)


@skerry.kernel(find_lights)
def find_lights_on_cpu(image, *, sees):
    size, rows = image.shape[1::-1], []
    count, numbers, stats, _ = cv2.connectedComponentsWithStats(np.uint8(image > 99))
    for number in range(1, count if max(size) <= sees else 0):
        x, y, width, height, _ = stats[number].tolist()
        right, bottom, patch = x + width, y + height, numbers == number
        points = [(x, y, min(x, y, 1)), (right, bottom, min(size[0] - right, size[1] - bottom, 1))]
        corners = [(x, y), (right, y), (right, bottom), (x, bottom)]
        mask = masks.encode(patch, (0, 0), size)
        rows.append(((x, y, width, height), 0.9, int(image[patch][0]), mask, points, corners))
    return [[row[index] for row in rows] for index in range(len(ROLES))]
