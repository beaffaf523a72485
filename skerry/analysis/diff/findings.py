"""What counts as a change, and the report of those that were found."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from skerry._internal.validation import validated

Kind = Literal[
    "only_a",
    "only_b",
    "status",
    "label",
    "added",
    "removed",
    "moved",
    "score",
    "embedding",
    "artifact",
    "value",
]


class Rules(BaseModel, frozen=True, allow_inf_nan=False):
    """The defaults pass over what another runtime or precision does to the same model."""

    iou: float = Field(default=0.7, gt=0, le=1)
    tolerance: float = Field(default=0.05, ge=0)
    cosine: float = Field(default=0.99, ge=-1, le=1)
    outputs: tuple[str, ...] = ()  # Empty for all.

    def wants(self, output: str) -> bool:
        return not self.outputs or output in self.outputs

    @classmethod
    def parse(cls, **given: Any) -> Self:
        if isinstance(given.get("outputs"), str):
            given["outputs"] = [given["outputs"]]
        return validated(cls, given)


class Change(BaseModel):
    kind: Kind
    output: str | None = Field(default=None, description="Where in which output, as `pose[2][0]`.")
    a: Any = None
    b: Any = None
    similarity: float | None = Field(default=None, description="Of boxes, IoU; else the cosine.")


class Difference(BaseModel):
    """An item on which the jobs disagree."""

    source: str
    frame: int
    changes: list[Change]


class LabelChange(BaseModel):
    a: str | None
    b: str | None
    count: int


class Diff(BaseModel):
    """Where two jobs disagree: counts of all items, and the first that differ."""

    a: str
    b: str
    items: int = Field(description="In either job, less those that failed in both.")
    different: int
    agreement: float = Field(description="The share of the items on which the jobs agree.")
    failed_in_both: int
    kinds: dict[Kind, int] = Field(description="How many items have each kind of change.")
    label_changes: list[LabelChange] = Field(description="The commonest.")
    notes: list[str] = Field(description="What the figures leave out.")
    differences: list[Difference] = Field(description="The first ones, by source and frame.")
