"""The filter options of `skerry results`."""

import os
from collections.abc import Sequence
from pathlib import Path

from skerry._internal.terminal import say
from skerry._internal.validation import quote, suggest
from skerry.access.urls import is_remote, redacted
from skerry.cli.readers import Reader
from skerry.errors import NotFoundError, UsageError
from skerry.schema.records import Job, ResultFilter


def checked(
    reader: Reader,
    job: Job,
    labels: list[str] | None,
    min_score: float | None,
    source: str | None,
    *,
    where: list[str] | None = None,
    failed: bool,
    skipped: bool,
    others: Sequence[Job] = (),
) -> ResultFilter:
    """The filter, after a hint for each label that neither the job nor `others` have found."""
    status = "failed" if failed else None
    only = ResultFilter.parse(
        label=labels, min_score=min_score, source=source, status=status, where=where
    )
    if skipped and only != ResultFilter():
        raise UsageError("skipped files have no results to filter; give --skipped alone")
    if failed and (labels or min_score is not None):
        raise UsageError("a failed item has no labels or scores; give --failed alone")
    only.check(job)
    if source is not None:
        only = ResultFilter.parse(**dict(only) | {"source": _as_stored(reader, job, source)})
    known = [each.label for each in reader.summary(job.id).labels] if labels else []
    for label in only.label:
        # A summary leaves out the rarest of very many labels.
        firsts = (next(reader.results(each.id, label=label), None) for each in (job, *others))
        if label not in known and not any(firsts):
            say(f"No item has the label {quote(label)}{_hint(label, known) or '.'}")
    return only


def _as_stored(reader: Reader, job: Job, source: str) -> str:
    """A path may be typed from the current folder, but rows have it whole."""
    path = Path(source).expanduser()
    paths = () if is_remote(source) else (os.path.abspath(path), os.path.realpath(path))  # noqa: PTH100
    for name in dict.fromkeys((source, *paths)):
        if next(reader.results(job.id, source=name), None):
            return name
    example = next(reader.results(job.id), None)
    raise NotFoundError(
        f"--source: job {job.id} has no row for {quote(redacted(source), 300)}"
        + (f". Spell it as the rows do, such as {quote(example['source'], 300)}" if example else "")
    )


def _hint(label: str, known: list[str]) -> str:
    """A class may have a long name, such as "tabby, tabby cat", of which people type a word."""
    word = label.lower()
    holders = [name for name in known if word in name.lower().replace(",", " ").split()]
    if holders:
        return f"; did you mean {' or '.join(map(quote, holders[:3]))}?"
    return suggest(label, known)
