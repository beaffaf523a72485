"""Turns a job's inputs into sources, one at a time and in a stable order."""

import os
import posixpath
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from skerry.access.policy import exists, refusal
from skerry.access.urls import BUCKETS, is_remote, is_web, redacted, scheme_of
from skerry.errors import JobError, MediaError, UnavailableError, cause
from skerry.schema.date_templates import is_dated
from skerry.schema.job import JobSpec, anchor
from skerry.schema.path_fields import fields_in
from skerry.schema.uploads import LISTING_SUFFIX, is_upload
from skerry.storage.queue.source_columns import for_unlisted
from skerry.worker.media.listing import globs
from skerry.worker.media.listing.archives import list_members
from skerry.worker.media.listing.fields import with_fields
from skerry.worker.media.listing.found import (
    MEDIA_SUFFIXES,
    Found,
    Skipped,
    is_media,
    why_hidden,
    why_not_media,
)
from skerry.worker.media.listing.patterns import Patterns, is_glob, numbered
from skerry.worker.media.listing.repeated_rows import RepeatedRows
from skerry.worker.media.manifests.headings import ManifestRow, of_the_item
from skerry.worker.media.manifests.locations import Base
from skerry.worker.media.manifests.reading import read_listing, read_rows
from skerry.worker.media.sources import fingerprints
from skerry.worker.media.sources.archives import member_name
from skerry.worker.media.sources.fetching import attempt, check_url, locate, open_upload
from skerry.worker.media.sources.folders import (
    DEEPEST,
    Entry,
    as_served,
    entries,
    fingerprinted,
    identity,
)
from skerry.worker.media.sources.names import (
    has_files,
    is_archive,
    is_manifest,
    is_parquet,
    member_source,
    name_of,
    path_of,
    source_of,
    split_member,
    url_source,
)
from skerry.worker.media.sources.object_stores import input_filesystem
from skerry.worker.media.sources.opening import open_source

Listed = Iterator[Found | Skipped]

CHECKED_SKIPS = 20_000  # Past this many, a check leaves the search to the job.
CHECKED_URLS = 16  # Inputs after these that name one remote file are not looked up.
CHECKED_ROWS = 5000  # A fault further down in a manifest ends the job when listing reaches it.
_EXCLUDED = "it matches `exclude`"


def list_inputs(spec: JobSpec) -> Listed:
    """A source may come twice, under one name. Raises JobError for a faulty manifest."""
    # Manifests go first, so that a file which a folder also holds has their columns and frames.
    manifests = [location for location in spec.inputs if is_manifest(location)]
    others = [location for location in spec.inputs if not is_manifest(location)]
    with closing(_Lister(spec)) as lister:
        for entry in chain(lister.inputs(manifests), lister.inputs(others)):
            if isinstance(entry, Found) and entry.fingerprint is None:
                file = split_member(entry.source)[0]
                yield Found(entry.source, entry.columns, fingerprints.of_local(file))
            else:
                yield entry


def check_inputs(spec: JobSpec) -> None:
    """Refuse inputs that name nothing, without listing them all."""
    if not (spec.inputs or spec.from_jobs):
        raise JobError("the job has no inputs. Name files, folders or globs to run it on.")
    number = 0
    for written in spec.inputs:
        for location in islice(numbered(written), CHECKED_URLS if is_remote(written) else None):
            _check_input(spec, location, is_early=number < CHECKED_URLS)
            number += 1


def _check_input(spec: JobSpec, location: str, *, is_early: bool) -> None:
    shown = redacted(location) if is_remote(location) else source_of(path_of(location))
    try:
        if is_upload(location):
            attempt(partial(open_upload, url_source(location))).close()
        elif is_remote(location):
            check_url(url_source(location))
            if scheme_of(location) in BUCKETS:
                input_filesystem(location)
            is_file = is_media(name_of(location)) or _is_unnamed(location)
            if is_file and not is_glob(location):
                if not is_early:
                    return
                if is_web(location):
                    locate(url_source(split_member(location)[0]))
        with closing(_Lister(spec, strict=True)) as lister:
            _check(lister.inputs([location]), shown)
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


def _is_unnamed(location: str) -> bool:
    """Whether only the server can tell what a URL gives."""
    name = name_of(location)
    return is_web(location) and not (location.endswith("/") or is_media(name) or has_files(name))


def _is_pattern(location: str) -> bool:
    return is_glob(location) and (is_remote(location) or not exists(location))


class _Lister:
    """`relative` is always the path from the input, which is what patterns are matched against."""

    def __init__(self, spec: JobSpec, *, strict: bool = False) -> None:
        self.spec = spec
        self.include = Patterns("include", spec.include)
        self.exclude = Patterns("exclude", spec.exclude)
        self.strict = strict  # Whether a remote input that cannot be reached is an error.
        self.first_names: dict[object, str] = {}
        self.last_folder = ("", "")
        self.repeats = RepeatedRows()

    def close(self) -> None:
        self.repeats.close()

    def inputs(self, locations: list[str]) -> Listed:
        for written in locations:
            for name in numbered(written):
                listed = self._input(name, is_numbered=name != written)
                yield from with_fields(*self._parse(name), listed) if fields_in([name]) else listed
        yield from self.repeats.named_frames()

    def _input(self, written: str, *, is_numbered: bool) -> Listed:
        location, member = self._parse(written)
        if refusal(location):  # Opening it fails in turn, which leaves a row to say so.
            yield Found(self._source(location))
        elif member is not None:
            archives = list(self._glob(location)) if self._is_glob(location) else None
            for entry, _ in [(Entry("", location, False), "")] if archives is None else archives:
                yield from self._members(entry, member)
        elif is_upload(location) and location.endswith(LISTING_SUFFIX):
            yield from self._listing(location)
        elif self._is_glob(location):
            for entry, relative in self._glob(location):
                if is_parquet(location) and not (entry.is_folder or entry.refusal):
                    yield from self._file(entry.location, relative)
                else:
                    yield from self._visit(entry, relative, (), matched=True)
        elif is_remote(location) or exists(location):
            yield from self._file_or_folder(location)
        elif is_numbered:  # A range promises each of its files.
            yield Found(self._source(location), for_unlisted())

    def _file_or_folder(self, location: str) -> Listed:
        try:
            if _is_unnamed(location):
                location = as_served(location)
            is_folder = self._is_folder(location)
        except MediaError as error:
            yield self._unlisted(location, error)
            return
        if is_folder:
            yield from self._walk(self._as_folder(location), "", ())
        else:
            yield from self._file(location, name_of(location))

    def _file(self, location: str, relative: str) -> Listed:
        if is_manifest(location) and not (is_parquet(location) and self.exclude.match(relative)):
            return self._manifest(location)
        return self._named(location, relative)

    def _members(self, archive: Entry, member: str) -> Listed:
        location = archive.location
        if archive.fault:
            yield self._unlisted(location, archive.fault)
        elif is_parquet(location):
            yield Found(member_source(self._source(location), member))
        elif is_remote(location) or exists(location):
            yield from self._archive(location, "", member_name(member))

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
        if not (is_pattern := _is_pattern(location)) or not is_remote(location):
            return is_pattern
        try:  # An object can be read by one who may not list its bucket.
            return "*" in location or self._kind(location) != "file"
        except MediaError:
            return True

    def _kind(self, url: str) -> str:
        def ask() -> str:
            system, path = input_filesystem(url)
            return str(system.info(path)["type"])

        check_url(url)
        return attempt(ask)

    def _is_folder(self, location: str) -> bool:
        if not is_remote(location):
            return not refusal(location) and os.path.isdir(location)  # noqa: PTH112 - never raises
        if is_upload(location):
            return False
        if location.endswith("/") or is_web(location):
            return location.endswith("/") and "?" not in location
        if is_media(location) and not self.strict:
            return False
        return self._kind(location) == "directory"

    def _as_folder(self, location: str) -> str:
        return location.removesuffix("/") + "/" if is_remote(location) else location

    def _unlisted(self, location: str, error: MediaError, *, is_input: bool = True) -> Found:
        """Opening it fails in turn, which leaves a row to say so. A retry lists it again."""
        if self.strict and is_input and is_remote(location):
            raise error
        return Found(self._source(location), for_unlisted())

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
        if reason := why_not_media(relative):
            return reason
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
            yield self._unlisted(folder, error, is_input=not above)
            return
        for entry in found if is_remote(folder) else fingerprinted(folder, found):
            yield from self._visit(entry, relative + entry.name, (*above, this))

    def _visit(
        self, entry: Entry, relative: str, above: tuple[object, ...], *, matched: bool = False
    ) -> Listed:
        reason = entry.refusal or (None if matched else why_hidden(entry.name))
        if reason:
            yield Skipped(self._source(entry.location), reason)
            return
        if entry.fault and not self.exclude.match(f"{relative}/"):
            yield self._unlisted(entry.location, entry.fault, is_input=not relative)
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
        while fixed < len(parts) - 1 and not _is_pattern("/".join(parts[: fixed + 1])):
            fixed += 1
        root = "/".join(parts[:fixed]) + "/" * is_remote(pattern) or "/"
        if parts[fixed:] and (is_remote(root) or self._is_folder(root)):
            yield from globs.matches(root, parts[fixed:])

    def _archive(
        self, location: str, relative: str, wanted: str = "", fingerprint: str | None = None
    ) -> Listed:
        """`wanted` is a member, a folder of members or a glob."""
        source = self._source(location)
        fingerprint = fingerprint or fingerprints.of_local(source)
        try:
            yield from list_members(
                source, wanted, fingerprint, lambda name: self._refusal(relative + name)
            )
        except MediaError as error:
            yield self._unlisted(location, error, is_input=not relative)

    def _manifest(self, location: str) -> Listed:
        source = self._source(location)
        address, mark, name = source.partition("#") if is_web(source) else (source, "", "")
        shown = redacted(address).removesuffix("?...") + mark + name  # It tells the format.
        try:
            with open_source(source) as file:
                rows = read_rows(file, shown, self.spec.path_column, self.spec.encoding)
                if not self.strict:
                    yield from self._rows(rows, location)
                elif first := list(islice(rows, CHECKED_ROWS)):
                    # Rows are compared first, so that a contradiction is refused before the job.
                    with closing(_Lister(self.spec)) as trial:
                        deque(trial._rows(iter(first), location, expand=False), maxlen=0)
                    yield from self._rows(iter(first), location)
                    if next(rows, None):  # What follows may yet be wanted.
                        yield Found(source)
                else:
                    raise JobError(
                        f"inputs: the manifest {shown} is empty: it has no row that names a file"
                    )
        except (MediaError, OSError) as error:
            raise JobError(
                f"inputs: cannot read the manifest {redacted(source)}: {cause(error)}"
            ) from None

    def _rows(self, rows: Iterator[ManifestRow], manifest: str, *, expand: bool = True) -> Listed:
        base, source = Base(manifest), self._source(manifest)
        for row in rows:
            if row.is_member:
                yield Found(member_source(source, row.location), row.columns or None)
                continue
            for entry in self._entry(row.location, base, expand=expand):
                if isinstance(entry, Skipped):
                    yield entry
                    continue
                # An item's first label is its best, but no one box stands for it.
                own = of_the_item(row.columns) if "x" in row.columns else row.columns
                found = replace(entry, columns=(entry.columns or {}) | own or None)
                if self.repeats.add(found, row.place):
                    yield found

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
                        for entry in self._entry(line.source, Base(location)):
                            is_found = isinstance(entry, Found)
                            yield Found(entry.source, line.columns) if is_found else entry
        except (MediaError, OSError) as error:
            raise JobError(f"inputs: cannot read {location}: {cause(error)}") from None

    def _entry(self, written: str, base: Base, *, expand: bool = True) -> Listed:
        """Unless it is to `expand` them, it passes over folders and archives."""
        written = base.spelt(written)
        relative = name_of(written) if scheme_of(written) else written
        location, member = self._parse(base.resolve(written), base.folder)
        may_be_folder = location.endswith("/") or not is_remote(location)
        if member is not None:
            source = member_source(self._source(location), member_name(member))
            yield Skipped(source, _EXCLUDED) if self.exclude.match(member) else Found(source)
        elif may_be_folder and self._is_folder(location):
            yield from self._walk(location, "", ()) if expand else ()
        elif expand or not is_archive(location):
            yield from self._named(location, relative)
