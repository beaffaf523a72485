"""What one commit gives a job: rows that it computed, and links to sets that are there.

Nothing here needs the job's lock but `Commit.publish`, which is one statement.
"""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection

from skerry.schema.detections import Detection, detections
from skerry.schema.events import events
from skerry.storage.blobs import references
from skerry.storage.db.bulk_insert import insert_stored, new_ids
from skerry.storage.db.database import insert_new, unanswered
from skerry.storage.db.statements import run
from skerry.storage.results import result_index, result_rows, result_sets, vector_blocks
from skerry.storage.results import result_terms as terms
from skerry.storage.results.result_index import Counts, Filed
from skerry.storage.results.result_rows import NewResult, Provenance
from skerry.storage.tables import (
    ProvenanceRow,
    ResultLinkRow,
    ResultRow,
    ResultSetRow,
)
from skerry.storage.tables.encoding import dumps, loads, storable

SLOTS = 16  # On PostgreSQL, so many commits of one job can add to its counts at once.

_PLAIN = ("frame", "time", "width", "height", "decode_ms", "decode_scale", "run_ms", "decoder")
_VALUES = (*_PLAIN, "provenance_id", "status", "error", "size", "detections", "events", "outputs")
_EVENT = itemgetter("name", "kind", "label", "track", "dwell")
_SET = ("id", "original_id", "items", "failed", "source", "key", "fingerprint", "checksum")
_SHARED = (
    'SELECT id, original_id, items, source, "key", fingerprint, checksum, roles, has_artifacts, '
    "CAST(counts AS text) AS counts FROM result_sets"
)

Roles = Mapping[str, str]


class Version(NamedTuple):
    """What a set was computed from. With a `key`, and no failed row, later jobs may link to it."""

    key: str | None = None
    fingerprint: str | None = None
    checksum: str | None = None


class _Row(NamedTuple):
    values: tuple[Any, ...]  # As stored, for `_VALUES`.
    filed: Filed
    vector: Any = None  # To be packed, in place of its outputs.

    @property
    def frame(self) -> int:
        return int(self.values[0])


@dataclass
class _Source:
    rows: list[_Row] = field(default_factory=list)
    failures: list[NewResult] = field(default_factory=list)
    counts: str | None = None
    has_artifacts: bool = False


class Prepared:
    """New rows, with all the work done on them that needs no transaction."""

    def __init__(
        self, roles: Roles | None, rows: Sequence[NewResult], made: Provenance, task: str | None
    ) -> None:
        names = next((list(row.outputs) for row in rows if row.outputs), None)
        made = replace(made, output_names=names)
        self.roles, self.provenance = roles or {}, {"id": made.id, **asdict(made)}
        self.ids_needed = 1 + len(rows)  # The first is the commit's.
        self.sources: dict[str, _Source] = {}
        by_source: dict[str, list[NewResult]] = {}
        for row in rows:
            by_source.setdefault(storable(row.source), []).append(row)
        for name, its_rows in by_source.items():
            source, counts = _Source(), Counts()
            for row in its_rows:
                plain = [getattr(row, column) for column in _PLAIN]
                vector = vector_blocks.packable(row.outputs) if task == "embed" else None
                if vector is not None and row.error is None:
                    packed = (*plain, made.id, "ok", None, vector.nbytes, None, None, None)
                    source.rows.append(_Row(packed, counts.found(()), vector))
                    continue
                text = None if row.outputs is None else dumps(row.outputs)
                source.has_artifacts |= '"artifact"' in (text or "")
                if row.error is None:
                    source.rows.append(_succeeded(plain, made.id, row.outputs, text, roles, counts))
                    continue
                error = storable(row.error)
                values = (*plain, made.id, "failed", error, len(text or ""), None, None, text)
                source.rows.append(
                    _Row(values, {terms.FAILED: None, counts.failure(error, name): None})
                )
                source.failures.append(replace(row, error=error))
            source.counts = counts.encoded()
            self.sources[name] = source


def _succeeded(
    plain: Sequence[Any], made: str, outputs: Any, text: Any, roles: Roles | None, counts: Counts
) -> _Row:
    found = detections(outputs, roles) if roles else ()
    packed = list(map(_packed, found))
    happened = list(map(_EVENT, events(outputs, roles, found))) if roles else None
    read = (dumps(each) if each else None for each in (packed, happened))
    return _Row((*plain, made, "ok", None, len(text or ""), *read, text), counts.found(packed))


def _packed(found: Detection) -> list[Any]:
    packed = [found["label"], found["score"], *(found["box"] or ())]
    return [*packed, track] if (track := found.get("track")) else packed


def _in_block(stored: tuple[Any, ...], blocks: Mapping[int, int]) -> tuple[Any, ...]:
    """A row that starts with its id and ends with its outputs gains its block, if it has one."""
    block = blocks.get(stored[0])
    outputs = stored[-1] if block is None else vector_blocks.reference(block, stored[0])
    return (*stored[:-1], outputs, block)


def _hash_of(roles: Roles) -> str:
    """Their order counts, since it is that of the detections."""
    return hashlib.sha256(json.dumps(roles).encode()).hexdigest()[:16] if roles else ""


class Commit:
    """In one transaction: `add` and `link`, then `close`, and under the job's lock `publish`.

    Rows are locked in one order by all: shared sets, the job's parts, its counts, the job.
    """

    def __init__(
        self, connection: Connection, job_id: str, job_key: int, new: Prepared, ids: Sequence[int]
    ) -> None:
        """`ids` are new ones of result rows, as many as `new` needs."""
        self._connection, self._job_id, self._job, self._new = connection, job_id, job_key, new
        self._roles = _hash_of(new.roles)
        self._id, *self._row_ids = ids
        self._counts = Counts()
        self._links: list[tuple[int, int, int, int | None]] = []
        self._gained: dict[int, tuple[str, int]] = {}
        self.ok = self.failed = self.reused = 0  # `ok` leaves out the reused.

    def add(
        self, numbers: Mapping[str, int], versions: Mapping[str, Version], begun: Collection[str]
    ) -> None:
        """Store the new rows. The sources in `begun` may have earlier ones, and must be locked."""
        connection, ids = self._connection, iter(self._row_ids)
        growing = result_sets.of_sources(connection, self._job, begun) if begun else {}
        sets, placed = [], []
        for name, source in self._new.sources.items():
            rows, failures, known = source.rows, source.failures, growing.get(name)
            ends_in_failure = known and known.failed and rows[-1].frame == -1
            if ends_in_failure and self._merge_failure(known, failures[-1]):
                rows, failures = rows[:-1], failures[:-1]
            if not rows:
                continue
            numbered = [(next(ids), row) for row in rows]
            set_id = known.id if known else numbered[0][0]
            placed += [(name, set_id, row_id, row) for row_id, row in numbered]
            if known:
                self._grow(known, len(rows), len(failures), source)
            else:
                key, *version = versions.get(name, Version())
                shape = (set_id, None, len(rows), len(failures), name, None if failures else key)
                sets.append((*shape, *version, self._roles, source.has_artifacts, source.counts))
                self._links.append((self._job, numbers[name], set_id, None))
            self._gained[set_id] = name, len(rows)
            self._counts.add_encoded(source.counts)
            for failure in failures:
                self._counts.failure(failure.error or "", name)
            self.ok += len(rows) - len(failures)
            self.failed += len(failures)
        if placed:
            with unanswered(connection):
                connection.execute(insert_new(connection, ProvenanceRow), self._new.provenance)
                self._insert_sets(sets)
                self._insert_rows(placed, self._id)

    def _insert_sets(self, sets: list[tuple[Any, ...]]) -> None:
        names = (*_SET, "roles", "has_artifacts", "counts")
        insert_stored(self._connection, ResultSetRow, names, sets)

    def _insert_rows(self, rows: list[tuple[str, int, int, _Row]], commit_id: int | None) -> None:
        stored = [(row_id, set_id, commit_id, *row.values) for _, set_id, row_id, row in rows]
        names: Sequence[str] = ("id", "set_id", "commit_id", *_VALUES)
        if vectors := {row_id: row.vector for _, _, row_id, row in rows if row.vector is not None}:
            blocks = vector_blocks.store(self._connection, vectors)
            names, stored = (*names, "vector_block"), [_in_block(row, blocks) for row in stored]
        insert_stored(self._connection, ResultRow, names, stored)
        filed = ((name, row.frame, set_id, row_id, row.filed) for name, set_id, row_id, row in rows)
        result_index.file(self._connection, filed)
        outputs = ((set_id, row.values[-1]) for _, set_id, _, row in rows)
        references.add(self._connection, references.of_outputs(outputs))

    def _grow(self, known: Any, items: int, failed: int, added: _Source) -> None:
        counts = Counts()
        counts.add_encoded(known.counts)
        counts.add_encoded(added.counts)
        json = ":counts" if self._connection.dialect.name == "sqlite" else "CAST(:counts AS json)"
        change = (
            "UPDATE result_sets SET items = items + :items, failed = failed + :failed, "
            f"has_artifacts = has_artifacts OR :artifacts, counts = {json} WHERE id = :id"
        )
        given = {"items": items, "failed": failed, "counts": counts.encoded()}
        run(self._connection, change, id=known.id, artifacts=added.has_artifacts, **given)

    def _merge_failure(self, known: Any, failure: NewResult) -> bool:
        """Several segments of a video may fail, but it has one failed row: the earliest failure's.

        Returns whether it had one already.
        """
        query = "SELECT id, time, error FROM result_rows WHERE set_id = :id AND frame = -1"
        row = run(self._connection, query, id=known.id).first()
        if row is not None and (failure.time or 0) < (row.time or 0):
            change = "UPDATE result_rows SET time = :time, error = :error WHERE id = :id"
            run(self._connection, change, id=row.id, time=failure.time, error=failure.error)
            run(
                self._connection,
                "UPDATE result_terms SET term = :new WHERE part = :part AND term = :old "
                "AND source = :source AND frame = -1 AND set_id = :id",
                old=self._counts.failure(row.error, known.source, -1),
                new=self._counts.failure(failure.error or "", known.source),
                part=result_index.part_of(known.id),
                source=known.source,
                id=known.id,
            )
        return row is not None

    def link(self, wanted: Mapping[int, tuple[int, str]]) -> set[int]:
        """Give sources, by number, each a finished set and its file's present fingerprint.

        Returns the numbers of those whose set has been deleted meanwhile. The lock makes any
        later deletion wait, and see the link.
        """
        if not wanted:
            return set()
        query = f"{_SHARED} WHERE id IN :ids[bigint] ORDER BY id FOR KEY SHARE"
        rows = run(self._connection, query, ids=[set_id for set_id, _ in wanted.values()])
        found = {row.id: row for row in rows}
        others = self._by_our_roles([row for row in found.values() if row.roles != self._roles])
        moved = set()
        for number, (set_id, fingerprint) in wanted.items():
            if set_id in found:
                taken = others.get(set_id, found[set_id])
                self._links.append((self._job, number, taken.id, self._id))
                self._gained[taken.id] = taken.source, taken.items
                self._counts.add_encoded(taken.counts)
                self.reused += taken.items
                both = (found[set_id], taken)
                moved |= {(row.id, fingerprint) for row in both if row.fingerprint != fingerprint}
        for set_id, fingerprint in sorted(moved):  # Then the next job need not read the file.
            change = "UPDATE result_sets SET fingerprint = :fingerprint WHERE id = :id"
            run(self._connection, change, id=set_id, fingerprint=fingerprint)
        return {number for number, (set_id, _) in wanted.items() if set_id not in found}

    def _by_our_roles(self, sets: list[Any]) -> dict[int, Any]:
        """Their outputs hold, but mean other things here. Each meaning is stored and filed once."""
        if not sets:
            return {}
        query = f"{_SHARED} WHERE source IN :names[text] AND roles = :roles"
        query += " FOR KEY SHARE SKIP LOCKED"  # To wait, out of order, could deadlock.
        rows = run(self._connection, query, names=[row.source for row in sets], roles=self._roles)
        known = {row.original_id or row.id: row for row in rows}
        return {row.id: known.get(row.original_id or row.id) or self._copy(row) for row in sets}

    def _copy(self, old: Any) -> Any:
        """Read a set again by this job's roles, a page at a time."""
        connection, counts = self._connection, Counts()
        listing = "SELECT id, size FROM result_rows WHERE set_id = :id ORDER BY frame"
        query = (
            f"SELECT {', '.join(_PLAIN)}, provenance_id, CAST(outputs AS text), id, vector_block "
            "FROM result_rows WHERE id IN :ids[bigint] ORDER BY frame"
        )
        ids = list(new_ids(connection, ResultRow, old.items))
        unused = iter(ids)
        for page in result_rows.in_pages(run(connection, listing, id=old.id).all()):
            found, rows = run(connection, query, ids=page).all(), []
            vectors = vector_blocks.read(connection, (row.vector_block for row in found))
            for *plain, made, text, row_id, block in found:
                text = text if block is None else dumps(vector_blocks.outputs_of(vectors[row_id]))
                outputs = text and loads(text)
                rows.append(_succeeded(plain, made, outputs, text, self._new.roles, counts))
            self._insert_rows([(old.source, ids[0], next(unused), row) for row in rows], None)
        shape = (ids[0], old.original_id or old.id, old.items, 0, old.source)
        version = (old.key, old.fingerprint, old.checksum)
        self._insert_sets([(*shape, *version, self._roles, old.has_artifacts, counts.encoded())])
        return run(connection, f"{_SHARED} WHERE id = :id", id=ids[0]).one()

    def close(self) -> None:
        connection = self._connection
        names = ("job_key", "number", "set_id", "commit_id")
        links = sorted(self._links, key=lambda link: link[2])
        # Commits that mostly link are few, and a night must not pay for each label many times.
        spread = connection.dialect.name != "sqlite" and self.reused <= self.ok
        slot = hash((self._id,)) % SLOTS if spread else 0
        if self.reused:
            self._counts.spare_labels(connection, self._job_id)
        with unanswered(connection):
            insert_stored(connection, ResultLinkRow, names, links)
            result_index.note_parts(connection, self._job, slot, self._id, self._gained)
            self._counts.save(connection, self._job_id, slot)

    @property
    def items(self) -> int:
        return self.ok + self.failed + self.reused

    def publish(self) -> None:
        """Take the number to which this transaction has raised the job's `commits`."""
        if self.items:
            numbered = (
                "INSERT INTO commits (id, number, items, job_key) "
                'SELECT :id, commits, :items, "key" FROM jobs WHERE id = :job'
            )
            with unanswered(self._connection):
                run(self._connection, numbered, id=self._id, items=self.items, job=self._job_id)
