"""Reads small local images a few dozen at a time, and does all but decode them.

A decoder pushes the interpreter out of the cache, so Python's share of opening a file costs
several times as much between two images as it does in a loop of its own.
"""

from collections.abc import Iterable

from skerry.access.policy import plain_contents
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import prepare_item
from skerry.worker.media.items import Defer, Divisor, Prepared
from skerry.worker.media.sources import fingerprints
from skerry.worker.media.sources.names import by_folder, is_archive

FILES = 32
LARGEST = 2**19  # Beside decoding a larger file, opening it costs nothing.


def preload(
    paths: Iterable[str],
    options: MediaOptions,
    divisor: Divisor | None = None,
    defer: Defer | None = None,
) -> dict[str, tuple[Prepared, str]]:
    """Those of some regular files that are small, allowed, and hold one image to run.

    Each comes with its fingerprint as it was after the reading, and its checksum.
    """
    loaded = {}
    for folder, names in by_folder(path for path in paths if not is_archive(path)).items():
        for name, data, status in plain_contents(folder, names, LARGEST):
            if prepared := prepare_item(data, options, divisor, defer):
                loaded[f"{folder}/{name}"] = prepared, fingerprints.of_content(status, data)
    return loaded
