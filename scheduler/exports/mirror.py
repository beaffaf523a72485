"""Gives each of a job's sources a path in a folder that mirrors its inputs."""

import os
from collections.abc import Iterable, Sequence
from itertools import count, takewhile
from pathlib import PurePosixPath
from urllib.parse import unquote

from skerry.access.urls import is_remote, is_web
from skerry.schema.export_formats import LEFT_OUT, MARKER
from skerry.schema.uploads import LISTING_SUFFIX, is_upload, own_name
from skerry.worker.interface.inputs import is_manifest, path_of, split_member

Parts = tuple[str, ...]

_LONGEST = 255  # Bytes of a name.


class Mirror:
    """Paths start at the deepest folder that holds all inputs. An archive counts as a folder.

    No two sources get the same path. Where they would, the later has a number added to its name.
    """

    def __init__(self, sources: Iterable[str], inputs: Sequence[str]) -> None:
        parts = {source: _parts(source) for source in sorted(sources)}
        folders = {each[:-1] for each in parts.values()}
        above = {folder[:end] for folder in folders for end in range(1, len(folder) + 1)}
        for each in inputs:
            named = _parts(each)
            if each.endswith(LISTING_SUFFIX):  # An upload's, which lies where its inputs did.
                named = named[:-1] if named[2:] else ()
            # Up to its first wildcard. What a manifest lists may be anywhere.
            start = list(takewhile(above.__contains__, (named[: n + 1] for n in range(len(named)))))
            if start[1:] and not is_manifest(each):
                folders.add(start[-1])
        roots = {
            kind: 1 + os.path.commonpath(["/".join(f) for f in folders if f[0] == kind]).count("/")
            for kind in {folder[0] for folder in folders}
        }
        self._wanted = {s: "/".join(each[roots[each[0]] :]) for s, each in parts.items()}
        self._files = {LEFT_OUT, MARKER}
        self._folders = {str(p) for n in self._wanted.values() for p in PurePosixPath(n).parents}
        self._promised = set(self._wanted.values())

    def take(self, source: str, suffix: str = "") -> str:
        """Once for a source. With a `suffix`, it never takes the path that another would have."""
        wanted = PurePosixPath(self._wanted[source] + suffix)
        if wanted.parts[0] in (LEFT_OUT, MARKER) and wanted.parts[1:]:
            wanted = PurePosixPath(f"_{wanted}")
        for number in count(1):
            end = (f"-{number}" if number > 1 else "") + _cut(wanted.suffix, 100)
            path = str(wanted.with_name(_cut(wanted.stem, _LONGEST - len(os.fsencode(end))) + end))
            is_free = path == self._wanted[source] or path not in self._promised
            if is_free and path not in self._files and path not in self._folders:
                self._files.add(path)
                return path
        raise AssertionError


def _parts(source: str) -> Parts:
    """The first tells whether it is a URL. None of the others can lead out of a folder."""
    location, member = split_member(source)
    if is_upload(location):
        kind, path = "file", own_name(location)
    elif is_remote(location):
        kind, path = "url", location.partition("://")[2]
        if is_web(location):
            host, _, path = path.partition("#")[0].partition("?")[0].partition("/")
            path = f"{host.rpartition('@')[2]}/{unquote(path) or 'index'}"
    else:
        kind, path = "file", str(path_of(location))
    names = (name for name in f"{path}/{member or ''}".split("/") if name not in ("", "."))
    return kind, *("_" if n == ".." else _cut(n.replace("\0", "_"), _LONGEST) for n in names)


def _cut(name: str, length: int) -> str:
    data = os.fsencode(name)
    return name if len(data) <= length else data[:length].decode(errors="ignore")
