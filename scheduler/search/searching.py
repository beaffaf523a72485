"""Exact search over the embeddings of a job, or of a schedule's days."""

import hashlib
import heapq
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np

from skerry._internal.validation import quote
from skerry.access.policy import AccessPolicy
from skerry.access.urls import redacted
from skerry.analysis.moments import moments
from skerry.errors import NotFoundError, UsageError
from skerry.scheduler.exports import formats
from skerry.scheduler.schedules.managing import Schedules
from skerry.scheduler.search.embeddings import Embeddings, open_all
from skerry.scheduler.search.encoder import Encoder, Request
from skerry.schema.export_formats import Format
from skerry.schema.records import Job, ResultFilter
from skerry.schema.search import Hit, Search
from skerry.schema.selections import origin_of
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from skerry.storage.search import items
from skerry.storage.search.index import QUERY, Allowance

_BY_SOURCE = ("video", "videos", "media", "mot")  # These formats take a source's rows in order.
Found = dict[str, Any]  # The fields of a `Hit`, and those that `items.described` adds.


@dataclass(frozen=True)
class Searcher:
    database: Database
    database_url: str
    artifacts: ArtifactStore
    encoder: Encoder

    def answers(self, schedule: str, first: Any, last: Any) -> list[Job]:
        """The current job of each of a schedule's days, oldest first."""
        days = Schedules(self.database).days(schedule, first, last)
        if not (found := [jobs.get(self.database, each.job) for each in days if each.job]):
            raise NotFoundError(f"the schedule {schedule} has no answer for those days")
        return found

    def hits(self, among: Sequence[Job], search: Search, read: int | None = None) -> dict[str, Any]:
        """The fields of a `HitList`. With `read`, about so many rows are cached, and no more."""
        allowance = Allowance() if read is None else Allowance(read)
        try:
            found = self._found(among, search, allowance)
        except NotFoundError:
            if not allowance.unread:
                raise
            found = []  # The item may be among the rest.
        hits = [{key: hit[key] for key in Hit.model_fields} for hit in found]
        return {"hits": hits, "unread": allowance.unread}

    def export(
        self, among: Sequence[Job], search: Search, format: Format, policy: AccessPolicy | None
    ) -> Generator[bytes, None, None]:
        """The rows of the hits, each with its `score`, as any other rows are exported."""
        found = self._found(among, search, Allowance())
        if format.name in _BY_SOURCE:
            found.sort(key=lambda hit: (hit["source"], hit["frame"]))
        with_hits = {hit["job"] for hit in found}
        among = [job for job in among if job.id in with_hits] or among[-1:]
        only = _filter_of(search, among[-1])
        selection = formats.select_several(self.database, self.artifacts, among, only, None)
        is_taken = "scores" in among[-1].roles.values() or any(
            "score" in h["columns"] for h in found
        )
        column = "search.score" if is_taken else "score"
        rows = _Rows(self.database, {job.id: origin_of(job) for job in among}, found, column)
        ranked = replace(selection, snapshot=rows, policy=policy, added_columns=(column,))
        return formats.stream(ranked, format)

    def _found(self, among: Sequence[Job], search: Search, allowance: Allowance) -> list[Found]:
        query = search.checked().query
        opened = open_all(self.database, self.artifacts, among, query.output, allowance)
        only = _filter_of(search, latest := opened[-1].job if opened else among[-1])
        only.check(latest)
        result_rows.check_columns(self.database, latest, only)
        for field, source in (("like", query.like), ("source", query.source)):
            if source is not None:
                self._vectors_of(field, source, None, opened)
        if not opened:
            return []
        vector = self._vector(search, opened)
        least = query.min_score if query.min_score is not None and only.min_score is None else -2
        ranked = [self._ranked(each, vector, only, query.limit) for each in reversed(opened)]
        merged = heapq.merge(*ranked, key=lambda hit: -hit["score"])
        good = takewhile(lambda hit: hit["score"] >= least, merged)
        return list(islice(_once_each(good), query.limit))

    def _ranked(
        self, its: Embeddings, vector: Any, only: ResultFilter, step: int
    ) -> Iterator[Found]:
        index = its.index
        scores = index.vectors @ vector
        if (passing := items.passing(self.database, index, only)) is not None:
            scores[~passing] = -np.inf
        found = moments(scores, index.records, index.of_set)
        while some := list(islice(found, step)):
            known = items.described(self.database, index, [each.position for each in some])
            for position, score, start, end in some:
                if item := known.get(position):
                    more = {"start": start, "end": end, "day": origin_of(its.job)["day"]}
                    yield item | more | {"score": round(min(max(score, -1), 1), 6)}

    def _vector(self, search: Search, opened: Sequence[Embeddings]) -> Any:
        query, latest = search.query, opened[-1]
        if query.like is not None:
            vectors = self._vectors_of("like", query.like, query.frame, opened)
        else:
            asked = " ".join(query.text.split()) if query.text else search.image or b""
            request = Request(self.database_url, latest.job.id, latest.output, asked, search.name)
            key = asked if isinstance(asked, str) else hashlib.sha256(asked).digest()
            vectors = latest.index.remembered(QUERY, key, partial(self.encoder.embed, request))
        with np.errstate(all="ignore"):  # The regions of one image count alike.
            vector = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).sum(axis=0)
            vector /= np.linalg.norm(vector)
        if not (vector.size and np.isfinite(vector).all()):
            raise UsageError(f"like: the job's graph gives no embedding for {search.name}")
        if vector.size != latest.index.length:
            raise UsageError(
                f"job {latest.job.id} has vectors of {latest.index.length} numbers, and its model "
                f"gives {vector.size} for what to look for. Search by one of its items"
            )
        return vector

    def _vectors_of(
        self, field: str, source: str, frame: int | None, opened: Sequence[Embeddings]
    ) -> Any:
        for index in (its.index for its in reversed(opened)):
            if vectors := index.read_ahead(source, frame):
                return np.array(vectors)
            if len(positions := items.of_source(self.database, index, source)):
                frames = index.records["frame"][positions]
                if len(chosen := positions[frames == (frames[0] if frame is None else frame)]):
                    return index.vectors[chosen]
                nearest = frames[np.abs(frames - frame).argmin()]
                raise NotFoundError(
                    f"frame: frame {frame} of {quote(source, 300)} has no embedding. The nearest "
                    f"that has one is {nearest}"
                )
        what = "no image file, and no item" if field == "like" and frame is None else "no item"
        raise NotFoundError(f"{field}: {quote(redacted(source), 300)} is {what} with an embedding")


def _once_each(hits: Iterator[Found]) -> Iterator[Found]:
    """A file comes from one day only: that on which it scores best, and of equals the latest."""
    days: dict[str, str] = {}
    return (hit for hit in hits if days.setdefault(hit["source"], hit["job"]) == hit["job"])


def _filter_of(search: Search, job: Job) -> ResultFilter:
    only = search.query.filter
    return only if "scores" in job.roles.values() else only.model_copy(update={"min_score": None})


@dataclass(frozen=True)
class _Rows:
    database: Database
    origins: dict[str, dict[str, Any]]
    hits: list[Found]
    column: str  # In which a table has the score.

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for hit in self.hits:
            if row := result_rows.by_id(self.database, hit["job"], hit["row"]):
                row["columns"][self.column] = hit["score"]
                yield row | self.origins[hit["job"]] | {"score": hit["score"]}
