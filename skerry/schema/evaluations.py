"""What an evaluation is asked, and what it reports."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator

from skerry._internal.validation import quote, suggest, validated
from skerry.errors import UsageError

FOLDERS = "folders"
Kind = Literal["boxes", "masks", "classes", "tracks"]
MAIN_FIGURE: dict[Kind, str] = {
    "boxes": "ap",
    "masks": "ap",
    "classes": "accuracy",
    "tracks": "hota",
}

_Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class Scoring(BaseModel):
    """What to score against."""

    truth: _Text = Field(
        description="A COCO file, a YOLO data.yaml, a MOT gt.txt, or a folder or .zip with one. "
        "Or one of the job's columns, or `folders`."
    )
    label: list[_Text] = Field([], max_length=2000, description="Score only these classes.")
    rename: list[_Text] = Field(
        [],
        max_length=2000,
        description="LABEL=CLASS: what the truth calls one of the job's labels.",
    )

    @classmethod
    def parse(cls, truth: Any, label: Any = None, rename: Any = None) -> Self:
        if isinstance(rename, Mapping):
            rename = [f"{ours}={theirs}" for ours, theirs in rename.items()]
        if isinstance(label, str | int):
            label = [label]
        given = {
            "truth": os.fspath(truth) if isinstance(truth, os.PathLike) else truth,
            "label": label and list(map(str, label)),
            "rename": [rename] if isinstance(rename, str) else rename,
        }
        return validated(cls, given)

    @classmethod
    def for_export(cls, truth: Any, rename: Any, format: str, out: Path | None) -> Self | None:
        """None for an export with ids of its own. `out` is the file to write, if that is here."""
        if truth is None:
            if rename:
                raise UsageError("rename: it names the classes of a truth, so give one")
            return None
        scoring = cls.parse(truth, None, rename)
        if format != "coco" or not scoring.is_coco:
            raise UsageError("truth: only the format coco takes ids, and only from a COCO .json")
        with suppress(OSError):
            if out and out.samefile(Path(scoring.truth).expanduser()):
                raise UsageError(f"cannot write {out}: it is the truth. Choose another name")
        return scoring

    @property
    def is_coco(self) -> bool:
        return self.truth.lower().partition("?")[0].endswith(".json")

    @property
    def is_here(self) -> bool:
        """Whether it names a file or a folder of this machine."""
        return os.path.lexists(os.path.expanduser(self.truth))  # noqa: PTH111

    @field_validator("rename")
    @classmethod
    def _are_pairs(cls, pairs: list[str]) -> list[str]:
        for pair in pairs:
            if not all(part.strip() for part in pair.rpartition("=")):
                raise ValueError(f"write LABEL=CLASS, as in tv=monitor; got {quote(pair)}")
        return pairs

    @property
    def renamed(self) -> dict[str, str]:
        pairs = (pair.rpartition("=") for pair in self.rename)
        return {ours.strip(): theirs.strip() for ours, _, theirs in pairs}


class Precisions(BaseModel):
    """COCO's figures, as fractions. One is null where the truth has no such object."""

    ap: float | None = Field(None, description="Average precision, over IoU from 0.5 to 0.95.")
    ap50: float | None = None
    ap75: float | None = None
    ap_small: float | None = Field(None, description="Of objects under 32 x 32 pixels.")
    ap_medium: float | None = None
    ap_large: float | None = Field(None, description="Of objects over 96 x 96 pixels.")
    ar: float | None = Field(None, description="Average recall.")


class Figures(Precisions):
    """Those that do not apply are null."""

    masks: Precisions | None = Field(None, description="If the job and the truth have masks.")
    accuracy: float | None = None
    threshold: float | None = Field(None, description="The least score to keep for the best F1.")
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    hota: float | None = None
    idf1: float | None = None
    mota: float | None = None
    id_switches: int | None = None

    def figures(self) -> dict[str, float]:
        """List the figures that apply, and of which more is better.

        Returns:
            Each by its name. Those of masks are `mask_ap` and so on.
        """
        names = [n for n in Figures.model_fields if n not in ("masks", "threshold", "id_switches")]
        found = {name: getattr(self, name) for name in names}
        found |= {f"mask_{name}": value for name, value in self.masks or ()}
        return {name: value for name, value in found.items() if value is not None}


class ClassFigures(Figures):
    """One class. Its counts, precision and recall are at the whole evaluation's threshold."""

    label: str
    count: int = Field(description="How many the truth has.")
    misses: int
    false_alarms: int


class Confusion(BaseModel):
    """A cell of the confusion matrix. Empty cells are left out."""

    truth: str | None = Field(description="Null where nothing was there.")
    found: str | None = Field(description="Null where nothing was found.")
    count: int


class Mark(BaseModel):
    """An object or an image's class. The box is in the pixels of the job's item."""

    label: str
    box: list[float] | None
    score: float | None
    confused_with: str | None = Field(description="The other side's class in the same place.")


class ScoredItem(BaseModel):
    """What was right and wrong on one item."""

    source: str
    frame: int
    width: int | None
    height: int | None
    error: str | None = Field(description="Why the item failed, if it did.")
    hits: list[Mark]
    misses: list[Mark]
    false_alarms: list[Mark]


class ScoredPage(BaseModel):
    items: list[ScoredItem] = Field(description="The worst first.")
    total: int


class Names(BaseModel):
    count: int = 0
    names: list[str] = Field([], description="The first 100.")

    @classmethod
    def of(cls, names: list[str]) -> Self:
        return cls(count=len(names), names=names[:100])


class Unmatched(BaseModel):
    """What only one side has."""

    items: Names = Field(description="The job's, which the truth lacks. They are left out.")
    truth_items: Names = Field(description="The truth's, which the job lacks. They are left out.")
    labels: Names = Field(description="The job's, which are no class of the truth.")
    truth_classes: Names = Field(description="Those that the job never found. They are misses.")


class Evaluation(Figures):
    """How well a job did against the truth. Figures are fractions, and null where none applies."""

    job: str = Field(description="The job's id, or the file of predictions.")
    truth: str
    kind: Kind = Field(description="With `masks` there were no boxes, and `ap` is that of masks.")
    items: int = Field(description="How many were scored.")
    failed: int = Field(description="Of those, the ones that failed, and so count as misses.")
    cut_at: float | None = Field(description="The job's threshold, if it cut the curve short.")
    classes: dict[str, float] = Field(description="Each class's AP or, in classifying, its F1.")
    by_class: list[ClassFigures]
    confusion: list[Confusion]
    unmatched: Unmatched
    notes: list[str] = Field(description="What to know before trusting the figures.")
    worst: list[ScoredItem] = Field(description="The items with the most errors.")

    def below(self, least: Mapping[str, float]) -> dict[str, float]:
        """Check figures against their minimums, as `--min` does.

        Args:
            least: By a figure's name, such as "ap", "mask_ap50" or, for a class, "recall:person".

        Returns:
            The figures that are lower, with their values.

        Raises:
            UsageError: The evaluation has no such figure.
        """
        classes: dict[str, Figures] = {each.label: each for each in self.by_class}
        low = {}
        for name, minimum in least.items():
            figure, _, label = name.partition(":")
            if label and label not in classes:
                raise UsageError(f"there is no class {quote(label)}{suggest(label, classes)}")
            have = (classes[label] if label else self).figures()
            if (figure := figure.lower()) not in have:
                raise UsageError(f"there is no figure {quote(name)}; choose from {', '.join(have)}")
            if not round(have[figure], 12) >= minimum:  # A mean of ones may fall a hair short.
                low[name] = have[figure]
        return low


class ChangedItem(BaseModel):
    """An item on which one job makes fewer errors."""

    change: int = Field(description="B's errors less A's.")
    a: ScoredItem
    b: ScoredItem


class Comparison(BaseModel):
    """Two jobs against one truth, on the items that both have."""

    better: Literal["a", "b"] | None = Field(description="Null if they are level.")
    figure: str = Field(description="The one that decides: ap, accuracy or hota.")
    changes: dict[str, float] = Field(description="Each figure of B less that of A.")
    classes: dict[str, float] = Field(description="The same by class, the largest change first.")
    improved: int = Field(description="Items on which B makes fewer errors.")
    worsened: int
    items: list[ChangedItem] = Field(description="The largest change first.")
    a: Evaluation
    b: Evaluation
