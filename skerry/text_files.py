"""Decodes text as editors and spreadsheets save it."""

import codecs
import re

_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_MARKS = (  # UTF-32 comes first, as its mark starts with that of UTF-16.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def decoder_for(start: bytes) -> codecs.IncrementalDecoder:
    """For a file that starts so. Bytes that are not UTF-8 are kept, as `os.fsdecode` keeps them."""
    for marks, encoding in _MARKS:
        if start.startswith(marks):
            return codecs.getincrementaldecoder(encoding)()
    high, low = start[0:512:2].count(0), start[1:512:2].count(0)
    if abs(high - low) > len(start[:512]) // 4:
        return codecs.getincrementaldecoder("utf-16-be" if high > low else "utf-16-le")()
    return codecs.getincrementaldecoder("utf-8")("surrogateescape")


def as_windows_text(text: str) -> str:
    """Read the bytes that were not UTF-8 as Windows-1252."""
    return _STRAY_BYTE.sub(
        lambda byte: bytes([ord(byte[0]) & 0xFF]).decode("cp1252", "replace"), text
    )
