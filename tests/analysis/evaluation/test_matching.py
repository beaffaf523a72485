import numpy as np
import pytest
from PIL import Image, ImageOps

from skerry.analysis.evaluation.matching import paths
from skerry.errors import UsageError
from skerry.schema import masks
from tests.support.scored import LEFT, coco, item, scored

UPLOAD = f"upload://{'0' * 64}"


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("1.jpg", "/data/1.jpg"),
        ("./val/1.jpg", "/data/val/1.jpg"),
        ("C:\\Users\\me\\val\\1.JPG", "/data/copy/1.jpg"),
        ("1.png", "/data/1.jpg"),
        ("caf\u00e9.jpg", "/data/cafe\u0301.jpg"),
        ("a b.jpg", "https://example.com/a%20b.jpg?size=2"),
        ("val/1.jpg", f"{UPLOAD}/home/val/1.jpg"),
        ("1.jpg", "/data/val.zip!/1.jpg"),
    ],
)
def test_a_file_is_found_under_another_spelling(name, source):
    assert paths.match([name, "11.jpg"], ["/data/21.jpg", source]) == {name: source}


def test_folders_part_files_of_one_name():
    truth = ["a/1.jpg", "b/1.jpg", "a/2.jpg", "c/2.jpg", "a/3.jpg", "1.jpg"]
    sources = ["/d/b/1.jpg", "/d/a/1.jpg", "/d/b/2.jpg", "/d/e/3.jpg", "/d/1.jpg"]

    assert paths.match(truth, sources) == {
        name: f"/d/{name}" for name in ("a/1.jpg", "b/1.jpg", "1.jpg")
    }
    assert paths.match(["1.jpg"], sources, folder="/d/b") == {"1.jpg": "/d/b/1.jpg"}


@pytest.mark.parametrize(
    ("truth", "sources"),
    [
        (["1.jpg"], ["/a/1.jpg", "/b/1.jpg"]),
        (["a/1.jpg", "b/1.jpg"], ["/c/1.jpg"]),
        (["1.txt"], ["/a/1.jpg", "/a/1.png"]),
    ],
)
def test_an_ambiguous_file_is_an_error(truth, sources):
    with pytest.raises(UsageError, match=r"is ambiguous: it could be .*1\.\w+ or .*1\.\w+"):
        paths.match(truth, sources)


def test_a_truth_that_matches_no_file_or_no_class_is_an_error(tmp_path):
    truth = coco(tmp_path / "t.json", {"a.jpg": [("cat", LEFT)]})
    numbered = [item("/a.jpg", ("0", LEFT, 0.9))]

    with pytest.raises(UsageError, match=r'It has "a\.jpg", and they are "/b\.jpg"'):
        scored([item("/b.jpg")], truth)
    with pytest.raises(UsageError, match='--rename "0=cat"'):
        scored(numbered, truth)
    assert scored(numbered, truth, rename={0: "Cat"}).f1 == 1


def test_classes_match_by_name_and_the_others_are_named(tmp_path):
    objects = [("traffic_light", LEFT), ("tvmonitor", LEFT)]
    truth = coco(tmp_path / "t.json", {"a.jpg": objects}, ["tvmonitor", "traffic_light"])
    items = [item("/a.jpg", ("Traffic light", LEFT, 0.9), ("tv", LEFT, 0.9))]

    found = scored(items, truth)

    assert found.classes == pytest.approx({"traffic_light": 1, "tvmonitor": 0})
    assert (found.unmatched.labels.names, found.unmatched.truth_classes.names) == (
        ["tv"],
        ["tvmonitor"],
    )
    assert scored(items, truth, label="traffic light").ap == pytest.approx(1)


def test_a_label_that_fits_two_classes_is_an_error(tmp_path):
    truth = coco(tmp_path / "t.json", {"a.jpg": [("Cat", LEFT), ("CAT", LEFT)]}, ["Cat", "CAT"])

    with pytest.raises(UsageError, match='"cat" is ambiguous'):
        scored([item("/a.jpg", ("cat", LEFT, 0.9))], truth)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_truth_that_was_drawn_on_the_stored_pixels_follows_the_photos_turn(tmp_path, orientation):
    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    stored.paste(255, (10, 20, 50, 70))
    exif[0x0112] = orientation
    stored.save(photo := tmp_path / "a.png", exif=exif)
    with Image.open(photo) as opened:
        upright = ImageOps.exif_transpose(opened)
    x, y, right, bottom = upright.getbbox()
    box, mask = (
        (x, y, right - x, bottom - y),
        masks.encode(np.array(upright) > 0, (0, 0), (100, 200)),
    )
    shape = {"segmentation": [[10, 20, 50, 20, 50, 70, 10, 70]]}
    truth = coco(tmp_path / "t.json", {"a.png": [("cat", LEFT, shape), ("dog", LEFT, shape)]})

    found = scored(
        [item(photo, ("cat", box, 0.9, mask), size=(100, 200))], truth, ("boxes", "masks")
    )

    assert (found.by_class[0].ap, found.by_class[0].masks.ap) == pytest.approx((1, 1))
    assert found.worst[0].misses[0].box == list(box)


def test_a_truth_of_another_size_is_scaled_taken_as_upright_or_refused(tmp_path):
    low = (10, 120, 40, 50)
    truth = coco(tmp_path / "t.json", {"a.jpg": [("cat", LEFT)], "b.jpg": [("cat", low)]})

    assert scored([item("/a.jpg", ("cat", (20, 40, 80, 100), 1), size=(400, 200))], truth).f1 == 1
    assert scored([item("/b.jpg", ("cat", low, 1), size=(100, 200))], truth).f1 == 1
    for size, why in (((100, 200), "no EXIF tag"), ((200, 200), "stretched copy")):
        with pytest.raises(UsageError, match=why):
            scored([item("/a.jpg", size=size)], truth)
