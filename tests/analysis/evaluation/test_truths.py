import json
import shutil

import pytest

from skerry.analysis.evaluation.items import NO_BOX
from skerry.errors import UsageError
from tests.support.scored import LEFT, RIGHT, coco, item, scored, write

DOG = "1 0.15 0.45 0.2 0.5\n"  # At LEFT.
NAMES = "names: [cat, dog]\n"
USUAL = {"images/val/a.jpg": "", "images/val/empty.jpg": "", "labels/val/a.txt": DOG}
LAYOUTS = {
    "ultralytics": USUAL | {"data.yaml": "path: .\nval: images/val\nnames:\n  0: cat\n  1: dog\n"},
    "another machine's": USUAL | {"data.yaml": f"path: D:\\sets\\pets\nval: images\\val\n{NAMES}"},
    "absolute": USUAL | {"data.yaml": f"val: /content/pets/images/val\n{NAMES}"},
    "a list": USUAL
    | {"data.yaml": f"val: val.txt\n{NAMES}"}
    | {"val.txt": "./images/val/a.jpg\r\ndata/images/val/empty.jpg\r\n"},
    "roboflow": {
        "data.yaml": f"train: ../train/images\nval: ../valid/images\nnc: 2\n{NAMES}",
        "train/images/other.jpg": "",
        "valid/images/a.jpg": "",
        "valid/images/empty.jpg": "",
        "valid/labels/a.txt": DOG,
    },
    "labelimg": {"a.jpg": "", "empty.jpg": "", "a.txt": DOG, "classes.txt": "cat\ndog\n"},
    "label studio": USUAL | {"classes.txt": "cat\ndog\n"},
    "labels alone": {
        "data.yaml": f"val: images\n{NAMES}",
        "labels/a.txt": DOG,
        "labels/empty.txt": "",
    },
    "an export": {
        "data.yaml": f"val: images\n{NAMES}",
        "sources.csv": "labels,source,frame\nlabels/a-1.txt,/a.jpg,0\nlabels/e.txt,/empty.jpg,0\n",
        "labels/a-1.txt": DOG,
    },
}
ITEMS = [item("/job/a.jpg", ("dog", LEFT, 0.8)), item("/job/empty.jpg", ("dog", RIGHT, 0.9))]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_yolo_labels_are_found_and_an_image_with_none_shows_nothing(tmp_path, layout, zipped):
    truth = write(tmp_path / "pets", LAYOUTS[layout])
    if zipped:
        truth = shutil.make_archive(tmp_path / "pets", "zip", tmp_path, "pets")

    found = scored(ITEMS, truth)

    assert (found.items, found.ap, found.unmatched.truth_items.count) == (2, pytest.approx(0.5), 0)


def yolo(folder, line, more=""):
    files = {"data.yaml": f"val: images/val\n{NAMES}{more}", "labels/val/a.txt": line}
    return write(folder, USUAL | files) / "data.yaml"


@pytest.mark.parametrize(
    "line",
    [
        "\ufeff1.0\t0.15  0.45 0.2 0.5 \r\n\r\n",
        DOG.encode("utf-16"),
        DOG.replace(".", ","),
        "1 0.15 0.45 0.2 0.5 0.93",
        "1 0.05 0.2 0.25 0.2 0.1 0.7",
    ],
)
def test_a_yolo_line_as_tools_write_it(tmp_path, line):
    assert scored(ITEMS[:1], yolo(tmp_path, line)).ap == pytest.approx(1)


def test_an_image_with_no_label_file_is_named(tmp_path):
    assert "labels/val/empty.txt" in scored(ITEMS, yolo(tmp_path, DOG)).notes[1]


def test_key_points_are_not_taken_for_a_polygon(tmp_path):
    truth = yolo(tmp_path, f"{DOG.strip()} 0.9 0.9 2 0.1 0.1 2", "kpt_shape: [2, 3]")

    assert scored(ITEMS[:1], truth).ap == pytest.approx(1)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("2 0.1 0.1 0.1 0.1", "line 1: there is no class 2"),
        ("\n1 30 45 40 50", "line 2: YOLO's numbers are fractions"),
        ("1 nan 0.1 0.1 0.1", "line 1: YOLO's numbers are fractions"),
        ("dog 0.1 0.1 0.1 0.1", "line 1: expected a class's number"),
        ("", "the truth has no labels for any"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, problem):
    with pytest.raises(UsageError, match=problem):
        scored(ITEMS, yolo(tmp_path, line))


def test_roboflows_coco_with_a_file_for_each_split_and_a_namesake_category(tmp_path):
    for split, box in (("train", RIGHT), ("valid", LEFT)):
        path = coco(tmp_path / split / "_annotations.coco.json", {"a.jpg": [("dog", box)]})
        data = json.loads(path.read_text())
        data["categories"].append({"id": 0, "name": "dog"})
        data["annotations"][0] |= {"id": 0, "image_id": "7", "segmentation": [], "area": None}
        path.write_text(json.dumps(data), "utf-8-sig")
    items = [item("/job/valid/a.jpg", ("dog", LEFT, 0.8))]

    assert scored(items, tmp_path).ap == scored(items, path).ap == pytest.approx(1)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda data: data.pop("categories"), "categories: is missing"),
        (lambda data: data["annotations"][0].update(bbox=[1, 2]), r"annotations\.0 has a bbox"),
        (lambda data: data["images"][1].update(id=7), "two images have the id 7"),
        (lambda data: data["images"][1].update(file_name="a.jpg"), "the truth has it twice"),
        (lambda data: data["categories"][0].update(name="dog"), '"dog" is ambiguous'),
        (
            lambda data: data["annotations"][0].update(
                segmentation={"size": [100, 200], "counts": "~"}
            ),
            "neither polygons nor run lengths",
        ),
    ],
)
def test_a_bad_coco_file_is_refused(tmp_path, spoil, problem):
    path = coco(tmp_path / "t.json", {"a.jpg": [("dog", LEFT)], "b.jpg": [("cat", LEFT)]})
    spoil(data := json.loads(path.read_text()))
    path.write_text(json.dumps(data))

    with pytest.raises(UsageError, match=problem):
        scored(ITEMS, path)


@pytest.mark.parametrize(
    "text",
    [
        "1,3,10,20,40,50\r\n",
        "frame;id;x;y;w;h\n1;3;10,0;20;40;50\n",
        "1.0 3.0 1e1 20 40 50 1 -1 -1 -1",
    ],
)
def test_mot_text_as_tools_write_it(tmp_path, text):
    assert scored(ITEMS[:1], write(tmp_path, {"gt.txt": text}) / "gt.txt").f1 == 1


def test_mot_classes_take_their_names_from_labels_txt(tmp_path):
    lines = "1,1,10,20,40,50,1,2,1\n1,2,120,10,60,80,1,1,1\n"
    write(tmp_path, {"gt/gt.txt": lines, "gt/labels.txt": "cat\ndog\n"})

    assert scored(ITEMS[:1], tmp_path).classes == pytest.approx({"cat": 0, "dog": 1})


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("0,3,10,20,40,50", "line 1: MOT counts frames from 1"),
        ("1,3,10,20,40,50\n" * 2, "line 2: the id 3 is in frame 1 twice"),
        (DOG, "For YOLO labels give their data.yaml"),
    ],
)
def test_bad_mot_text_is_refused(tmp_path, text, problem):
    with pytest.raises(UsageError, match=problem):
        scored(ITEMS[:1], write(tmp_path, {"gt.txt": text}) / "gt.txt")


def test_a_folder_for_each_class_labels_files_that_lie_elsewhere(tmp_path):
    write(tmp_path, {"cat/a.jpg": "", "dog/b.jpg": "", "dog/.DS_Store": ""})
    items = [item(f"/job/{name}.jpg", ("cat", NO_BOX, 0.9)) for name in "ab"]

    found = scored(items, tmp_path, has=())

    assert (found.accuracy, found.unmatched.truth_items.count) == (0.5, 0)


def test_a_blank_cell_is_left_out_and_a_misspelt_column_is_refused():
    items = [item(f"/{n}.jpg", ("3", NO_BOX, 0.9), columns={"digit": n}) for n in (3.0, " ")]

    found = scored(items, "digit", has=())

    assert (found.accuracy, found.unmatched.items.count) == (1, 1)
    with pytest.raises(UsageError, match='did you mean "digit"'):
        scored(items, "digits", has=())
