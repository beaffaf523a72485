"""How media is to be read. Job files and `read_media` share these options."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from skerry._internal.validation import Strict, quote

NO_FRAME_CHOSEN = "the job's `video` options choose none of its frames"
_CLOCK = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)")


def _clock_as_seconds(value: Any) -> Any:
    if not isinstance(value, str) or ":" not in value:
        return value
    if not (clock := _CLOCK.fullmatch(value.strip())):
        raise ValueError(f"must be seconds, MM:SS or HH:MM:SS, got {quote(value)}")
    hours, minutes, seconds = (Decimal(part.replace(",", ".")) for part in clock.groups("0"))
    return float(hours * 3600 + minutes * 60 + seconds)  # Rounded once, as the plain number is.


_Plain = Annotated[float, Field(ge=0)]
_Clock = Annotated[str, Field(pattern=f"^{_CLOCK.pattern}$".replace(r"(?=[0-5]?\d:)", ""))]
Seconds = Annotated[
    _Plain, BeforeValidator(_clock_as_seconds, json_schema_input_type=_Plain | _Clock)
]


class ImageOptions(Strict):
    depth: Literal[8, 16] = Field(8, description="16 keeps 16-bit files so, and widens the others.")
    alpha: bool = Field(False, description="BGRA, opaque where the file has no alpha.")
    gray: bool = Field(False, description="One channel.")
    background: Literal["white", "none"] = Field(
        "white", description="What shows through transparency. `none` drops the alpha."
    )
    color: Literal["srgb", "stored"] = Field(
        "srgb", description="`stored` applies no colour profile and no HDR curve."
    )
    pages: Literal["first", "all"] = Field("all", description="Of a TIFF, a GIF and the like.")
    exif: bool = Field(
        False, description="Add the columns `taken`, `latitude`, `longitude` and `camera_model`."
    )

    @model_validator(mode="after")
    def _one_kind_of_pixel(self) -> Self:
        if self.alpha and self.gray:
            raise ValueError("give either alpha or gray")
        return self

    @property
    def channels(self) -> int:
        return 1 if self.gray else 4 if self.alpha else 3

    @property
    def dtype(self) -> str:
        return f"uint{self.depth}"


class VideoOptions(Strict):
    """Frame numbers and sampling count from the start of the whole video, whatever `start` is."""

    every: Annotated[int, Field(ge=1, lt=2**31)] | None = Field(
        None, description="The frames whose index this divides."
    )
    fps: Annotated[float, Field(gt=0, le=1e6)] | None = Field(
        None, description="The first frame in each 1/fps of a second."
    )
    keyframes: bool = Field(False, description="Only the keyframes.")
    start: Seconds | None = Field(None, description="No frame before this time.")
    end: Seconds | None = Field(None, description="No frame at or after this time.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.every is not None) + (self.fps is not None) + self.keyframes > 1:
            raise ValueError("give only one of every, fps and keyframes")
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError("end must come after start")
        return self


class MediaOptions(Strict):
    images: ImageOptions = Field(ImageOptions(), description="The pixels, of video frames too.")
    video: VideoOptions = Field(VideoOptions(), description="Which frames to take.")
    max_megapixels: float = Field(250, gt=0, description="A larger image fails, undecoded.")
