"""Sources and results are stored once, and jobs refer to them. Rows that were copies are shared.

It is one transaction, so an interruption leaves the database as it was. Outputs never leave the
database, and all else passes through memory a batch at a time.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import JSON, SERIAL, SOURCE, optional, required

revision = "0017"
down_revision = "0016"

_AT_ONCE, _BYTES_AT_ONCE = 500, 4_000_000
_PART_ROWS, _BLOCK_ENTRIES, _SCORE_BINS = 16_384, 4096, 20
_FRAMES, _UNLISTED = "\ufffeframes", "\ufffeunlisted"
_BIG, _INT, _TEXT, _REAL = sa.BigInteger, sa.Integer, sa.Text, sa.Double
_PLAIN = (
    "frame, time, width, height, decode_ms, decode_scale, run_ms, decoder, provenance_id, "
    "status, error"
)
_OF_SOURCES = "FROM results WHERE job_id = :job AND source IN :names"
_COUNTS = "job_id, kind, term, name, total, example"
_ID = (
    "r.id + coalesce(l.item_shift, "
    "CASE WHEN l.commit_id IS NULL THEN 0 ELSE CAST(l.job_key AS bigint) << 40 END)"
)
_PLACE = f"{_ID} AS item_id, j.id AS job_id, j.name AS job_name, s.source, r.frame, r.time"
_ROWS = (
    'FROM jobs j JOIN result_links l ON l.job_key = j."key" '
    "JOIN result_sets s ON s.id = l.set_id JOIN result_rows r ON r.set_id = l.set_id"
)
_LIVE = "WHERE NOT j.deleted"


def upgrade() -> None:
    connection = op.get_bind()
    on_sqlite = connection.dialect.name == "sqlite"
    if on_sqlite:
        driver: Any = connection.connection.driver_connection
        driver.create_function("md5", 1, lambda text: text and _digest(text))
    else:  # Without statistics, PostgreSQL would read a whole table for each batch.
        op.execute("ANALYZE sources, results, chunks, checksums")
    _set_aside(on_sqlite)
    _give_jobs_keys(on_sqlite)
    mover = _Mover(connection, _create_tables())
    for job in _paged(
        'SELECT "key", id, CAST(roles AS text) AS roles FROM jobs '
        'WHERE NOT deleted AND "key" > :after ORDER BY "key"'
    ):
        mover.move(job)
    if not on_sqlite:
        op.execute("ANALYZE result_sets, result_rows")
    _count_sets()
    op.execute(
        "INSERT INTO result_terms (part, term, source, frame, set_id, row_id, score) "
        f"SELECT r.set_id / {_PART_ROWS}, t.term, t.source, t.frame, r.set_id, r.id, t.score "
        "FROM old_terms t JOIN result_rows r ON r.id = t.result_id"
    )
    op.execute(f"INSERT INTO result_counts ({_COUNTS}, slot) SELECT {_COUNTS}, 0 FROM old_counts")
    for table, ids in (("result_rows", mover.commit_ids), ("source_entries", mover.entry_ids)):
        if on_sqlite:
            _run("DELETE FROM sqlite_sequence WHERE name = :table", table=table)
            _run("INSERT INTO sqlite_sequence VALUES (:table, :last)", table=table, last=next(ids))
        else:
            _run(f"SELECT setval('{table}_id_seq', :last)", last=next(ids))
    _drop_old_tables(on_sqlite)
    for name, query in _views(on_sqlite).items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _run(sql: str, **values: Any) -> sa.CursorResult[*tuple[Any, ...]]:
    lists: list[Any] = [
        sa.bindparam(k, expanding=True) for k, v in values.items() if isinstance(v, list)
    ]
    return op.get_bind().execute(sa.text(sql).bindparams(*lists), values)


def _paged(sql: str, **values: Any) -> Iterator[Any]:
    for page in _pages(sql, **values):
        yield from page


def _pages(sql: str, **values: Any) -> Iterator[Sequence[Any]]:
    """The query sorts by its first column, and takes the rows in which that is over `:after`."""
    after = -1
    while page := _run(f"{sql} LIMIT {_AT_ONCE}", after=after, **values).all():
        yield page
        after = page[-1][0]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def _set_aside(on_sqlite: bool) -> None:
    for view in ("items", "detections"):
        op.execute(f"DROP VIEW {view}")
    # Its offers are for the code of an earlier release, so no job could take one.
    op.drop_table("reusable")
    op.drop_index("ix_result_terms_score")
    for name in ("terms", "counts"):
        if not on_sqlite:  # The names of PostgreSQL's keys belong to the schema.
            op.drop_constraint(f"pk_result_{name}", f"result_{name}")
        op.rename_table(f"result_{name}", f"old_{name}")
    op.execute("CREATE TEMPORARY TABLE seen (digest text PRIMARY KEY, id bigint)")


def _give_jobs_keys(on_sqlite: bool) -> None:
    op.execute("ALTER TABLE jobs DROP COLUMN parts")
    op.add_column("jobs", sa.Column("commits", _BIG, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("key", _INT, nullable=False, server_default="0"))
    op.execute(
        'UPDATE jobs SET "key" = o.place FROM (SELECT id, row_number() OVER (ORDER BY created_at, '
        "id) AS place FROM jobs) o WHERE o.id = jobs.id"
    )
    op.create_index("ix_jobs_key", "jobs", ["key"], unique=True)
    if not on_sqlite:
        op.execute("CREATE SEQUENCE job_keys")
        op.execute("SELECT setval('job_keys', count(*) + 1, false) FROM jobs")


def _create_tables() -> dict[str, sa.Table]:
    tables = {}

    def table(name: str, key: str, *parts: Any, by: str = "", **options: Any) -> None:
        primary = sa.PrimaryKeyConstraint(*key.split(), name=f"pk_{name}")
        tables[name] = op.create_table(name, *parts, primary, **options)
        for index in filter(None, by.split(",")):
            op.create_index(f"ix_{name}_{'_'.join(index.split())}", name, index.split())

    def given_id() -> sa.Column[Any]:
        return sa.Column("id", SERIAL, nullable=False, autoincrement=False)

    ordered = sa.JSON(none_as_null=True)
    table(
        "source_entries",
        "id",
        *required(id=SERIAL, source=SOURCE),
        *optional(fingerprint=_TEXT),
        *required(unlisted=sa.Boolean),
        *optional(columns=ordered, frames=ordered),
        by="source",
        sqlite_autoincrement=True,
    )
    table(
        "job_sources",
        "job_key number",
        *required(job_key=_INT, number=_INT, entry_id=_BIG),
        *optional(address=_TEXT, split_as=_TEXT),
        sqlite_with_rowid=False,
    )
    op.execute("CREATE INDEX ix_job_sources_entries ON job_sources (job_key, (entry_id >> 4))")
    table(
        "source_blocks",
        "block job_key",
        *required(block=_BIG, job_key=_INT),
        by="job_key",
        sqlite_with_rowid=False,
    )
    table(
        "result_sets",
        "id",
        given_id(),
        *optional(original_id=_BIG),
        *required(items=_INT, failed=_INT, has_artifacts=sa.Boolean, source=SOURCE),
        *optional(key=_TEXT, fingerprint=_TEXT, checksum=_TEXT),
        *required(roles=_TEXT),
        *optional(counts=ordered),
        by="source",
    )
    table(
        "result_rows",
        "id",
        *required(id=SERIAL, set_id=_BIG),
        *optional(commit_id=_BIG),
        *required(frame=_INT, size=_INT),
        *optional(time=_REAL, width=_INT, height=_INT),
        *optional(decode_ms=_REAL, decode_scale=_REAL, run_ms=_REAL, decoder=_TEXT),
        *required(provenance_id=_TEXT, status=_TEXT),
        *optional(error=_TEXT, detections=JSON, outputs=JSON),
        sa.UniqueConstraint("set_id", "frame", name="uq_result_rows_set_id_frame"),
        by="commit_id,provenance_id",
        sqlite_autoincrement=True,
    )
    table(
        "result_links",
        "job_key set_id",
        *required(job_key=_INT, number=_INT, set_id=_BIG),
        *optional(commit_id=_BIG, item_shift=_BIG),
        sqlite_with_rowid=False,
    )
    shared = sa.text("commit_id IS NOT NULL")
    op.create_index(
        "ix_result_links_commit_id",
        "result_links",
        ["commit_id"],
        sqlite_where=shared,
        postgresql_where=shared,
    )
    table(
        "commits",
        "id",
        given_id(),
        *required(number=_BIG, items=_BIG, job_key=_INT),
        sa.UniqueConstraint("job_key", "number", name="uq_commits_job_key_number"),
    )
    table(
        "result_terms",
        "part term source frame set_id",
        *required(part=_BIG, term=_BIG, source=SOURCE, frame=_INT, set_id=_BIG, row_id=_BIG),
        *optional(score=_REAL),
        sqlite_with_rowid=False,
    )
    scored = sa.text("score IS NOT NULL")
    op.create_index(
        "ix_result_terms_score",
        "result_terms",
        ["part", "term", "score"],
        sqlite_where=scored,
        postgresql_where=scored,
    )
    table(
        "job_parts",
        "job_key part slot",
        *required(job_key=_INT, part=_BIG, slot=_INT),
        *required(items=_BIG, first_commit=_BIG, last_commit=_BIG),
        *required(first_source=SOURCE, last_source=SOURCE),
        by="part",
        sqlite_with_rowid=False,
    )
    table(
        "result_counts",
        "job_id kind term slot",
        *required(job_id=_TEXT, kind=_TEXT, term=_BIG, slot=_INT, name=_TEXT, total=_BIG),
        *optional(example=_TEXT),
    )
    if op.get_bind().dialect.name == "postgresql":
        for index in ("pk_job_sources", "ix_job_sources_entries", "pk_result_links"):
            op.execute(f"ALTER INDEX {index} SET (fillfactor = 100)")
    return tables


class _Mover:
    """Rows keep their ids, and a set takes that of its first row."""

    def __init__(self, connection: sa.Connection, tables: dict[str, sa.Table]) -> None:
        self._connection, self._tables = connection, tables
        self.commit_ids = count(_run("SELECT coalesce(max(id), 0) + 1 FROM results").scalar_one())
        self.entry_ids = count(1)

    def move(self, job: Any) -> None:
        roles = json.loads(job.roles or "null")
        hashed = hashlib.sha256(json.dumps(roles).encode()).hexdigest()[:16] if roles else ""
        blocks: set[int] = set()
        parts: dict[int, dict[str, Any]] = {}
        commits = 0
        listing = (
            'SELECT number, source, fingerprint, CAST("columns" AS text) AS listed, address '
            "FROM sources WHERE job_id = :job AND number > :after ORDER BY number"
        )
        for sources in _pages(listing, job=job.id):
            blocks.update(entry // _BLOCK_ENTRIES for entry in self._move_sources(job, sources))
            commit = next(self.commit_ids)
            if sets := self._move_results(job, hashed, sources, commit):
                commits += 1
                row = {"id": commit, "job_key": job.key, "number": commits}
                self._insert("commits", [row | {"items": sum(each["items"] for each in sets)}])
            for each in sets:
                name, number = each["source"], each["id"] // _PART_ROWS
                new = {"part": number, "items": 0, "first_commit": commit}
                part = parts.setdefault(number, new | {"first_source": name, "last_source": name})
                part["items"] += each["items"]
                part["first_source"] = min(part["first_source"], name)
                part |= {"last_commit": commit, "last_source": max(part["last_source"], name)}
        self._insert("source_blocks", [{"block": block, "job_key": job.key} for block in blocks])
        self._insert("job_parts", [p | {"job_key": job.key, "slot": 0} for p in parts.values()])
        _run("UPDATE jobs SET commits = :commits WHERE id = :job", commits=commits, job=job.id)

    def _insert(self, table: str, rows: list[dict[str, Any]]) -> None:
        if rows:
            self._connection.execute(sa.insert(self._tables[table]), rows)

    def _seen(self, digests: list[str]) -> dict[str, int]:
        rows = _run("SELECT digest, id FROM seen WHERE digest IN :all", all=digests or [""])
        return {row.digest: row.id for row in rows}

    def _remember(self, ids: dict[str, int]) -> None:
        if ids:
            seen = sa.table("seen", sa.column("digest"), sa.column("id"))
            rows = [{"digest": digest, "id": each} for digest, each in ids.items()]
            self._connection.execute(sa.insert(seen), rows)

    def _move_sources(self, job: Any, sources: Sequence[Any]) -> list[int]:
        digests = [_digest(repr(("entry", s.source, s.fingerprint, s.listed))) for s in sources]
        ids = self._seen(digests)
        new = {d: source for d, source in zip(digests, sources, strict=True) if d not in ids}
        ids |= (made := {digest: next(self.entry_ids) for digest in new})
        self._remember(made)
        self._insert("source_entries", [_entry(s) | {"id": ids[d]} for d, s in new.items()])
        rows = [
            {"job_key": job.key, "number": s.number, "entry_id": ids[d], "address": s.address}
            for d, s in zip(digests, sources, strict=True)
        ]
        self._insert("job_sources", rows)
        return list(ids.values())

    def _move_results(
        self, job: Any, roles: str, sources: Sequence[Any], commit: int
    ) -> list[dict[str, Any]]:
        """Returns the sets that the job now has for these sources."""
        listed = {source.source: source for source in sources}
        span = {"job": job.id, "first": sources[0].number, "last": sources[-1].number}
        checksums, unfinished = _checksums(span), _unfinished(span)
        found = []
        for each, content in _sets(job.id, list(listed)):
            source = listed[each["source"]]
            each |= {"fingerprint": source.fingerprint, "checksum": checksums.get(source.number)}
            each |= {"roles": roles, "has_artifacts": True}  # It may. Only reuse asks.
            # One that its job may yet change stays its own.
            finished = not each["failed"] and source.number not in unfinished
            alike = _digest(repr((content, *(v for k, v in each.items() if k != "id"))))
            found.append((each, alike if finished else ""))
        shared = self._seen([digest for _, digest in found])
        new = [(each, digest) for each, digest in found if digest not in shared]
        self._remember({digest: each["id"] for each, digest in new if digest})
        self._insert("result_sets", [each for each, _ in new])
        _copy_rows(job.id, [each["source"] for each, digest in new if digest], None)
        _copy_rows(job.id, [each["source"] for each, digest in new if not digest], commit)
        links = []
        for each, digest in found:
            own_id, each["id"] = each["id"], shared.get(digest, each["id"])
            link = {"job_key": job.key, "number": listed[each["source"]].number}
            link |= {"set_id": each["id"], "commit_id": commit if digest else None}
            links.append(link | {"item_shift": own_id - each["id"] if digest else None})
        self._insert("result_links", links)
        return [each for each, _ in found]


def _entry(source: Any) -> dict[str, Any]:
    columns, frames = json.loads(source.listed or "null"), None
    unlisted = _UNLISTED in (columns or ())
    if unlisted:
        columns = {name: value for name, value in columns.items() if name != _UNLISTED} or None
    elif _FRAMES in (columns or ()):
        frames = columns[_FRAMES]
        columns = next(iter(frames.values())) if len(frames) == 1 else None
    known = {"source": source.source, "fingerprint": source.fingerprint}
    return known | {"unlisted": unlisted, "columns": columns, "frames": frames}


def _checksums(span: dict[str, Any]) -> dict[int, str | None]:
    """A chunk that ran a source again comes after the one that ran it before."""
    query = (
        "SELECT start, checksums FROM checksums WHERE job_id = :job AND start <= :last "
        "AND stop > :first ORDER BY start, chunk_id"
    )
    return {
        number: checksum or None
        for start, checksums in _run(query, **span)
        for number, checksum in enumerate(checksums.split(","), start)
    }


def _unfinished(span: dict[str, Any]) -> set[int]:
    query = (
        "SELECT start, stop FROM chunks WHERE job_id = :job AND state IN ('pending', 'running') "
        "AND start <= :last AND stop > :first"
    )
    return {
        number
        for start, stop in _run(query, **span)
        for number in range(max(start, span["first"]), min(stop, span["last"] + 1))
    }


def _sets(job_id: str, names: list[str]) -> list[tuple[dict[str, Any], str]]:
    """Each with the digest of its rows. That covers their ids, less the first, which views show."""
    hashed = "md5(CAST(outputs AS text)), md5(CAST(detections AS text))"
    query = sa.text(f"SELECT source, id, {_PLAIN}, {hashed} {_OF_SOURCES} ORDER BY source, frame")
    query = query.bindparams(sa.bindparam("names", expanding=True))
    rows = op.get_bind().execute(
        query.execution_options(yield_per=2000), {"job": job_id, "names": names}
    )
    found = []
    for name, its_rows in groupby(rows, key=lambda row: row[0]):
        content, first = hashlib.sha256(), None
        each: dict[str, Any] = {"source": name, "items": 0, "failed": 0}
        for row in its_rows:
            first = first or row.id
            content.update(ascii((row.id - first, *row[2:])).encode())
            each["id"] = min(each.get("id", row.id), row.id)
            each["items"] += 1
            each["failed"] += row.error is not None
        found.append((each, content.hexdigest()))
    return found


def _copy_rows(job_id: str, names: list[str], commit: int | None) -> None:
    if names:
        _run(
            f"INSERT INTO result_rows (id, set_id, commit_id, size, {_PLAIN}, detections, outputs) "
            "SELECT r.id, x.set_id, CAST(:commit AS bigint), "
            f"coalesce(length(CAST(outputs AS text)), 0), {_PLAIN}, detections, outputs "
            f"FROM (SELECT id, min(id) OVER (PARTITION BY source) AS set_id {_OF_SOURCES}) x "
            "JOIN results r ON r.id = x.id",
            job=job_id,
            names=names,
            commit=commit,
        )


def _count_sets() -> None:
    sets = sa.table("result_sets", sa.column("id"), sa.column("counts", sa.JSON()))
    change = sa.update(sets).where(sets.c.id == sa.bindparam("which"))
    for page in _pages("SELECT id FROM result_sets WHERE id > :after AND roles <> '' ORDER BY id"):
        changes = []
        for set_id, rows in groupby(_detections([row.id for row in page]), key=lambda row: row[0]):
            labels: Counter[str] = Counter()
            scores: Counter[int] = Counter()
            for label, score, *_ in (each for _, text in rows for each in json.loads(text)):
                if label is not None:
                    labels[label] += 1
                if score is not None and 0 <= score <= 1:
                    scores[min(int(score * _SCORE_BINS), _SCORE_BINS - 1)] += 1
            changes.append({"which": set_id, "counts": {"labels": labels, "scores": scores}})
        if changes:
            op.get_bind().execute(change, changes)


def _detections(sets: list[int]) -> Iterator[Any]:
    ours = "FROM result_rows WHERE set_id IN :sets AND detections IS NOT NULL"
    largest = _run(f"SELECT max(size) {ours}", sets=sets).scalar() or 1
    query = sa.text(f"SELECT set_id, CAST(detections AS text) {ours} ORDER BY set_id, frame")
    query = query.bindparams(sa.bindparam("sets", expanding=True))
    few = min(_BYTES_AT_ONCE // largest + 1, 2000)
    yield from op.get_bind().execute(query.execution_options(yield_per=few), {"sets": sets})


def _drop_old_tables(on_sqlite: bool) -> None:
    op.drop_table("sources")  # Its pages are overwritten, as they may hold the secrets of URLs.
    if on_sqlite:  # Overwriting these would make the log as large as the database.
        op.execute("PRAGMA secure_delete = FAST")
    for table in ("old_terms", "old_counts", "results", "checksums", "seen"):
        op.drop_table(table)
    if on_sqlite:
        op.execute("PRAGMA secure_delete = ON")


def _views(on_sqlite: bool) -> dict[str, str]:
    if on_sqlite:
        length, elements, number = "json_array_length", "json_each(r.detections) d", "d.key"
        label, *rest = (f"json_extract(d.value, '$[{place}]')" for place in range(6))
        of_frame = "json_extract(e.frames, '$.\"' || r.frame || '\"')"
    else:
        length, number = "jsonb_array_length", "d.place - 1"
        elements = "jsonb_array_elements(r.detections) WITH ORDINALITY d(value, place)"
        label, *rest = (f"d.value ->> {place}" for place in range(6))
        of_frame = "e.frames -> CAST(r.frame AS text)"
    named = zip(rest, ("score", "x", "y", "width", "height"), strict=True)
    numbers = ", ".join(f"CAST({value} AS double precision) AS {name}" for value, name in named)
    columns = (
        f'(SELECT coalesce(e."columns", {of_frame}) FROM source_entries e WHERE e.id = '
        "(SELECT m.entry_id FROM job_sources m WHERE m.job_key = l.job_key AND m.number = l.number)"
        ') AS "columns"'
    )
    return {
        "items": f"SELECT {_PLACE}, r.width, r.height, r.status, r.error, "
        f"coalesce({length}(r.detections), 0) AS detections, r.outputs, {columns}, "
        f"r.decode_ms, r.run_ms {_ROWS} {_LIVE}",
        "detections": f"SELECT {_PLACE}, {number} AS number, CAST({label} AS text) AS label, "
        f"{numbers} {_ROWS} CROSS JOIN {elements} {_LIVE}",
        "results": f"SELECT {_ID} AS id, j.id AS job_id, s.source, r.frame, r.time, r.width, "
        f"r.height, r.status, r.error, r.outputs, r.detections, {columns}, r.decode_ms, "
        f"r.decoder, r.decode_scale, r.run_ms, r.provenance_id {_ROWS} {_LIVE}",
        "sources": 'SELECT j.id AS job_id, m.number, e.source, e."columns", m.address, '
        "coalesce((SELECT s.fingerprint FROM result_sets s WHERE s.source = e.source AND "
        "(SELECT 1 FROM result_links l WHERE l.job_key = m.job_key AND l.set_id = s.id) = 1), "
        'e.fingerprint) AS fingerprint FROM jobs j JOIN job_sources m ON m.job_key = j."key" '
        f"JOIN source_entries e ON e.id = m.entry_id {_LIVE}",
    }
