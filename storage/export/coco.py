"""A COCO dataset of boxes, whose annotations also have scores."""

import hashlib
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count

from pydantic_core import to_json

from skerry.storage.export.boxes import classes_of, pictures
from skerry.storage.export.selection import Row, Selection


def pieces(selection: Selection) -> Iterator[bytes]:
    info = {"description": selection.job.name, "job": selection.job.id}
    yield b'{"info":%b,"licenses":[],\n"images":[' % to_json(info)
    classes, ids = classes_of(selection, first=1), count(1)
    with tempfile.TemporaryFile() as annotations:
        for position, (row, detections) in enumerate(pictures(selection)):
            image = {"id": _image_id(row), "file_name": row["source"], "frame": row["frame"]}
            image |= {"width": row["width"], "height": row["height"]}
            yield (b",\n" if position else b"\n") + to_json(image)
            for one in detections:
                annotation = {
                    "id": (number := next(ids)),
                    "image_id": image["id"],
                    "category_id": classes.number(one["label"]),
                    "bbox": one["box"],
                    "area": one["box"][2] * one["box"][3],
                    "iscrowd": 0,
                    "score": 1.0 if one["score"] is None else one["score"],
                }
                annotations.write((b",\n" if number > 1 else b"\n") + to_json(annotation))
        yield b'],\n"annotations":['
        annotations.seek(0)
        yield from iter(partial(annotations.read, 1 << 20), b"")
    categories = [{"id": number, "name": name} for name, number in classes.numbers.items()]
    yield b'],\n"categories":%b}\n' % to_json(categories)


def _image_id(row: Row) -> int:
    """The same in every export, so that one job can be scored against another.

    It has the 53 bits that any reader of JSON keeps.
    """
    digest = hashlib.sha256(f"{row['frame']} {row['source']}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 11
