"""Turns a manifest's cells into data that JSON and every database can hold."""

import base64
import datetime
import math
import re
from decimal import Decimal
from typing import Any

from skerry._internal.text_files import without_stray_bytes

_UNSTORABLE = re.compile("[\0\ud800-\udfff\ufffe]")


def storable_text(text: str) -> str:
    if not _UNSTORABLE.search(text):
        return text
    return _UNSTORABLE.sub("\ufffd", without_stray_bytes(text))


def storable(value: Any) -> Any:
    match value:
        case str():
            return storable_text(value)
        case None | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {storable_text(str(key)): storable(each) for key, each in value.items()}
        case list() | tuple():
            return [storable(each) for each in value]
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case Decimal():
            return format(value, "f")  # A float would lose digits.
        case bytes():
            return base64.b64encode(value).decode()
    return storable_text(str(value))
