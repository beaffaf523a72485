"""YOLO's text, in Ultralytics' and Roboflow's layouts, or with a classes.txt."""

import csv
import io
import math
import posixpath
from collections.abc import Iterator
from functools import partial
from posixpath import dirname, join, normpath
from typing import Any

import yaml

from skerry._internal.validation import quote
from skerry.analysis.evaluation.files import Files
from skerry.analysis.evaluation.items import Size, Thing
from skerry.analysis.evaluation.matching.images import ImageTruth, TrueImage
from skerry.analysis.evaluation.metrics import shapes
from skerry.errors import UsageError, cause

CLASS_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")
_SPLITS = ("val", "valid", "validation", "test", "train")
_NO_IMAGES = (".txt", ".cache", ".json", ".xml", ".yaml", ".yml", ".csv", ".db", ".ini", ".names")
_INDEX = "sources.csv"  # Of Skerry's own export, whose files have names of their own.


def of_yaml(files: Files, path: str) -> ImageTruth:
    try:
        text = files.text(path).expandtabs(2).replace("\xa0", " ")
        data = yaml.load(text, yaml.BaseLoader)  # All as text, since a class may be called `no`.
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {cause(error)}") from None
    if not isinstance(data, dict):
        raise UsageError(f"{path} is not a YOLO data.yaml, which has the keys names and val")
    data = {key.lower(): value for key, value in data.items()}
    reader = _Reader(files, _names(data, path), poses=bool(data.get("kpt_shape")))
    folder = dirname(path)
    if files.is_file(index := join(folder, _INDEX)) and files.is_folder(join(folder, "labels")):
        return reader.truth(list(reader.indexed(index)), path)
    images: dict[str, TrueImage] = {}
    for split in _SPLITS:
        places = data.get(split) or []
        for place in places if isinstance(places, list) else [places]:
            if isinstance(place, str) and (found := _locate(files, folder, data, place)):
                for image in reader.images(found, split):
                    images.setdefault(image.name, image)
    if not (images or any(data.get(split) for split in _SPLITS)):
        return reader.truth(reader.beside(folder), path)
    return reader.truth(list(images.values()), path)


def of_class_list(files: Files, path: str) -> ImageTruth:
    names = [name or str(number) for number, name in enumerate(files.lines(path))]
    reader = _Reader(files, names, poses=False)
    folder = dirname(path)
    has_images = folder.endswith("/labels") and files.is_folder(join(dirname(folder), "images"))
    return reader.truth(reader.beside(dirname(folder) if has_images else folder), path)


def _names(data: dict[str, Any], path: str) -> list[str]:
    names, count = data.get("names"), str(data.get("nc"))
    if not names and count.isdecimal() and len(count) < 6:
        return list(map(str, range(int(count))))
    if isinstance(names, dict) and all(key.isdecimal() and len(key) < 6 for key in names):
        by_number = {int(key): name for key, name in names.items()}
        names = [by_number.get(n, "") for n in range(max(by_number, default=-1) + 1)]
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise UsageError(f"{path}: `names` must list the classes, as in names: [cat, dog]")
    return [name.strip() or str(number) for number, name in enumerate(names)]


def _locate(files: Files, folder: str, data: dict[str, Any], place: str) -> str | None:
    """`path` is often another machine's, and Roboflow writes ../valid for a folder beside it."""
    root, place = (str(part).replace("\\", "/") for part in (data.get("path") or "", place))
    roots = join(folder, root), join(dirname(folder), root), join(folder, posixpath.basename(root))
    parts = place.split("/")
    tails = (join(folder, *parts[start:]) for start in range(len(parts)))
    given = [join(each, place) for each in roots if root]
    candidates = [*given, join(folder, place.removeprefix("../")), join(folder, place)]
    for path in map(normpath, [*candidates, *(tails if place[:1] == "/" or ":" in place else ())]):
        if files.is_folder(path) or files.is_file(path) or files.is_folder(_labels_for(path)):
            return path
    return None


def _labels_for(path: str) -> str:
    """As Ultralytics has it: the last folder called images becomes labels."""
    above, found, below = f"{path}/".rpartition("/images/")
    return normpath(f"{above}/labels/{below}") if found else path


class _Reader:
    def __init__(self, files: Files, names: list[str], *, poses: bool) -> None:
        self._files, self._names, self._poses = files, names, poses
        self._numbers: dict[str, int] = {}
        self._absent: list[str] = []

    def truth(self, images: list[TrueImage], path: str) -> ImageTruth:
        if not images:
            raise UsageError(
                f"found no images or labels where {path} says. Keep it with its folders, such as "
                "images/ and labels/. To upload them, put all in one .zip"
            )
        return ImageTruth(images, self._names, {"boxes"}, numbered=True, absent=self._absent)

    def beside(self, folder: str) -> list[TrueImage]:
        has_both = self._files.is_folder(join(folder, "labels"))
        return list(self.images(join(folder, "images") if has_both else folder, ""))

    def indexed(self, index: str) -> Iterator[TrueImage]:
        try:
            for row in csv.DictReader(io.StringIO(self._files.text(index), newline="")):
                read = partial(self._things, join(dirname(index), row["labels"]))
                yield TrueImage(row["source"], read, int(row["frame"]))
        except (KeyError, ValueError, TypeError, csv.Error):
            raise UsageError(f"{index} needs the columns labels, source and frame") from None

    def images(self, place: str, split: str) -> Iterator[TrueImage]:
        """Those of a folder or of a list. Where only the labels are there, each stands for one."""
        files, labels = self._files, _labels_for(place)
        if files.is_file(place):
            lines = (line.replace("\\", "/") for line in files.lines(place) if line)
            paths = [self._listed(dirname(place), line) for line in lines]
        else:
            paths = list(files.walk(place)) if files.is_folder(place) else []
            paths = [path for path in paths if not path.lower().endswith(_NO_IMAGES)]
        stems = set()
        for path in paths:
            stem = posixpath.splitext(path)[0]
            stems.add(own := f"{join(_labels_for(dirname(stem)), posixpath.basename(stem))}.txt")
            yield TrueImage(path, partial(self._things, own, f"{stem}.txt"), split=split)
        for path in files.walk(labels) if files.is_folder(labels) else ():
            if path.endswith(".txt") and path not in stems and not path.endswith(CLASS_LISTS):
                name = place + path.removeprefix(labels)
                yield TrueImage(name, partial(self._things, path), split=split)

    def _listed(self, folder: str, line: str) -> str:
        """A list's paths may start anywhere above its own folder."""
        parts = line.split("/")
        tails = [normpath(join(folder, *parts[start:])) for start in range(len(parts) - 1)]
        paths = [normpath(join(folder, line)), *tails]
        return next((p for p in paths if self._files.is_folder(_labels_for(dirname(p)))), paths[0])

    def _things(self, *given: Any) -> list[Thing]:
        """From the first of the files that is there. An image without one shows nothing."""
        *paths, size = given
        for path in dict.fromkeys(paths):
            if (text := self._files.text_if_any(path)) is not None:
                lines = enumerate(text.splitlines(), 1)
                return [
                    self._thing(words, size, f"{path}, line {number}")
                    for number, line in lines
                    if (words := line.partition("#")[0].split())
                ]
        self._absent.append(paths[0])
        return []

    def _thing(self, words: list[str], size: Size, place: str) -> Thing:
        try:  # Tools write a decimal comma where their user's language has one.
            number, *values = (float(word.replace(",", ".")) for word in words)
        except ValueError:
            number, values = 0, []
        is_box = len(values) in (4, 5) or (self._poses and len(values) > 4)  # A fifth is a score.
        if not (is_box or (len(values) >= 6 and len(values) % 2 == 0)):
            raise UsageError(
                f"{place}: expected a class's number, then x, y, width and height or a polygon's "
                f"points, with spaces between them; got {quote(' '.join(words))}"
            )
        if not (math.isfinite(number) and number.is_integer() and 0 <= number < len(self._names)):
            last = len(self._names) - 1
            raise UsageError(f"{place}: there is no class {words[0]}; names has 0 to {last}")
        label = self._names[int(number)]
        if (first := self._numbers.setdefault(label, int(number))) != number:
            raise UsageError(
                f"{place}: the class {quote(label)} is ambiguous, as {first} and {int(number)} "
                "both have that name. Rename one"
            )
        values = values[:4] if is_box else values
        if not all(-0.5 <= value <= 1.5 for value in values):
            raise UsageError(f"{place}: YOLO's numbers are fractions of the image, from 0 to 1")
        pixels = [value * size[axis % 2] for axis, value in enumerate(values)]
        if not is_box:
            return Thing(label, shapes.box_of([pixels]), shape=[pixels])
        x, y, width, height = pixels[0], pixels[1], abs(pixels[2]), abs(pixels[3])
        return Thing(label, (x - width / 2, y - height / 2, width, height))
