"""`{camera}` in an input: a wildcard whose match becomes a column."""

import re
from collections.abc import Iterable

from skerry.access.urls import is_web, redacted
from skerry.errors import JobError

FIELD = re.compile(r"\{(?!date\})([^\W\d]\w{0,63})\}")
_SIGNS = re.compile(rf"{FIELD.pattern}|(?<![^/])\*\*/|\*+|\?|\[!?\]?[^\]/]*\]")
_TOUCHING = re.compile(rf"{FIELD.pattern}\**{FIELD.pattern}")


def fields_in(inputs: Iterable[str]) -> list[str]:
    """Their names, without repeats. A web server has no folders to match them against."""
    paths = (each for each in inputs if not (is_web(each) or each.startswith("upload://")))
    return list(dict.fromkeys(name for path in paths for name in FIELD.findall(path)))


def as_glob(pattern: str) -> str:
    return FIELD.sub("?*", pattern)


class FieldPattern:
    """Reads the fields off the paths that a glob has matched, and off those below them."""

    def __init__(self, glob: str) -> None:
        if touching := _TOUCHING.search(glob):
            raise JobError(
                f"inputs: {redacted(glob)}: nothing tells where {{{touching[1]}}} ends and "
                f"{{{touching[2]}}} starts. Write what separates them, such as _ or /"
            )
        glob = glob.removesuffix("/")
        self._names: list[str] = []
        regex, end = "", 0
        for sign in _SIGNS.finditer(glob):
            regex += re.escape(glob[end : sign.start()]) + self._regex_for(sign)
            end = sign.end()
        tail = re.sub(r"(?<=\\\.)[A-Za-z0-9]+$", r"(?i:\g<0>)", re.escape(glob[end:]))
        # A field that is a whole name stands for a folder, and not for a file beside it.
        is_folder = FIELD.fullmatch(glob.rpartition("/")[2])
        self._regex = re.compile(regex + tail + ("/" if is_folder else "(?:!?/|$)"), re.DOTALL)

    def _regex_for(self, sign: re.Match[str]) -> str:
        written = re.escape(sign[0])  # A name that exists as written is no pattern.
        if (name := sign[1]) is None:
            wild = {"**/": "(?:[^/]*/)*?", "?": "[^/]"}.get(sign[0])
            return wild or ("[^/]*?" if sign[0].startswith("*") else f"(?:{written}|[^/])")
        if name in self._names:
            return f"(?:{written}|(?P=f{self._names.index(name)}))"
        self._names.append(name)
        return f"(?:{written}|(?P<f{len(self._names) - 1}>[^/]+?))"

    def values(self, path: str) -> dict[str, str] | None:
        """None if the path does not fit, as where a field that comes twice has two values."""
        if (found := self._regex.match(path)) is None:
            return None
        return {name: text for name, text in zip(self._names, found.groups(), strict=True) if text}
