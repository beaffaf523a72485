"""Decodes text as editors and spreadsheets save it. chardet names the encoding."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK = 2**16
_LOOK_AHEAD = 2**20
# What Windows, Excel and Notepad save in. Each further candidate makes a short text less certain.
_ENCODINGS = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp874 cp932 gb18030 "
    "cp949 big5 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258"
)
# One or two kinds of accented letter fit many code pages. So the commonest has a lead, which
# fades with each further kind, and is gone at eight.
_WESTERN_LEAD = 0.2
_STRAY_BYTES = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(128, 256)}
_CELL = re.compile(rb'[^\0-\x1f",./;]+')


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
            ahead = self._file.read(_LOOK_AHEAD)
            self.encoding = self.encoding or _detect(block + ahead)
            decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
            block += ahead
            while block:
                yield decoder.decode(block)
                block = self._file.read(_BLOCK)
            yield decoder.decode(b"", final=True)


def _detect(data: bytes) -> str:
    if b"\0" not in data[:64] and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # chardet weighs all that it is given, and paths and numbers would drown the few words.
        cells = _CELL.findall(data if len(data) < _LOOK_AHEAD else data.rpartition(b"\n")[0])
        words = [cell for cell in dict.fromkeys(cells) if not cell.isascii()]
        if 2 * sum(word.decode(errors="ignore").encode() == word for word in words) >= len(words):
            return "utf-8"  # A stray byte, as from a pasted row, must not garble all the rest.
        data = b"\n".join(words) + b"\n"
    import chardet  # Only now, since UTF-8 need not wait for it to load.

    guesses = chardet.detect_all(
        data, ignore_threshold=True, compat_names=False, include_encodings=_ENCODINGS.split()
    )
    lead = round(_WESTERN_LEAD / (len(set(data) - set(range(128))) or 1) ** 3, 3)
    scores = {guess["encoding"] or "utf-8": guess["confidence"] for guess in guesses}
    scores["cp1252"] = scores.get("cp1252", 0) + lead
    return max(scores, key=scores.__getitem__)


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
