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
# What other code pages look like in Windows-1252: accents alone, or a symbol inside a word.
_NOT_WESTERN = re.compile(
    r"(?i)(?<![a-z])([à-ÿ])(?!\1)[à-ÿ]+(?![a-zà-ÿ])|([¡-ÿ])(?!\2)[¡-ÿ]{3}"
    r"|[a-zà-ÿ][¡-©¯³¹¼¾¿][a-zà-ÿ]|[¢-©¬-±¶-¹¼-¾][¡-ÿ]|[ƒ¤\ufffd]"
)
_STRAY_BYTES = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(128, 256)}
_CELL = re.compile(rb'[^\0-\x1f",./;]+')


class TextFile:
    """A seekable file's text, a block at a time.

    A byte that the encoding lacks is kept, as `os.fsdecode` keeps it. Iterating raises
    UnicodeError for UTF-16 or UTF-32 that is cut. Text that fits several code pages is read as
    UTF-8, and `doubt` then says how it reads in each: whoever needs its words must refuse it.
    """

    def __init__(self, file: BinaryIO, encoding: str | None = None) -> None:
        self._file = file
        self.encoding = encoding  # None for as long as the text is plain ASCII.
        self.doubt = ""

    def __iter__(self) -> Iterator[str]:
        block = self._file.read(_BLOCK)
        while block and not self.encoding and block.isascii() and b"\0" not in block:
            yield block.decode()
            block = self._file.read(_BLOCK)
        if block:
            ahead = self._file.read(_LOOK_AHEAD)
            if not self.encoding:
                self.encoding, self.doubt = _detect(block + ahead)
            decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
            block += ahead
            while block:
                yield decoder.decode(block)
                block = self._file.read(_BLOCK)
            yield decoder.decode(b"", final=True)


def _detect(data: bytes) -> tuple[str, str]:
    """The encoding, and the doubt if there is one."""
    if b"\0" in data[:64] or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return next(iter(_guesses(data)), "utf-8"), ""
    # chardet weighs all that it is given, and paths and numbers would drown the few words.
    cells = _CELL.findall(data if len(data) < _LOOK_AHEAD else data.rpartition(b"\n")[0])
    cells = [cell for cell in dict.fromkeys(cells) if not cell.isascii()]
    words = [cell for cell in cells if not _is_mostly_utf8(cell)]
    if 2 * len(words) <= len(cells):
        return "utf-8", ""  # A stray byte, as from a pasted row, must not garble all the rest.
    scores = _guesses(data := b"\n".join(words) + b"\n")
    if _is_western(data, scores):
        return "cp1252" if words == cells else "utf-8", ""  # Stray bytes are shown as cp1252.
    readings: dict[str, str] = {}  # Code pages that give the same text are no rivals.
    for name in [*scores, "cp932", "cp1252"]:  # chardet rules out some short Japanese.
        readings.setdefault(data.decode(name, "replace"), name)
    names = [*readings.values()][:4]
    if len(names) == 1 or scores.get(names[0], 0) >= 1.5 * scores.get(names[1], 0) + 0.02:
        return names[0], ""
    word = max(words[:99], key=lambda word: len({word.decode(name, "replace") for name in names}))
    return "utf-8", " or ".join(f"{word.decode(n, 'replace')[:40]!r} in {n}" for n in names)


def _is_mostly_utf8(cell: bytes) -> bool:
    """Allows one stray byte, unless a code page could have made the rest by chance."""
    kept = cell.decode(errors="ignore")
    is_telling = len(kept) > 3 and sum(not char.isascii() for char in kept) > 1
    return len(cell) - len(kept.encode()) <= (1 if is_telling else 0)


def _guesses(data: bytes) -> dict[str, float]:
    import chardet  # Only now, since UTF-8 need not wait for it to load.

    guesses = chardet.detect_all(
        data, True, compat_names=False, include_encodings=_ENCODINGS.split(), no_match_encoding=None
    )
    return {guess["encoding"]: guess["confidence"] for guess in guesses if guess["encoding"]}


def _is_western(lines: bytes, scores: dict[str, float]) -> bool:
    """Favours the commonest code page, which chardet cannot: to it "forêt" is rather "foręt"."""
    text = lines.decode("cp1252", "replace")
    if 10 * len(_NOT_WESTERN.findall(text)) >= text.count("\n"):
        return False
    letters = len(set(lines) - set(range(128)))
    alike = (score for name, score in scores.items() if lines.decode(name, "replace") == text)
    score = max(alike, default=0) + 0.015 / letters
    if re.search("[ðýþ]", text):  # These bytes are common in Turkish, Baltic and Vietnamese too.
        return score >= max(scores.values(), default=0)
    rivals = ("cp1250", "cp1254", "cp1257") if letters == 1 else scores.keys() - {"cp1258"}
    return all(2 * score >= scores.get(rival, 0) for rival in rivals)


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
