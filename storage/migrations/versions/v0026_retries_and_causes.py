"""Keeps the time that a job ran before a retry, and takes the figures out of causes of failure."""

import hashlib
import re

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"

_FIGURE = re.compile(
    r'"[^"]*"|(?:answered|[Ee]rrno|signal|status) -?\d+'
    r"|(?<![\w.])(0x[0-9a-f]{6,}|\d+(?:[.,:x]\d+)*)"
)
_CAUSES = "SELECT job_id, slot, term, name, total, example FROM result_counts WHERE kind = 'cause'"
_COUNT = "job_id = :job_id AND kind = 'cause' AND term = :term AND slot = :slot"
_MERGE = """
    INSERT INTO result_counts (job_id, slot, kind, term, name, total, example)
    VALUES (:job_id, :slot, 'cause', :new_term, :new_name, :total, :example)
    ON CONFLICT (job_id, kind, term, slot)
    DO UPDATE SET total = result_counts.total + excluded.total"""
_REFILE = """
    UPDATE result_terms SET term = :new_term WHERE term = :term AND part IN (
        SELECT part FROM job_parts WHERE job_key = (SELECT key FROM jobs WHERE id = :job_id))"""


def upgrade() -> None:
    op.add_column(
        "jobs", sa.Column("earlier_seconds", sa.Double, nullable=False, server_default="0")
    )
    connection = op.get_bind()
    changes = [
        {**row, "new_name": name, "new_term": _term_of(name)}
        for row in connection.execute(sa.text(_CAUSES)).mappings()
        if (name := _without_figures(row["name"])) != row["name"]
    ]
    if changes:
        for statement in (f"DELETE FROM result_counts WHERE {_COUNT}", _MERGE, _REFILE):
            connection.execute(sa.text(statement), changes)


def _without_figures(cause: str) -> str:
    return _FIGURE.sub(
        lambda found: re.sub(r"^0x\w{6,}|[^x]+", "N", found[1]) if found[1] else found[0], cause
    )


def _term_of(cause: str) -> int:
    return -2 - (int.from_bytes(hashlib.blake2b(cause.encode(), digest_size=8).digest()) >> 2)
