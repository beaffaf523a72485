"""Turns a job's inputs into sources, one at a time and in a stable order."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

from skerry.date_templates import is_dated
from skerry.errors import JobError, MediaError, UnavailableError, cause
from skerry.reach import exists, refusal
from skerry.remote import EXTRAS, filesystem, is_remote, is_web, redacted, scheme_of
from skerry.spec import JobSpec, anchor
from skerry.uploads import LISTING_SUFFIX, is_upload
from skerry.worker.media import fingerprints
from skerry.worker.media.archives import Archive, member_name
from skerry.worker.media.fetching import attempt, check_url, check_web_file
from skerry.worker.media.folders import Entry, entries, identity
from skerry.worker.media.found import MEDIA_SUFFIXES, Found, Skipped
from skerry.worker.media.manifests import MANIFEST_SUFFIXES, read_manifest
from skerry.worker.media.opening import open_file, open_source
from skerry.worker.media.patterns import Patterns, glob_matches, is_glob
from skerry.worker.media.sources import (
    is_archive,
    member_source,
    name_of,
    path_of,
    source_of,
    split_member,
    url_source,
)
from skerry.worker.media.uploaded import open_upload, read_listing

Listed = Iterator[Found | Skipped]

DEEPEST = 100  # A web server can invent folders without end.
CHECKED_SKIPS = 20_000  # Past this many, a check leaves the search to the job.
CHECKED_URLS = 16  # Inputs after these that name one remote file are not looked up.
_IN_NO_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # JSON can write these.
_EXCLUDED = "it matches `exclude`"


def list_inputs(spec: JobSpec) -> Listed:
    """A source may come twice, under one name. Raises JobError for a faulty manifest."""
    lister = _Lister(spec)
    for location in spec.inputs:
        for entry in lister.input(location):
            if isinstance(entry, Found) and entry.fingerprint is None:
                file = split_member(entry.source)[0]
                yield Found(entry.source, entry.columns, fingerprints.of_local(file))
            else:
                yield entry


def check_inputs(spec: JobSpec) -> None:
    """Refuse inputs that name nothing, without listing them all."""
    if not spec.inputs:
        raise JobError("the job has no inputs. Name files, folders or globs to run it on.")
    for number, location in enumerate(spec.inputs):
        shown = redacted(location) if is_remote(location) else source_of(path_of(location))
        try:
            if is_upload(location):
                attempt(partial(open_upload, url_source(location))).close()
            elif is_remote(location):
                check_url(url_source(location))
                if scheme_of(location) in EXTRAS:
                    filesystem(location)
                if _is_media(name_of(location)) and not is_glob(location):
                    if number >= CHECKED_URLS:
                        continue
                    if is_web(location):
                        check_web_file(url_source(split_member(location)[0]))
            _check(_Lister(spec, strict=True).input(location), shown)
        except (MediaError, UnavailableError) as error:
            raise JobError(f"inputs: cannot read {shown}: {error}") from None


def _check(listed: Listed, shown: str) -> None:
    reasons: Counter[str] = Counter()
    for count, entry in enumerate(listed):
        # A shell's `*` names each file outright, and one that is excluded is no mistake.
        if isinstance(entry, Found) or count > CHECKED_SKIPS or entry == Skipped(shown, _EXCLUDED):
            return
        reasons[entry.reason] += 1
    if not reasons and not exists(path_of(shown)):
        hint = ". Only a dataset or a schedule fills in a {date}" if is_dated([shown]) else ""
        raise JobError(f"inputs: nothing matches {shown}{hint}")
    skipped = "; ".join(f"{count} skipped: {reason}" for reason, count in reasons.most_common(3))
    raise JobError(
        f"inputs: no media in {shown} ({skipped or 'it is empty'}). "
        f"Skerry looks for {' '.join(sorted(MEDIA_SUFFIXES))}"
    )


def _is_media(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in MEDIA_SUFFIXES


class _Lister:
    """`relative` is always the path from the input, which is what patterns are matched against."""

    def __init__(self, spec: JobSpec, *, strict: bool = False) -> None:
        self.include = Patterns("include", spec.include)
        self.exclude = Patterns("exclude", spec.exclude)
        self.path_column = spec.path_column
        self.strict = strict  # Whether a remote input that cannot be reached is an error.
        self.first_names: dict[object, str] = {}
        self.last_folder = ("", "")

    def input(self, written: str) -> Listed:
        location, member = self._parse(written)
        if refusal(location):  # Opening it fails in turn, which leaves a row to say so.
            yield Found(self._source(location))
        elif member is not None:
            archives = self._glob(location) if self._is_glob(location) else None
            for archive in [entry.location for entry, _ in archives] if archives else [location]:
                if is_remote(archive) or exists(archive):
                    yield from self._archive(archive, "", member_name(member))
        elif is_upload(location) and location.endswith(LISTING_SUFFIX):
            yield from self._listing(location)
        elif self._is_glob(location):
            for entry, relative in self._glob(location):
                yield from self._visit(entry, relative, (), matched=True)
        elif self._is_folder(location):
            yield from self._walk(self._as_folder(location), "", ())
        elif is_remote(location) or exists(location):
            if name_of(location).lower().endswith(tuple(MANIFEST_SUFFIXES)):
                yield from self._manifest(location)
            else:
                yield from self._named(location, name_of(location))

    def _parse(self, written: str, folder: str = ".") -> tuple[str, str | None]:
        """A path or a URL in its one spelling, and the member that follows it."""
        if scheme_of(written) is None and not exists(joined := Path(folder, written)):
            written = written if written.startswith("~") else str(joined)
        elif scheme_of(written) is None:
            return anchor(written, Path(folder)), None
        location, member = split_member(written)
        if is_remote(location):
            return url_source(location), member
        return anchor(str(path_of(location)), Path(folder)), member

    def _source(self, location: str) -> str:
        """A folder that links give several names keeps the first that was met."""
        if is_remote(location):
            return url_source(location)
        folder, name = posixpath.split(location)
        if folder != self.last_folder[0]:
            self.last_folder = folder, self.first_names.setdefault(identity(folder), folder)
        return source_of(posixpath.join(self.last_folder[1], name))

    def _is_glob(self, location: str) -> bool:
        # What exists is no pattern, even with brackets in its name.
        return is_glob(location) and (is_remote(location) or not exists(location))

    def _is_folder(self, location: str) -> bool:
        if not is_remote(location):
            return not refusal(location) and os.path.isdir(location)  # noqa: PTH112 - never raises
        if is_upload(location):
            return False
        if location.endswith("/") or is_web(location):
            return location.endswith("/") and "?" not in location
        if _is_media(location) and not self.strict:
            return False

        def ask() -> bool:
            system, path = filesystem(location)
            return bool(system.info(path)["type"] == "directory")

        try:
            check_url(location)
            return attempt(ask)
        except MediaError:
            if self.strict:
                raise
            return False

    def _as_folder(self, location: str) -> str:
        return location.removesuffix("/") + "/" if is_remote(location) else location

    def _unreadable(self, location: str, error: MediaError) -> Found:
        """Opening it fails in turn, which leaves a row to say so."""
        if self.strict and is_remote(location):
            raise error
        return Found(self._source(location))

    def _named(self, location: str, relative: str) -> Listed:
        """A file that is named outright is tried whatever its name."""
        if self.exclude.match(relative):
            yield Skipped(self._source(location), _EXCLUDED)
        elif is_archive(location):
            yield from self._archive(location, "")
        else:
            yield Found(self._source(location))

    def _refusal(self, relative: str, *, matched: bool = False) -> str | None:
        if self.exclude.match(relative):
            return _EXCLUDED
        if not _is_media(relative):
            return "its extension is not an image's or a video's"
        if self.include and not matched and not self.include.match(relative):
            return "it does not match `include`"
        return None

    def _walk(self, folder: str, relative: str, above: tuple[object, ...]) -> Listed:
        if (this := identity(folder)) in above:
            yield Skipped(self._source(folder), "it links back to a folder that contains it")
            return
        if len(above) > DEEPEST:
            yield Skipped(self._source(folder), f"it is over {DEEPEST} folders deep")
            return
        try:
            found = entries(folder)
        except MediaError as error:
            yield Found(self._source(folder)) if above else self._unreadable(folder, error)
            return
        for entry in found:
            yield from self._visit(entry, relative + entry.name, (*above, this))

    def _visit(
        self, entry: Entry, relative: str, above: tuple[object, ...], *, matched: bool = False
    ) -> Listed:
        reason = None
        if entry.refusal:
            reason = entry.refusal
        elif entry.name.startswith(".") and not matched:
            reason = "its name starts with a dot"
        elif not (entry.is_folder or is_archive(entry.location)):
            if not (reason := self._refusal(relative, matched=matched)):
                yield Found(self._source(entry.location), fingerprint=entry.fingerprint)
        elif self.exclude.match(relative + "/" * entry.is_folder):
            reason = _EXCLUDED
        elif entry.is_folder:
            yield from self._walk(entry.location, f"{relative}/", above)
        else:
            yield from self._archive(entry.location, f"{relative}/", "", entry.fingerprint)
        if reason:
            yield Skipped(self._source(entry.location), reason)

    def _glob(self, pattern: str) -> Iterator[tuple[Entry, str]]:
        parts = pattern.removesuffix("/").split("/")
        fixed = 3 if is_remote(pattern) else 1
        while fixed < len(parts) - 1 and not self._is_glob("/".join(parts[: fixed + 1])):
            fixed += 1
        root = self._as_folder("/".join(parts[:fixed]) or "/")
        if parts[fixed:] and (is_remote(root) or self._is_folder(root)):
            yield from self._expand(root, parts[fixed:], "", ())

    def _expand(
        self, folder: str, parts: list[str], relative: str, above: tuple[object, ...]
    ) -> Iterator[tuple[Entry, str]]:
        if (this := identity(folder)) in above or len(above) > DEEPEST:
            return
        try:
            found = entries(folder)
        except MediaError:
            yield Entry("", folder, True), relative.removesuffix("/")  # Walking it fails in turn.
            return
        deep = parts[0] == "**"
        first, *rest = (parts[1:] or ["*"]) if deep else parts
        for entry in found:
            path = relative + entry.name
            if entry.refusal and (deep or glob_matches(first, entry.name)):
                yield entry, path  # It may hide matches, so it is reported as skipped.
            elif glob_matches(first, entry.name):
                if not rest:
                    yield entry, path
                    continue
                if entry.is_folder:
                    yield from self._expand(entry.location, rest, f"{path}/", (*above, this))
            if deep and entry.is_folder and not entry.name.startswith("."):
                yield from self._expand(entry.location, parts, f"{path}/", (*above, this))

    def _archive(
        self, location: str, relative: str, wanted: str = "", fingerprint: str | None = None
    ) -> Listed:
        """`wanted` is a member, a folder of members or a glob."""
        source = self._source(location)
        fingerprint = fingerprint or fingerprints.of_local(source)
        within = Patterns("inputs", [f"/{wanted}"] if is_glob(wanted) else [])
        try:
            with closing(Archive(open_file(source))) as archive:
                for member in archive:
                    name, reason = member.name, member.refusal
                    if wanted and name == wanted:
                        yield Found(member_source(source, name), fingerprint=fingerprint)
                        return
                    if wanted and not (name.startswith(f"{wanted}/") or within.match(name)):
                        continue
                    if not reason and "/." in f"/{name}":
                        reason = "its name starts with a dot"
                    if not reason and is_archive(name):
                        reason = "it is an archive in an archive"
                    if reason := reason or self._refusal(relative + name):
                        yield Skipped(member_source(source, name), reason)
                    else:
                        yield Found(member_source(source, name), fingerprint=fingerprint)
        except MediaError as error:
            yield Found(source) if relative else self._unreadable(location, error)

    def _manifest(self, location: str) -> Listed:
        source = self._source(location)
        shown = redacted(source)
        try:
            with open_source(source) as file:
                for written, columns in read_manifest(
                    file, shown.removesuffix("?..."), self.path_column
                ):
                    for entry in self._entry(written, location):
                        yield (
                            replace(entry, columns=columns or None)
                            if isinstance(entry, Found)
                            else entry
                        )
        except (MediaError, OSError) as error:
            raise JobError(f"inputs: cannot read the manifest {shown}: {cause(error)}") from None

    def _listing(self, location: str) -> Listed:
        """The client has applied the job's patterns, and opened its archives."""
        try:
            with open_source(location) as file:
                for line in read_listing(file, location):
                    if line.skipped:
                        yield Skipped(line.source, line.skipped)
                    elif is_upload(line.source):
                        yield Found(line.source, line.columns)
                    else:
                        for entry in self._entry(line.source, location):
                            is_found = isinstance(entry, Found)
                            yield Found(entry.source, line.columns) if is_found else entry
        except (MediaError, OSError) as error:
            raise JobError(f"inputs: cannot read {location}: {cause(error)}") from None

    def _entry(self, written: str, manifest: str) -> Listed:
        folder = posixpath.dirname(manifest)
        written = _IN_NO_NAME.sub("\ufffd", written)
        if scheme_of(written) is None and not exists(posixpath.join(folder, written)):
            written = written.replace("\\", "/")  # As Windows writes it.
        relative = name_of(written) if scheme_of(written) else written
        if scheme_of(written) is None and is_upload(manifest) and not written.startswith("/"):
            raise JobError(
                f"inputs: the uploaded manifest {name_of(manifest)} has no folder to find "
                f"{written} in. Upload that file too, and name it by its upload:// source"
            )
        if scheme_of(written) is None and is_web(manifest):
            written = urljoin(manifest, written.replace("#", "%23").replace(":", "%3A"))
        elif scheme_of(written) is None and is_remote(manifest) and not written.startswith("/"):
            scheme, _, key = folder.partition("://")
            written = f"{scheme}://{posixpath.normpath(f'{key}/{written}')}"
        location, member = self._parse(written, "." if is_remote(manifest) else folder)
        if member is not None:
            source = member_source(self._source(location), member_name(member))
            yield Skipped(source, _EXCLUDED) if self.exclude.match(member) else Found(source)
        elif (location.endswith("/") or not is_remote(location)) and self._is_folder(location):
            yield from self._walk(location, "", ())
        else:
            yield from self._named(location, relative)
