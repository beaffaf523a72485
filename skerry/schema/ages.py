"""Lengths of time as people type them, such as 30d."""

import re
from datetime import timedelta

from skerry._internal.validation import quote

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_age(text: str) -> timedelta:
    if match := re.fullmatch(r"([0-9]{1,4}) ?([smhdw])", text.strip()):
        return timedelta(**{_UNITS[match[2]]: int(match[1])})
    raise ValueError(
        f"an age is a number up to 9999 and one of s, m, h, d or w, such as 30d; got {quote(text)}"
    )
