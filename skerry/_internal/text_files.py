"""Decodes text as editors and spreadsheets save it. chardetng names the code page."""

import codecs
import json
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK = 2**16
_LOOK_AHEAD = 2**20
_NOT_ASCII = bytes(range(128, 256))
# On the web these names stand for Windows' supersets, and in Python they do not.
_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
_STRAY_BYTES = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in _NOT_ASCII}


class TextFile:
    """A seekable file's text, a block at a time.

    A byte that the encoding lacks is kept, as `os.fsdecode` keeps it. Iterating raises
    UnicodeError for UTF-16 or UTF-32 that is cut.
    """

    def __init__(self, file: BinaryIO, encoding: str | None = None) -> None:
        self._file = file
        self.encoding = encoding  # None for as long as the text is plain ASCII.

    def __iter__(self) -> Iterator[str]:
        block = self._file.read(_BLOCK)
        while block and not self.encoding and block.isascii() and b"\0" not in block:
            yield block.decode()
            block = self._file.read(_BLOCK)
        if block:
            block += self._file.read(_LOOK_AHEAD)
            self.encoding = self.encoding or _unicode_form(block) or _code_page(block)
            decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
            while block:
                yield decoder.decode(block)
                block = self._file.read(_BLOCK)
            yield decoder.decode(b"", final=True)


def _unicode_form(data: bytes) -> str | None:
    """chardetng knows no UTF-16, and would give up UTF-8 for the stray bytes of one pasted row."""
    form, text = json.detect_encoding(data), data.decode(errors="ignore")
    strays, sound = len(data) - len(text.encode()), len(text) - len(text.encode("ascii", "ignore"))
    return form if form != "utf-8" or sound >= strays else None


def _code_page(data: bytes) -> str:
    # Imported only now, since Unicode need not wait for it.
    from chardetng_py import EncodingDetector  # type: ignore[import-untyped]

    detector = EncodingDetector()
    detector.feed(data, last=len(data) < _LOOK_AHEAD)
    # A few accents fit any Latin code page. A Western domain makes it choose the commonest.
    domain = b"fr" if sum(byte in data for byte in _NOT_ASCII) < 4 else None
    name: str = detector.guess(tld=domain, allow_utf8=True)
    return _CODECS.get(name, name)


def without_stray_bytes(text: str) -> str:
    """The text with a character for each byte that decoding kept, as a browser would show it."""
    return text.translate(_STRAY_BYTES)


def known_encoding(name: str) -> str:
    """Raises ValueError unless Python can decode text by that name."""
    try:
        bytes(4).decode(name, "surrogateescape")
    except (LookupError, ValueError):
        raise ValueError("must name an encoding, such as utf-8, cp1251 or shift_jis") from None
    return name
