"""Decodes text as editors and spreadsheets save it. chardet names the encoding."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK = 2**16
_LOOK_AHEAD = 2**20
# What Windows, Excel and Notepad save in. chardet would take French words for Baltic cp1257.
_ENCODINGS = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp874 cp932 gb18030 "
    "cp949 big5 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1258"
)
_CELL = re.compile(rb'[^\n",./;]*[\n",./;]?')
_AS_LIKELY = 0.8  # Of the best reading's confidence.


class TextFile:
    """A seekable file's text, a block at a time.

    A byte that the encoding lacks is kept, as `os.fsdecode` keeps it. Iterating raises
    UnicodeError for UTF-16 or UTF-32 that is cut.
    """

    def __init__(self, file: BinaryIO, encoding: str | None = None) -> None:
        self._file = file
        self.encoding = encoding  # None for as long as the text is plain ASCII.
        self.doubt: str | None = None  # Why the detected encoding cannot be trusted.

    def __iter__(self) -> Iterator[str]:
        block = self._file.read(_BLOCK)
        while block and not self.encoding and block.isascii() and b"\0" not in block:
            yield block.decode()
            block = self._file.read(_BLOCK)
        if block:
            block += self._file.read(_LOOK_AHEAD)
            if not self.encoding:
                self.encoding, self.doubt = _detect(block)
            decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
            while block:
                yield decoder.decode(block)
                block = self._file.read(_BLOCK)
            yield decoder.decode(b"", final=True)


def _detect(data: bytes) -> tuple[str, str | None]:
    """chardet's answer, and the reason to refuse it if there is one."""
    import chardet  # Only now, since ASCII need not wait for it to load.

    # chardet weighs all that it is given, and paths and numbers would drown the few words.
    # UTF-16 and UTF-32 cannot be cut into cells as bytes.
    cells = [data] if b"\0" in data else [c for c in _CELL.findall(data) if not c.isascii()]
    sample = b"".join(cells)
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, include_encodings=_ENCODINGS.split()
    )
    best = guesses[0]["encoding"] or "utf-8"  # It names none for what is not text.
    # Windows-1252 is the commonest by far, so only a tie casts doubt on it.
    least = guesses[0]["confidence"] * (1 if best == "cp1252" else _AS_LIKELY)
    for other in (g["encoding"] or best for g in guesses[1:] if g["confidence"] >= least):
        if sample.decode(other, "replace") != sample.decode(best, "replace"):
            return best, f"its text fits both {best} and {other}"
    in_utf8 = sum(cell.decode(errors="ignore").encode() == cell for cell in cells)
    if not (best.startswith("utf") or sample.isascii()) and 2 * in_utf8 >= len(cells):
        return best, "its text is UTF-8 only in part"
    return best, None


def known_encoding(name: str) -> str:
    """Raises ValueError unless Python can decode text by that name."""
    try:
        bytes(4).decode(name, "surrogateescape")
    except (LookupError, ValueError):
        raise ValueError("must name an encoding, such as utf-8, cp1251 or shift_jis") from None
    return name
