"""How a ready task describes itself, to `skerry tasks` and over HTTP."""

from typing import Any

from pydantic import BaseModel, Field


class DefaultModel(BaseModel, frozen=True):
    """A model that a task takes unasked."""

    tag: str = Field(description="By which `networks` or `--net` puts another in its place.")
    model: str
    license: str
    when: str = Field("", description="In which case it is taken, if not always.")


class TaskInfo(BaseModel):
    """A ready task."""

    name: str
    summary: str
    outputs: list[str] = Field(description="Those that it always has. A model may give more.")
    options: dict[str, Any] = Field(description="Its options, as a JSON schema.")
    model: str = Field(description="The default for the job's `model`.")
    license: str = Field(description="That model's.")
    networks: list[DefaultModel] = Field(description="Every model that it may take unasked.")
    examples: list[str] = Field(description="Command lines.")
