"""Globs, and a job's `include` and `exclude`. In both, an extension matches in any letter case."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from pathspec import GitIgnoreSpec

from skerry.errors import JobError
from skerry.remote import is_web
from skerry.uploads import is_upload


def is_glob(location: str) -> bool:
    if is_web(location):
        return "*" in location and "?" not in location
    return not is_upload(location) and any(sign in location for sign in "*?[")


def glob_matches(pattern: str, name: str) -> bool:
    """For one part of a path. As in a shell, a wildcard does not match a leading dot."""
    if name.startswith(".") and not pattern.startswith("."):
        return False
    return name == pattern or fnmatchcase(name, _any_case(pattern))


class Patterns:
    """Matches paths as the lines of a .gitignore do."""

    def __init__(self, field: str, lines: Iterable[str]) -> None:
        # A pattern is never a comment, though a name may start with `#`.
        written = [re.sub("^#", r"\\#", re.sub(r"^\./", "/", line)) for line in lines]
        try:
            self._spec = GitIgnoreSpec.from_lines(map(_any_case, written)) if written else None
        except (ValueError, re.error) as error:
            raise JobError(f"{field}: {error}") from None

    def __bool__(self) -> bool:
        return self._spec is not None

    def match(self, relative: str) -> bool:
        return self._spec is not None and self._spec.match_file(relative)


def _any_case(pattern: str) -> str:
    def either(match: re.Match[str]) -> str:
        return "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in match[0])

    return re.sub(r"\.[A-Za-z0-9]+$", either, pattern)
