"""`{date}` and `{date:%Y/%m/%d}` in an input."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

from skerry._internal.validation import quote

_TEMPLATE = re.compile(r"\{date(?::([^{}]*))?\}")
# Only what is the same in every locale, and for the whole of a day.
_FORMAT = re.compile(r"[^%]*(%(-?[mdj]|[YyGVu])[^%]*)+")
_NEAR_MISS = re.compile(r"\{\s*(date|day|today|yesterday|year|month|%)[^{}/]*\}?", re.IGNORECASE)
_FOREIGN = re.compile(r"\$\{date[^{}]*\}|\{\{date[^{}]*\}\}")  # As in a shell, or in Jinja.


def check_template(location: str) -> str:
    """Other braces are part of a name."""
    for found in _TEMPLATE.finditer(location):
        if found[1] is not None and not (found[1].isascii() and _FORMAT.fullmatch(found[1])):
            raise ValueError(
                f"{quote(found[0])} must be made of %Y %y %m %d %-m %-d %j %G %V and %u, "
                "as in {date:%Y/%m/%d}"
            )
    if miss := _FOREIGN.search(location) or _NEAR_MISS.search(_TEMPLATE.sub("", location)):
        raise ValueError(f"{quote(miss[0])} is no template; write {{date}} or {{date:%Y/%m/%d}}")
    return location


def checked_day(value: Any) -> date:
    """Pydantic would take a number for a Unix time."""
    if not re.fullmatch(r"(19[7-9]|2\d\d)\d-\d\d-\d\d", str(value)):
        raise ValueError(f"must be a day such as 2026-03-29, got {quote(value)}")
    return date.fromisoformat(str(value))


def is_dated(inputs: Iterable[str]) -> bool:
    return any(map(_TEMPLATE.search, inputs))


def fixed_part(location: str) -> str:
    """What comes before the first template."""
    return _TEMPLATE.split(location, maxsplit=1)[0]


def days(first: date, last: date) -> list[date]:
    return [first + timedelta(days=count) for count in range((last - first).days + 1)]


def expand(inputs: Iterable[str], first: date, last: date) -> tuple[str, ...]:
    """The inputs for each of the days, without repeats."""
    covered = days(first, last)
    return tuple(dict.fromkeys(_on(day, location) for location in inputs for day in covered))


def _on(day: date, location: str) -> str:
    return _TEMPLATE.sub(lambda found: day.strftime(found[1] or "%Y-%m-%d"), location)
