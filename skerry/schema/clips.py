"""What it takes to show a stretch of a video with its results."""

from pydantic import BaseModel, Field

from skerry.schema.events import Event, Kind
from skerry.schema.places import Anchor, Point
from skerry.schema.records import Result

TRAIL_SECONDS = 2.0


class Place(BaseModel):
    """A line, which has two points, or a zone."""

    name: str
    points: list[Point] = Field(description="In the source's pixels.")
    anchor: Anchor = Field(description="The point of a box that counts.")


class TimedEvent(Event):
    """An event, with the `frame` and the `time` of its row."""

    frame: int
    time: float | None


class EventPage(BaseModel):
    events: list[TimedEvent]
    next_frame: int | None = Field(description="Where the next page starts, if there is one.")


class EventCount(BaseModel):
    name: str
    kind: Kind
    count: int


class Video(BaseModel):
    source: str
    items: int


class VideoList(BaseModel):
    videos: list[Video]
    more: bool = Field(description="Whether further ones match.")


class Clip(BaseModel):
    rows: list[Result]
    more: bool = Field(description="Whether further rows follow.")
    before: list[EventCount] = Field(description="The source's events before the first row.")
    places: list[Place]
    start: float = Field(description="The time of the source's first row.")
    end: float = Field(description="That of its last.")
