"""Roles, detections, the index and counts of results, and the views `items` and `detections`."""

import hashlib
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import JSON, SOURCE, optional, reference, required

revision = "0008"
down_revision = "0007"

_PART_ROWS = 16_384
_OK, _FAILED = 0, -1
_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"((?:https?|s3|gs|hf)://[^\s?]*)\?[^\s=]*=\S*?(?=!/|[:.,'\")]*(?:\s|$))", re.I)
_ITEM = "r.id AS item_id, r.job_id, j.name AS job_name, r.source, r.frame, r.time"
_LIVE = "results r JOIN jobs j ON j.id = r.job_id"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("roles", sa.JSON()))
    op.add_column("jobs", sa.Column("parts", JSON))
    op.add_column("jobs", sa.Column("indexed", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("results", sa.Column("detections", JSON))
    entries = op.create_table(
        "result_terms",
        *required(job_id=sa.Text, part=sa.Integer, term=sa.BigInteger, source=SOURCE),
        *required(frame=sa.Integer, result_id=sa.BigInteger),
        *optional(score=sa.Double),
        sa.PrimaryKeyConstraint(
            "job_id", "part", "term", "source", "frame", name="pk_result_terms"
        ),
        sqlite_with_rowid=False,
    )
    scored = sa.text("score IS NOT NULL")
    op.create_index(
        "ix_result_terms_score",
        "result_terms",
        ["job_id", "part", "term", "score"],
        sqlite_where=scored,
        postgresql_where=scored,
    )
    counts = op.create_table(
        "result_counts",
        *required(job_id=sa.Text, kind=sa.Text, term=sa.BigInteger, name=sa.Text),
        *required(total=sa.BigInteger),
        *optional(example=sa.Text),
        sa.PrimaryKeyConstraint("job_id", "kind", "term", name="pk_result_counts"),
        reference("result_counts", "job_id", "jobs.id"),
    )
    connection = op.get_bind()
    _file_by_status(connection)
    _file_by_cause(connection, entries, counts)
    _create_views(connection.dialect.name)


def _file_by_status(connection: sa.Connection) -> None:
    op.execute(
        "INSERT INTO result_terms (job_id, part, term, source, frame, result_id) "
        f"SELECT job_id, (row_number() OVER (PARTITION BY job_id ORDER BY id) - 1) / {_PART_ROWS}, "
        f"CASE WHEN error IS NULL THEN {_OK} ELSE {_FAILED} END, source, frame, id "
        "FROM results"
    )
    sizes = "SELECT job_id, min(result_id), count(*) FROM result_terms GROUP BY job_id, part"
    changes: dict[str, dict[str, Any]] = {}
    for job_id, first, count in sorted(connection.execute(sa.text(sizes))):
        change = changes.setdefault(job_id, {"parts": [], "indexed": 0})
        change["parts"].append(first)
        change["indexed"] += count
    jobs = sa.table("jobs", sa.column("id"), sa.column("parts", JSON), sa.column("indexed"))
    for job_id, change in changes.items():
        connection.execute(sa.update(jobs).where(jobs.c.id == job_id).values(change))


def _file_by_cause(connection: sa.Connection, entries: sa.Table, counts: sa.Table) -> None:
    failed = f"FROM result_terms t WHERE t.term = {_FAILED}"
    in_part = sa.text(
        "SELECT t.job_id, t.part, t.source, t.frame, t.result_id, "
        f"(SELECT error FROM results WHERE id = t.result_id) AS error {failed} "
        "AND t.job_id = :job_id AND t.part = :part"
    )
    causes: dict[tuple[str, str], dict[str, Any]] = {}
    for part in connection.execute(sa.text(f"SELECT DISTINCT job_id, part {failed}")).all():
        rows = [row._asdict() for row in connection.execute(in_part, part._asdict())]
        for row in rows:
            cause = _cause_of(row.pop("error"), row["source"])
            row["term"] = _term_of(cause)
            first = {"job_id": part.job_id, "kind": "cause", "term": row["term"], "name": cause}
            first |= {"total": 0, "example": row["source"]}
            causes.setdefault((part.job_id, cause), first)["total"] += 1
        connection.execute(sa.insert(entries), rows)
    if causes:
        connection.execute(sa.insert(counts), list(causes.values()))


def _cause_of(error: str, source: str) -> str:
    """The error without its file's name, which errors of that time spelled in one of two ways."""
    for name in (source, _QUERY.sub(r"\1?...", _USER.sub("", source))):
        error = error.removeprefix(f"{name}: ")
        if "/" in name:
            error = error.replace(name, "the file")
    return error[:500]


def _term_of(cause: str) -> int:
    """The cause comes from the database, so it has nothing that would need escaping."""
    return -2 - (int.from_bytes(hashlib.blake2b(cause.encode(), digest_size=8).digest()) >> 2)


def _create_views(dialect: str) -> None:
    if dialect == "sqlite":
        each, number, part = "json_each(r.detections) d", "d.key", "json_extract(d.value, '$[{}]')"
        count = "json_array_length(r.detections)"
    else:
        each = "jsonb_array_elements(r.detections) WITH ORDINALITY d(value, place)"
        number, part, count = "d.place - 1", "d.value ->> {}", "jsonb_array_length(r.detections)"
    op.execute(
        f"CREATE VIEW items AS SELECT {_ITEM}, r.width, r.height, r.status, r.error, "
        f'coalesce({count}, 0) AS detections, r.outputs, r."columns", r.decode_ms, r.run_ms '
        f"FROM {_LIVE} WHERE NOT j.deleted"
    )
    numbers = ", ".join(
        f"CAST({part.format(place)} AS double precision) AS {name}"
        for place, name in enumerate(("score", "x", "y", "width", "height"), 1)
    )
    op.execute(
        f"CREATE VIEW detections AS SELECT {_ITEM}, {number} AS number, "
        f"CAST({part.format(0)} AS text) AS label, {numbers} "
        f"FROM {_LIVE} CROSS JOIN {each} WHERE NOT j.deleted"
    )
