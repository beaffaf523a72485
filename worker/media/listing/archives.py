"""Lists the members of an archive."""

from collections.abc import Callable, Iterator
from contextlib import closing

from skerry.worker.media.listing.found import Found, Skipped, why_hidden
from skerry.worker.media.listing.patterns import Patterns, is_glob
from skerry.worker.media.listing.webdataset import with_columns
from skerry.worker.media.sources.archives import Archive
from skerry.worker.media.sources.names import is_archive, member_source
from skerry.worker.media.sources.opening import open_file


def list_members(
    source: str, wanted: str, fingerprint: str | None, refusal: Callable[[str], str | None]
) -> Iterator[Found | Skipped]:
    """`wanted` is a member, a folder of members, a glob, or empty for all. Raises MediaError.

    `refusal` tells why the job leaves out a name.
    """
    within = Patterns("inputs", [f"/{wanted}"] if _is_pattern(source, wanted) else [])
    with closing(Archive(open_file(source))) as archive:
        for member, columns in with_columns(archive):
            name = member.name
            if wanted and name == wanted:
                yield Found(member_source(source, name), columns, fingerprint)
                return
            if wanted and not (name.startswith(f"{wanted}/") or within.match(name)):
                continue
            below = name if within else name.removeprefix(wanted)  # What is named is not hidden.
            reason = member.refusal or next(filter(None, map(why_hidden, below.split("/"))), None)
            if not reason and is_archive(name):
                reason = "it is an archive in an archive"
            if reason := reason or refusal(name):
                yield Skipped(member_source(source, name), reason)
            else:
                yield Found(member_source(source, name), columns, fingerprint)


def _is_pattern(source: str, wanted: str) -> bool:
    """What the archive has by that very name is none."""
    if "[" not in wanted or "*" in wanted:
        return is_glob(wanted)
    with closing(Archive(open_file(source))) as archive:
        return not any(f"{member.name}/".startswith(f"{wanted}/") for member in archive)
