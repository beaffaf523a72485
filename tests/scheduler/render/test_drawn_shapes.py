import numpy as np
from PIL import Image

from skerry.scheduler.render.drawing import annotate
from skerry.schema.colors import color_of

COLOR = np.array(color_of("person"))


def drawn(**shapes):
    """At half the source's size."""
    image = Image.new("RGB", (200, 100))
    found = {"label": "person", "score": None, "box": [40, 60, 320, 130], **shapes}
    annotate(image, [found], [], (400, 200))
    return np.asarray(image).transpose(1, 0, 2)


def test_a_mask_tints_its_own_pixels_only():
    # pycocotools' text for the right half of an image of 4 x 2.
    pixels = drawn(mask={"size": [2, 4], "counts": "44"})

    assert np.abs(pixels[140, 60] - COLOR / 2).max() < 2
    assert not pixels[60, 60].any()


def test_a_polygon_is_drawn_in_the_place_of_its_box():
    pixels = drawn(polygon=[[200, 60], [360, 120], [200, 190], [40, 120]])

    assert (pixels[140, 43:48] == COLOR).all(axis=1).any()
    assert not pixels[179, 90].any()


def test_only_key_points_that_are_seen_are_drawn_and_joined():
    points = [[300, 150, 0.1]] * 17
    points[5], points[6] = [100, 120, 0.9], [200, 120, 0.9]  # The shoulders.

    pixels = drawn(keypoints=points)

    assert pixels[50, 60].tolist() == [255, 255, 255]
    assert (pixels[75, 60] == COLOR).all()
    assert not pixels[110:170, 50:90].any()
