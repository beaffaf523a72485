"""A COCO dataset of boxes and their shapes, whose annotations also have scores."""

import hashlib
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

from pydantic_core import to_json

from skerry.schema import masks, poses
from skerry.schema.selections import origin_of
from skerry.storage.export.classes import Classes, images
from skerry.storage.export.selection import Row, Selection

# Models number the 80 classes of the COCO dataset from 0. Its own files have these ids, with gaps.
_COCO_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
    "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,"
    "bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,"
    "oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_COCO_CATEGORIES = dict(zip(_COCO_IDS, _COCO_NAMES.split(","), strict=True))


def pieces(selection: Selection) -> Iterator[bytes]:
    classes, ids = Classes(selection, first=1), count(1)
    is_coco = classes.names == dict(enumerate(_COCO_CATEGORIES.values()))
    category_ids = dict(enumerate(_COCO_CATEGORIES)) if is_coco else {}
    points: dict[int, int] = {}  # How many key points each class has.
    info = {"description": selection.job.name, **origin_of(selection.job)}
    yield b'{"info":%b,"licenses":[],\n"images":[' % to_json(info)
    with tempfile.TemporaryFile() as annotations:
        for position, (row, detections) in enumerate(images(selection, classes)):
            image = {"id": _image_id(row), "file_name": row["source"], "frame": row["frame"]}
            image |= {"width": row["width"], "height": row["height"]}
            image |= {key: row[key] for key in ("columns", "day") if row.get(key)}
            yield (b",\n" if position else b"\n") + to_json(image)
            for one in detections:
                annotation = {
                    "id": (number := next(ids)),
                    "image_id": image["id"],
                    "category_id": category_ids.get(one["class"], one["class"]),
                    "bbox": one["box"],
                    "area": one["box"][2] * one["box"][3],
                    "iscrowd": 0,
                    "score": 1.0 if one["score"] is None else one["score"],
                    **_shapes(one),
                }
                if one.get("keypoints"):
                    points[one["class"]] = len(one["keypoints"])
                annotations.write((b",\n" if number > 1 else b"\n") + to_json(annotation))
        yield b'],\n"annotations":['
        annotations.seek(0)
        yield from iter(partial(annotations.read, 1 << 20), b"")
    categories = [
        {"id": category_ids.get(n, n), "name": name, **_skeleton(name, points.get(n, 0))}
        for n, name in classes.names.items()
    ]
    yield b'],\n"categories":%b}\n' % to_json(categories)


def _shapes(one: dict[str, Any]) -> dict[str, Any]:
    """`area` becomes that of the shape. A hidden key point keeps its place, which scoring reads."""
    shapes: dict[str, Any] = {}
    if mask := one.get("mask"):
        shapes = {"segmentation": mask, "area": masks.area(mask)}
    elif corners := one.get("polygon"):
        edges = zip(corners, [*corners[1:], corners[0]], strict=True)
        area = abs(sum(x * next_y - next_x * y for (x, y), (next_x, next_y) in edges)) / 2
        shapes = {"segmentation": [[n for corner in corners for n in corner]], "area": area}
    if points := one.get("keypoints"):
        flat = [n for x, y, score in points for n in (x, y, 2 * (score >= poses.SEEN))]
        shapes |= {"keypoints": flat, "num_keypoints": flat[2::3].count(2)}
    return shapes


def _skeleton(label: str, points: int) -> dict[str, Any]:
    if poses.is_person(label, points):
        return {"keypoints": poses.NAMES, "skeleton": [[a + 1, b + 1] for a, b in poses.LIMBS]}
    return {"keypoints": list(map(str, range(points))), "skeleton": []} if points else {}


def _image_id(row: Row) -> int:
    """The same in every export, so that one job can be scored against another.

    It has the 53 bits that any reader of JSON keeps.
    """
    digest = hashlib.sha256(f"{row['frame']} {row['source']}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 11
