"""Groups the copies among a job's items, or between two jobs. It changes no file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from skerry._internal.validation import quote
from skerry.analysis import copies
from skerry.errors import UsageError
from skerry.scheduler.search.embeddings import Embeddings, open_all
from skerry.schema.search import Copy, DuplicatesQuery
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.search import items
from skerry.storage.search.index import Allowance
from skerry.worker.interface.embedders import kind_of

# By a config's `model_type`. Each lies between its copies and its unrelated photos.
THRESHOLDS = {"siglip": 0.88, "dinov2": 0.75, "dinov2_with_registers": 0.75}
OTHER_THRESHOLD = 0.92

Item = dict[str, Any]
Place = tuple[int, int]  # Which of the jobs, and a position in its index.


def find(
    database: Database, artifacts: ArtifactStore, job_id: str, query: DuplicatesQuery
) -> dict[str, Any]:
    """As a `GroupList`. It is computed once for the same rows."""
    both = [jobs.get(database, each) for each in (job_id, query.against) if each is not None]
    if both[1:] and both[0].id == both[1].id:
        raise UsageError("against: give another job, or none to compare this one with itself")
    opened = open_all(database, artifacts, both, query.output, Allowance())
    if len(opened) < len(both):
        return _listed([], query.threshold or OTHER_THRESHOLD)
    key = query.threshold, *((e.job.id, e.index.version) for e in opened)
    compute = partial(_find, database, opened, query.threshold)
    return opened[0].index.remembered("groups", key, compute)


def _find(database: Database, opened: list[Embeddings], threshold: float | None) -> dict[str, Any]:
    for each in opened:
        if len(np.unique(each.index.records["row"])) < len(each.index):
            raise UsageError(
                f"the output {quote(each.output)} of job {each.job.id} has several vectors for an "
                "item, and copies are told by one. Run `skerry run embed` on its files"
            )
    if threshold is None:
        kind = kind_of(database, opened[0].job, opened[0].output)
        threshold = THRESHOLDS.get(str(kind), OTHER_THRESHOLD)
    grouping = _between if opened[1:] else _within
    groups = [_as_group(opened, members) for members in grouping(database, opened, threshold)]
    return _listed([group for group in groups if group[1:]], threshold)


def _within(
    database: Database, opened: list[Embeddings], threshold: float
) -> Iterable[dict[Place, Item]]:
    index = opened[0].index
    known = items.described(database, index, range(len(index)))
    order = np.array(sorted(known, key=lambda position: _rank(known[position])), int)
    leaders, groups = copies.originals(index.vectors, order, threshold), defaultdict(list)
    for position in order[leaders[order] != order].tolist():
        groups[int(leaders[position])].append(position)
    for first, others in groups.items():
        yield _one_frame_each({(0, at): known[at] for at in (first, *others)}, opened)


def _between(
    database: Database, opened: list[Embeddings], threshold: float
) -> Iterable[dict[Place, Item]]:
    """Every item that has a copy in the other job is in one group, with its nearest copy there."""
    ours, theirs = (each.index.vectors for each in opened)
    forth = copies.partners(ours, theirs, threshold)
    if not len(leaked := np.flatnonzero(forth >= 0)):
        return
    back = copies.partners(theirs, ours[leaked], threshold)
    groups: dict[int, list[Place]] = {at: [(1, at)] for at in set(forth[leaked].tolist())}
    for at in leaked.tolist():
        groups[forth[at]].append((0, at))
    for at in np.flatnonzero(back >= 0).tolist():
        if at not in groups:
            groups[forth[leaked[back[at]]]].append((1, at))
    places = [place for members in groups.values() for place in members]
    known = [
        items.described(database, each.index, [at for whose, at in places if whose == side])
        for side, each in enumerate(opened)
    ]
    for members in groups.values():
        found = {(side, at): known[side][at] for side, at in members if at in known[side]}
        yield dict(sorted(found.items(), key=lambda pair: (_rank(pair[1]), pair[0])))


def _one_frame_each(members: dict[Place, Item], opened: Sequence[Embeddings]) -> dict[Place, Item]:
    """A video's frames resemble each other, and are no copies. Its most alike one stands for it."""
    vectors = opened[0].index.vectors
    first = next(iter(members))
    best: dict[Any, Place] = {}
    for place in sorted(members, key=lambda p: (p != first, -(vectors[p[1]] @ vectors[first[1]]))):
        item = members[place]
        best.setdefault(place if item["time"] is None else item["source"], place)
    kept = set(best.values())
    return {place: item for place, item in members.items() if place in kept}


def _size(item: Item) -> int | None:
    """A local file's fingerprint starts with its size. A member has that of its archive."""
    size, colon, _ = (item["fingerprint"] or "").partition(":")
    return int(size) if colon and size.isdecimal() and "!/" not in item["source"] else None


def _rank(item: Item) -> tuple[Any, ...]:
    """The best copy has the most pixels, then the largest file, and then the shortest name."""
    pixels = (item["width"] or 0) * (item["height"] or 0)
    return -pixels, -(_size(item) or 0), len(item["source"]), item["source"], item["frame"]


def _as_group(opened: Sequence[Embeddings], members: dict[Place, Item]) -> list[Item]:
    vectors = [opened[side].index.vectors[at] for side, at in members]
    found, group = list(members.values()), []
    for item, vector in zip(found, vectors, strict=True):
        score = round(min(float(vector @ vectors[0]), 1), 6)
        is_same = item["checksum"] and item["checksum"] == found[0]["checksum"] and _size(item)
        equal = bool(is_same and item is not found[0] and score > 1 - copies.SLACK)
        whole = item | {"score": score, "bytes": _size(item), "equal": equal}
        group.append({key: whole[key] for key in Copy.model_fields})
    return group


def _listed(groups: list[list[Item]], threshold: float) -> dict[str, Any]:
    def order(group: list[Item]) -> tuple[Any, ...]:
        likeness = max(item["score"] for item in group[1:])
        has_equal = any(item["equal"] for item in group)
        return not has_equal, -round(likeness, 4), group[0]["source"], group[0]["frame"]

    return {
        "groups": [{"items": group} for group in sorted(groups, key=order)],
        "total": len(groups),
        "copies": sum(len(group) - 1 for group in groups),
        "threshold": threshold,
    }
