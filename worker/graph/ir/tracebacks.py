"""Tells of an exception in users' code: its type, its text, and where in their code it arose."""

import os
import sys
import traceback
from types import FrameType, TracebackType

from skerry.errors import cause

FRAMES_SHOWN = 8  # The innermost. The text is stored in each row that fails.
_SITES = ("/site-packages/", "/dist-packages/")


def trimmed(error: BaseException) -> TracebackType | None:
    """Its traceback from where the user's code was entered, or None if it never was."""
    entry = error.__traceback__
    while entry and _is_ours_or_pythons(entry.tb_frame):
        entry = entry.tb_next
    return entry


def name_failure(error: BaseException) -> str:
    """Its type and text, on one line."""
    kind = type(error)
    name = kind.__name__
    if not name[0].isupper():  # As in `cv2.error` and `struct.error`.
        name = f"{kind.__module__}.{name}"
    # `cause` would leave out the file that an OSError names.
    return f"{name}: {cause(Exception(str(error)))}" if str(error).strip() else name


def explain_failure(error: BaseException) -> str:
    """`name_failure`, and then the user's frames as Python prints them."""
    frames = list(traceback.walk_tb(trimmed(error)))
    own = [(frame, line) for frame, line in frames if _is_users(frame, entered=frames[0][0])]
    shown = traceback.StackSummary.extract(iter(own[-FRAMES_SHOWN:]))
    for summary in shown:  # Rows leave the worker, whose folders are no business of their readers.
        summary.filename = os.path.basename(summary.filename)  # noqa: PTH119
    return f"{name_failure(error)}\n{''.join(shown.format())}".rstrip()


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _is_ours_or_pythons(frame: FrameType) -> bool:
    return _package(frame) == "skerry" or _package(frame) in sys.stdlib_module_names


def _is_users(frame: FrameType, entered: FrameType) -> bool:
    """An installed plugin lies among the libraries, and is known by being the one called."""
    installed = any(site in frame.f_code.co_filename for site in _SITES)
    return not _is_ours_or_pythons(frame) and (
        not installed or _package(frame) == _package(entered)
    )
