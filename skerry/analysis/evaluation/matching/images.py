"""Pairs a truth that names image files, as COCO and YOLO do, with a job's items."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from skerry.analysis.evaluation.files import Opener
from skerry.analysis.evaluation.items import (
    Case,
    Findings,
    Item,
    Pairing,
    Size,
    Thing,
    with_frame,
)
from skerry.analysis.evaluation.matching import paths
from skerry.analysis.evaluation.matching.classes import listed
from skerry.analysis.evaluation.matching.pixels import Placement, quarter_turn, same_shape
from skerry.errors import UsageError

NOT_REACHED = "the job ended before it got there"


@dataclass(slots=True)
class TrueImage:
    name: str
    things: Callable[[Size], list[Thing]]  # Given the image's size. It may have to read a file.
    frame: int = 0
    size: Size | None = None
    split: str = ""


@dataclass
class ImageTruth:
    images: list[TrueImage]
    classes: list[str]
    has: set[str]
    folder: str = ""  # Where its file is.
    numbered: bool = False
    notes: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # The label files that reading did not find.

    def pair(self, findings: Findings, opener: Opener) -> Pairing:
        pairing = Pairing([], self.classes, self.has, notes=[*self.notes], numbered=self.numbered)
        pairs = self.items_of(findings, pairing)
        sizes = Counter(item.size for item in findings.items if item.size).most_common(1)
        usual = sizes[0][0] if sizes else (640, 480)  # For an image that could not be read.
        for image, item in pairs:
            size = image.size or item.size or usual
            key = image.name, image.frame
            pairing.cases.append(Case(key, item, image.things(size), item.found, size))
        if self.absent:
            pairing.notes.append(
                f"Images with no label file, which are taken to show nothing: "
                f"{len(self.absent):,} (there is no {listed(self.absent, 2)})."
            )
        if self.has:
            for case, placement in placements(pairing, opener):
                case.found = list(map(placement.to_truth, case.found))
                case.shown = placement.to_item
        return pairing

    def items_of(self, findings: Findings, pairing: Pairing) -> list[tuple[TrueImage, Item]]:
        """Notes in `pairing` what is left over. A split that the job has nothing of is not."""
        if not self.images:
            raise UsageError("the truth has no images")
        items = {(item.source, item.frame): item for item in findings.items}
        names = dict.fromkeys(image.name for image in self.images)
        sources = paths.match(names, dict.fromkeys(source for source, _ in items), self.folder)
        splits = {image.split for image in self.images if image.name in sources}
        pairs, used, seen = [], set(), set()
        for image in self.images:
            source, name = sources.get(image.name, ""), with_frame(image.name, image.frame)
            if source and name in seen:
                raise UsageError(f"{name} is ambiguous: the truth has it twice. Remove one")
            seen.add(name)
            if item := items.get((source, image.frame)) or items.get((source, -1)):
                used.add((source, item.frame))
                pairs.append((image, item))
            elif image.split in splits and findings.complete:
                pairing.truth_left.append(name)
            elif image.split in splits:
                pairs.append((image, Item(image.name, image.frame, error=NOT_REACHED)))
        pairing.items_left += [item.name for key, item in items.items() if key not in used]
        if not used:
            raise UsageError(
                f"none of the truth's {len(self.images):,} images is among the {len(items):,} "
                f"items. It has {listed(names, 2)}, and they are {listed(pairing.items_left, 2)}. "
                "Files are matched by the ends of their paths"
            )
        elsewhere = [(i.name, item.name) for i, item in pairs if _folders_differ(i, item)]
        if elsewhere:
            pairing.notes.append(
                f"Matched by name alone, as their folders differ: {len(elsewhere):,}, such as the "
                f"truth's {elsewhere[0][0]} with {elsewhere[0][1]}."
            )
        return pairs


def _folders_differ(image: TrueImage, item: Item) -> bool:
    theirs, ours = (paths.parts_of(name.casefold())[-2:-1] for name in (image.name, item.source))
    return bool(theirs and ours and theirs != ours)


def placements(pairing: Pairing, opener: Opener) -> list[tuple[Case, Placement]]:
    """The cases whose truth is in other pixels than their item.

    Some tools state a turned photo's stored size, and yet draw on it upright. A box that fits only
    the upright photo gives that away, for all of them.
    """
    scaled, sideways = [], []
    for case in pairing.cases:
        ours, theirs = case.item.size, case.size
        if not (ours and theirs) or ours == theirs:
            continue
        if same_shape(ours, theirs):
            scaled.append((case, Placement(ours, theirs)))
        elif same_shape(ours[::-1], theirs):
            sideways.append((case, ours, theirs))
        else:
            raise _other_size(
                case, ours, theirs, "so it is of another image, or of a stretched copy"
            )
    turned = []
    upright = any(_fits(c, theirs[::-1]) and not _fits(c, theirs) for c, _, theirs in sideways)
    for case, ours, theirs in sideways:
        if upright:
            case.size = theirs[::-1]
            scaled += [(case, Placement(ours, case.size))] if ours != case.size else []
        elif turn := quarter_turn(case.item.source, opener):
            turned.append((case, Placement(ours, theirs, turn)))
        else:
            raise _other_size(case, ours, theirs, "and no EXIF tag that can be read here turns it")
    for cases, what in (
        (scaled, "Scaled, as the truth is of another size"),
        (turned, "Turned, as the truth was drawn without the photos' EXIF orientation"),
        (sideways * upright, "Taken as upright, as their boxes fit only with the sides swapped"),
    ):
        if cases:
            pairing.notes.append(f"{what}: {listed((each[0].item.name for each in cases), 2)}.")
    return scaled + turned


def _fits(case: Case, size: Size) -> bool:
    boxes = (thing.box for thing in case.truth)
    return all(x + w <= 1.02 * size[0] and y + h <= 1.02 * size[1] for x, y, w, h in boxes)


def _other_size(case: Case, ours: Size, theirs: Size, why: str) -> UsageError:
    return UsageError(
        f"{case.item.name} has {ours[0]} x {ours[1]} pixels, but the truth's {case.key[0]} has "
        f"{theirs[0]} x {theirs[1]}, {why}. Run the job on the images that were labelled"
    )
