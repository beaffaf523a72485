"""Some of a job's rows, as a job file names them: to run on, or to export."""

import os
import re
from datetime import date
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from skerry._internal.validation import Strict, quote
from skerry.access.urls import BUCKETS, USUAL_NAMES, is_remote, scheme_of
from skerry.errors import JobError, UsageError
from skerry.schema.date_templates import check_template, expand, is_dated
from skerry.schema.export_formats import FORMATS, partition_format
from skerry.schema.records import Job, ResultFilter

_OTHER_FIELD = re.compile(r"\{(?!date[:}]|job\})[^{}/]*\}")


class _Rows(Strict):
    label: list[str] | str = Field([], description="Only items with this label, or any of these.")
    min_score: float | None = Field(None, description="Only items that score this or more.")
    where: dict[str, list[str] | str] = Field(
        {}, description="Only items whose columns have these values."
    )
    status: Literal["ok", "failed"] | None = Field(None, description="Only items that ended so.")

    @model_validator(mode="before")
    @classmethod
    def _as_a_filter_takes_them(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        try:
            only = ResultFilter.parse(label=data.get("label"), where=data.get("where"))
        except UsageError as error:
            raise ValueError(str(error)) from None
        return data | {"label": only.label, "where": only.wanted_columns}

    def filter(self) -> ResultFilter:
        return ResultFilter.parse(**{key: getattr(self, key) for key in _Rows.model_fields})


class JobInput(_Rows):
    """The items of an earlier job, each with its columns. Of a video, only those frames run."""

    job: str = Field(min_length=1, max_length=100, description="The id of a job that has ended.")

    def filter(self) -> ResultFilter:
        return super().filter().model_copy(update={"status": self.status or "ok"})


class ExportSpec(_Rows):
    """Where a job's rows go when it ends. The job succeeds only once they are there."""

    to: str = Field(
        min_length=1,
        max_length=2000,
        description="A folder or a file, here or in a bucket. It may have {date} and {job}.",
    )
    format: Literal[*FORMATS] | None = Field(  # type: ignore[valid-type]
        None, description="By default what the file's name tells, and for a folder jsonl."
    )

    @model_validator(mode="before")
    @classmethod
    def _place_alone(cls, data: Any) -> Any:
        return {"to": data} if isinstance(data, str | os.PathLike) else data

    @field_validator("format", mode="before")
    @classmethod
    def _in_any_case(cls, name: Any) -> Any:
        return name.lower() if isinstance(name, str) else name

    @field_validator("to", mode="before")
    @classmethod
    def _as_text(cls, to: Any) -> Any:
        return os.fspath(to) if isinstance(to, os.PathLike) else to

    @field_validator("to")
    @classmethod
    def _in_one_spelling(cls, to: str) -> str:
        if not to.isprintable():
            raise ValueError("must hold only printable characters")
        if unknown := _OTHER_FIELD.search(check_template(to)):
            raise ValueError(
                f"{quote(unknown[0])} is no field of a destination, which takes {{date}} and "
                "{job}. The fields of inputs are columns of the export"
            )
        if not is_remote(to):
            return to.removeprefix("file://")
        if (scheme := scheme_of(to)) not in BUCKETS:
            raise ValueError("must be a path, or start with s3:// or gs://")
        return f"{USUAL_NAMES[scheme]}://{to.partition('://')[2].rstrip('/')}"

    @model_validator(mode="after")
    def _name_suits_the_format(self) -> Self:
        try:
            partition_format(self.to, self.format)
        except UsageError as error:
            raise ValueError(str(error)) from None
        return self

    def filled(self, job_id: str, day: date | None) -> Self:
        """With no template left."""
        if day is None and is_dated([self.to]):
            raise JobError(
                "export.to: it has a {date}, and the job has no day. Run it by a schedule, "
                "or give it a `day`"
            )
        to = expand([self.to], day, day)[0] if day else self.to
        return self.model_copy(update={"to": to.replace("{job}", job_id)})


def origin_of(job: Job) -> dict[str, str | None]:
    """What an export adds to each row, so that the rows of many jobs can be read together."""
    return {"job": job.id, "day": job.day.isoformat() if job.day else None, "model": job.model}
