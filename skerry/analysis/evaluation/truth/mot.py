"""MOTChallenge's text: a line for each box, with frames that count from 1."""

import math
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from posixpath import basename, dirname, join, splitext
from statistics import median_low
from typing import NamedTuple

from skerry._internal.validation import quote
from skerry.analysis.evaluation.files import Files, Opener
from skerry.analysis.evaluation.items import UNLABELLED, Case, Findings, Item, Pairing, Size, Thing
from skerry.analysis.evaluation.matching import paths
from skerry.analysis.evaluation.matching.classes import folded, listed
from skerry.analysis.evaluation.matching.images import NOT_REACHED, placements
from skerry.errors import UsageError

PLACES = ("gt/gt.txt", "gt.txt")
_CLASSES = 13  # MOT16 and later number theirs from 1, the pedestrian.
_DISTRACTORS = (2, 7, 8, 12)  # On a vehicle, static, a likeness, and a reflection.
_OTHER_VEHICLE = 6  # Such as a pram, which MOT20 adds to them.
_SEPARATOR = re.compile(r"\s*,\s*|\s+")


class Line(NamedTuple):
    frame: int  # From 0.
    thing: Thing  # Its score is the seventh number, which in a truth is 0 for "ignore".
    number: int | None  # Its class's.


def lines_in(text: str, path: str) -> Iterator[Line]:
    seen, started = set(), False
    for row, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].replace('"', "").strip(" \t\xa0,;")
        if re.search("[;\t]", line) and not re.search(r",\s", line):  # With decimal commas, maybe.
            line = line.replace(",", ".").replace(";", " ")
        if not line or (not started and "frame" in line.lower()):
            continue
        started, place = True, f"{path}, line {row}"
        try:
            numbers = [float(word) for word in _SEPARATOR.split(line)]
        except ValueError:
            numbers = []
        is_valid = 6 <= len(numbers) <= 10 and all(abs(number) < 2**53 for number in numbers)
        if not (is_valid and numbers[0].is_integer() and numbers[1].is_integer()):
            raise UsageError(
                f"{place}: expected MOT's frame, id, x, y, width and height, got {quote(line)}. "
                "For YOLO labels give their data.yaml"
            )
        frame, track, (x, y, width, height) = int(numbers[0]), int(numbers[1]), numbers[2:6]
        if frame < 1:
            raise UsageError(f"{place}: MOT counts frames from 1, got {frame}. Add 1 to each")
        kind = int(numbers[7]) if len(numbers) in (8, 9) and numbers[7] >= 0 else None
        if track >= 0 and (frame, track, kind) in seen:
            raise UsageError(f"{place}: the id {track} is in frame {frame} twice")
        seen.add((frame, track, kind))
        box = min(x, x + width), min(y, y + height), abs(width), abs(height)
        score = numbers[6] if len(numbers) > 6 else None
        yield Line(
            frame - 1, Thing(UNLABELLED, box, score, track=track if track >= 0 else None), kind
        )


@dataclass
class Sequence:
    name: str
    length: int = 0
    size: Size | None = None
    classes: list[str] = field(default_factory=list)
    frames: dict[int, list[Thing]] = field(default_factory=dict)
    ignored: dict[int, list[Thing]] = field(default_factory=dict)


def _sequence(files: Files, path: str, notes: list[str]) -> Sequence:
    folder = dirname(dirname(path)) if basename(dirname(path)) == "gt" else dirname(path)
    name = basename(folder) if basename(path) == "gt.txt" else splitext(basename(path))[0]
    lines = list(lines_in(files.text(path), path))
    if not lines:
        raise UsageError(f"{path} has no boxes")
    sequence = Sequence(name or "gt", max(line.frame for line in lines) + 1)
    if files.is_file(info := join(folder, "seqinfo.ini")):
        stated = {k: int(n) for k, n in re.findall(r"(\w+) *= *(\d{1,9})\b", files.text(info))}
        sequence.length = max(sequence.length, stated.get("seqLength", 0))
        if stated.get("imWidth") and stated.get("imHeight"):
            sequence.size = stated["imWidth"], stated["imHeight"]
    if files.is_file(names := join(dirname(path), "labels.txt")):  # As CVAT exports them.
        sequence.classes = files.lines(names)
    numbers = {line.number for line in lines}
    is_challenge = not sequence.classes and 1 in numbers and numbers <= {*range(1, _CLASSES + 1)}
    distractors = (*_DISTRACTORS, _OTHER_VEHICLE) if name.startswith("MOT20") else _DISTRACTORS
    others = 0
    for frame, thing, number in lines:
        counts, thing.score = thing.score != 0, None
        if sequence.classes:
            if not 1 <= (number or 0) <= len(sequence.classes):
                raise UsageError(f"{path}: frame {frame + 1} has a class that {names} does not")
            thing.label, thing.crowd = sequence.classes[(number or 0) - 1], not counts
        if is_challenge and number != 1:
            others += counts
            counts, thing.crowd = False, number in distractors
        (sequence.frames if counts else sequence.ignored).setdefault(frame, []).append(thing)
    if others:
        notes.append(
            f"Left out, as MOTChallenge scores only class 1: {others:,} boxes of {path}. "
            "To score them, name the classes in a labels.txt beside it."
        )
    return sequence


class MotTruth:
    def __init__(self, files: Files, places: list[str]) -> None:
        self._notes: list[str] = []
        self.sequences = [_sequence(files, path, self._notes) for path in places]

    def pair(self, findings: Findings, opener: Opener) -> Pairing:
        classes = [name for each in self.sequences for name in each.classes or [UNLABELLED]]
        things = (t for each in self.sequences for some in each.frames.values() for t in some)
        has = {"boxes", "tracks"} if all(t.track is not None for t in things) else {"boxes"}
        pairing = Pairing([], list(dict.fromkeys(classes)), has, notes=[*self._notes])
        films = _films(findings.items)
        chosen = self._choose(list(films))
        for sequence in self.sequences:
            if sequence.name in chosen:
                _pair(sequence, films.pop(chosen[sequence.name]), findings.complete, pairing)
            else:
                pairing.truth_left.append(sequence.name)
        pairing.items_left += [item.name for film in films.values() for item in film.values()]
        for case, placement in placements(pairing, opener):
            case.found, case.shown = list(map(placement.to_truth, case.found)), placement.to_item
        return pairing

    def _choose(self, films: list[str]) -> dict[str, str]:
        """The film of each sequence, which has its name or lies in a folder that has."""
        if len(films) == len(self.sequences) == 1:
            return {self.sequences[0].name: films[0]}
        named: dict[str, list[str]] = {}
        for film in films:
            *folders, last = paths.parts_of(film) or ("",)
            for name in {*folders[-2:], last, splitext(last)[0]}:
                named.setdefault(folded(name), []).append(film)
        chosen: dict[str, str] = {}
        for sequence in self.sequences:
            if len(fitting := named.get(folded(sequence.name), [])) > 1:
                raise UsageError(
                    f"the truth's sequence {quote(sequence.name)} is ambiguous: it could be "
                    f"{listed(fitting)}. Name the truth after its video, or run the job on one"
                )
            chosen |= dict.fromkeys([sequence.name], fitting[0]) if fitting else {}
        if not chosen:
            raise UsageError(
                f"it is ambiguous which of {listed(films)} the truth's "
                f"{listed(each.name for each in self.sequences)} is. Keep each truth as "
                "NAME/gt/gt.txt or NAME.txt, with its video's name, or run the job on one video"
            )
        return chosen


def _films(items: list[Item]) -> dict[str, dict[int, Item]]:
    """Each video's items by frame. A folder of numbered images is one too."""
    films: dict[str, dict[int, Item]] = {}
    for item in items:
        films.setdefault(item.source, {})[item.frame] = item
    folders: dict[str, dict[int, str]] = {}
    for source, frames in films.items():
        digits = re.search(r"(?<!\d)\d{1,9}$", splitext(basename(source))[0])
        is_image = (mimetypes.guess_type(basename(source))[0] or "image/").startswith("image/")
        if digits and is_image and max(frames) <= 0:
            folders.setdefault(dirname(source), {}).setdefault(int(digits[0]), source)
    for folder, sources in folders.items():
        first = min(*sources, 1)  # CVAT and FFmpeg may count from 0.
        films[folder] = {n - first: films.pop(s).popitem()[1] for n, s in sorted(sources.items())}
    return films


def _pair(sequence: Sequence, film: dict[int, Item], complete: bool, pairing: Pairing) -> None:
    """Frames that sampling passed over are left out. Those after a failure are misses."""
    broken = film.pop(-1, None)
    frames = sorted(film)
    step = median_low([after - before for before, after in pairwise(frames)] or [1])
    if broken or not complete:
        some = broken or film[frames[0]]
        last = frames[-1] if frames else -1
        for frame in sequence.frames:
            if frame > last and (frame - last) % step == 0:
                film[frame] = Item(some.source, frame, error=some.error or NOT_REACHED)
    for frame, item in sorted(film.items()):
        if frame >= sequence.length:
            pairing.items_left.append(item.name)
            continue
        truth, ignored = sequence.frames.get(frame, []), sequence.ignored.get(frame, ())
        size = sequence.size or item.size
        pairing.cases.append(Case((sequence.name, frame), item, truth, item.found, size))
        pairing.cases[-1].ignored = ignored
    if not min(film, default=math.inf) < sequence.length:
        raise UsageError(f"the job has none of the {sequence.length:,} frames of {sequence.name}")
    passed = sorted(sequence.frames.keys() - film.keys())
    pairing.truth_left += [f"{sequence.name}, frame {frame}" for frame in passed]
    if step > 1 and passed:
        pairing.notes.append(
            f"The job sampled {sequence.name}, so only its {len(film):,} frames are scored."
        )
