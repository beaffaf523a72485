"""What a schedule's run must be like to count as a success."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from skerry._internal.validation import Strict

_Value = Annotated[str, Field(min_length=1, max_length=255, coerce_numbers_to_str=True)]


class Expectations(Strict):
    """A run that falls short of these ends as `warning`. Its answer is still delivered."""

    each: str | None = Field(
        None, min_length=1, max_length=200, description="A field or column, such as camera."
    )
    values: tuple[_Value, ...] = Field(
        (),
        max_length=10_000,
        fail_fast=True,
        description="Those of `each` to expect. By default its folders, and all seen in 30 days.",
    )
    min_files: int = Field(1, ge=0, description="For each value of `each`, or else in all.")
    max_failure_rate: float = Field(
        0.5, ge=0, le=1, description="The share of items that may fail."
    )
    max_change: float | None = Field(
        None,
        gt=0,
        description="How far the files and the detections may be from the median of the 7 days "
        "before, as a share of it.",
    )

    @model_validator(mode="after")
    def _values_have_a_field(self) -> Self:
        if self.values and self.each is None:
            raise ValueError("`values` go with `each`")
        return self
