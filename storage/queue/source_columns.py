"""What listing stores beside a source: its columns, or those of each frame that is named."""

from collections.abc import Callable, Mapping
from typing import Any

Columns = dict[str, Any]

WHOLE_FILE = -1  # The frame of the row that reports a file's failure.

# A manifest cannot have these headings, as U+FFFE is no character and is replaced there.
_FRAMES = "\ufffeframes"
_UNLISTED = "\ufffeunlisted"


def for_frames(by_frame: Mapping[int, Columns]) -> Columns:
    """For a source of which only these frames run."""
    return {_FRAMES: {str(frame): columns for frame, columns in by_frame.items()}}


def for_unlisted() -> Columns:
    """For a source that stands for a folder or an archive which could not be listed."""
    return {_UNLISTED: True}


def is_unlisted(stored: Columns | None) -> bool:
    return _UNLISTED in (stored or ())


def named_frames(stored: Columns | None) -> frozenset[int] | None:
    """The only frames to run. None leaves the choice to the job's options."""
    if not stored or _FRAMES not in stored:
        return None
    return frozenset(map(int, stored[_FRAMES])) - {WHOLE_FILE}


def of_frame(stored: Columns | None, frame: int) -> Columns | None:
    """The columns of a result row."""
    if stored and _FRAMES in stored:
        by_frame: dict[str, Columns] = stored[_FRAMES]
        # A file that is named once has that row's columns, even where it fails or is one image.
        return next(iter(by_frame.values())) if len(by_frame) == 1 else by_frame.get(str(frame))
    if stored and _UNLISTED in stored:
        return {name: value for name, value in stored.items() if name != _UNLISTED} or None
    return stored


def rewritten(stored: Columns | None, change: Callable[[Columns], Columns]) -> Columns | None:
    """With `change` applied to the columns of the source, or to those of each frame."""
    if stored and _FRAMES in stored:
        return for_frames({int(n): change(dict(each)) for n, each in stored[_FRAMES].items()})
    own = of_frame(stored, WHOLE_FILE)
    return ((change(own) if own else {}) | (for_unlisted() if is_unlisted(stored) else {})) or None


def split(stored: Columns | None) -> tuple[bool, Columns | None, Columns | None]:
    """Whether the source is unlisted, the columns of all its rows, and those of each frame."""
    frames = (stored or {}).get(_FRAMES)
    for_all = None if frames and len(frames) > 1 else of_frame(stored, WHOLE_FILE)
    return is_unlisted(stored), for_all, frames


def joined(unlisted: bool, for_all: Columns | None, frames: Columns | None) -> Columns | None:
    """Undoes `split`."""
    if frames is not None:
        return {_FRAMES: frames}
    return (for_all or {}) | for_unlisted() if unlisted else for_all
