"""Globs, and a job's `include` and `exclude`. In both, an extension matches in any letter case."""

import math
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import product

from pathspec import GitIgnoreSpec

from skerry.access.policy import exists
from skerry.access.urls import is_web, redacted
from skerry.errors import JobError
from skerry.schema.path_fields import FIELD, as_glob
from skerry.schema.uploads import is_upload
from skerry.worker.media.listing.found import why_hidden

LONGEST_RANGE = 1_000_000

_RANGE = re.compile(r"\{([0-9]{1,18})\.\.([0-9]{1,18})\}")


def is_glob(location: str) -> bool:
    if is_web(location):
        return "*" in location and "?" not in location
    has_signs = any(sign in location for sign in "*?[") or bool(_RANGE.search(location))
    return (has_signs or bool(FIELD.search(location))) and not is_upload(location)


def numbered(location: str) -> Iterator[str]:
    """Each name that `part-{000..009}.tar` stands for, as in a shell. Any other stays as it is."""
    path, mark, query = location.partition("?") if is_web(location) else (location, "", "")
    pieces = _RANGE.split(path)
    # What exists is no pattern, and neither is a part of it.
    while len(pieces) > 1 and exists(
        start := f"{pieces[0]}{{{pieces[1]}..{pieces[2]}}}{pieces[3].partition('/')[0]}"
    ):
        pieces[:4] = [start + "".join(pieces[3].partition("/")[1:])]
    if len(pieces) == 1 or is_upload(location):
        yield location
        return
    ends = list(zip(pieces[1::3], pieces[2::3], strict=True))
    if math.prod(abs(int(last) - int(first)) + 1 for first, last in ends) > LONGEST_RANGE:
        raise JobError(f"inputs: {redacted(location)} stands for over {LONGEST_RANGE:,} names")
    for numbers in product(*(_numbers(*pair) for pair in ends)):
        filled = "".join(map(str.__add__, numbers, pieces[3::3]))
        yield f"{pieces[0]}{filled}{mark}{query}"


def _numbers(first: str, last: str) -> list[str]:
    is_padded = any(len(end) > 1 and end.startswith("0") for end in (first, last))
    width, step = max(len(first), len(last)) * is_padded, 1 if int(first) <= int(last) else -1
    return [str(number).zfill(width) for number in range(int(first), int(last) + step, step)]


def glob_matches(pattern: str, name: str) -> bool:
    """For one part of a path. As in a shell, a wildcard does not match what is hidden."""
    if why_hidden(name) and pattern[:1] != name[0]:
        return False
    return name == pattern or fnmatchcase(name, _any_case(as_glob(pattern)))


class Patterns:
    """Matches paths as the lines of a .gitignore do."""

    def __init__(self, field: str, lines: Iterable[str]) -> None:
        # A pattern is never a comment, though a name may start with `#`.
        written = [re.sub("^#", r"\\#", re.sub(r"^\./", "/", line)) for line in lines]
        # `img[1].png` is a name as well as a pattern.
        written = [each for line in written for each in dict.fromkeys([line, _as_name(line)])]
        try:
            self._spec = GitIgnoreSpec.from_lines(map(_any_case, written)) if written else None
        except (ValueError, re.error) as error:
            raise JobError(f"{field}: {error}") from None

    def __bool__(self) -> bool:
        return self._spec is not None

    def match(self, relative: str) -> bool:
        return self._spec is not None and self._spec.match_file(relative)


def _as_name(pattern: str) -> str:
    return re.sub(r"(?<!\\)[][]", r"\\\g<0>", pattern)


def _any_case(pattern: str) -> str:
    def either(match: re.Match[str]) -> str:
        return "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in match[0])

    return re.sub(r"\.[A-Za-z0-9]+$", either, pattern)
