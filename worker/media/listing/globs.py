"""Finds what a glob matches, on disk, in a bucket or on the web."""

from collections.abc import Iterator

from skerry.errors import MediaError
from skerry.worker.media.listing.found import why_hidden
from skerry.worker.media.listing.patterns import glob_matches
from skerry.worker.media.sources.folders import DEEPEST, Entry, entries, identity


def matches(
    folder: str, parts: list[str], relative: str = "", above: tuple[object, ...] = ()
) -> Iterator[tuple[Entry, str]]:
    """Each match of the glob's parts, with its path from the folder.

    What may hide matches comes too: a folder that cannot be listed, and what access denies.
    """
    if (this := identity(folder)) in above or len(above) > DEEPEST:
        return
    try:
        found = entries(folder)
    except MediaError as error:
        yield Entry("", folder, True, fault=error), relative.removesuffix("/")
        return
    deep = parts[0] == "**"
    first, *rest = (parts[1:] or ["*"]) if deep else parts
    # Where `img[1].png` or `{raw}` is there, it stands for nothing else.
    is_name = ("[" in first or "{" in first) and any(entry.name == first for entry in found)
    for entry in found:
        path = relative + entry.name
        is_match = entry.name == first if is_name else glob_matches(first, entry.name)
        if entry.refusal and (deep or is_match):
            yield entry, path
        elif is_match:
            if not rest:
                yield entry, path
                continue
            if entry.is_folder:
                yield from matches(entry.location, rest, f"{path}/", (*above, this))
        if deep and entry.is_folder and not why_hidden(entry.name):
            yield from matches(entry.location, parts, f"{path}/", (*above, this))
