"""One list of files, uploads and models, and one table of all that refers to stored content."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import JSON, optional, required

revision = "0018"
down_revision = "0017"

_AT_ONCE = 500
_NAMED = re.compile(r"(sha256:|upload://)([0-9a-f]{64})")
_UPLOAD = re.compile(r"upload://([0-9a-f]{64})/.", re.DOTALL)
_ARTIFACT = re.compile(r"([0-9a-f]{64})\.(?:png|npy)")
_COLUMNS = ("holder", "name", "number", "kind", "digest")


def upgrade() -> None:
    _create()
    into = "INSERT INTO blobs (kind, digest, size, complete, used)"
    for kind in ("file", "upload"):
        op.execute(f"{into} SELECT '{kind}', digest, size, complete, used FROM {kind}s")
    op.execute(
        "INSERT INTO blobs (kind, digest, size, complete, used, parts) "
        "SELECT 'model', digest, 0, TRUE, used, parts FROM models"
    )
    op.execute("INSERT INTO blob_pieces SELECT 'file', digest, number, data FROM file_pieces")
    _insert(_references())
    for table in ("file_pieces", "files", "uploads", "models"):
        op.drop_table(table)


def _create() -> None:
    op.create_table(
        "blobs",
        *required(kind=sa.Text, digest=sa.Text, size=sa.BigInteger, complete=sa.Boolean),
        *required(used=sa.Double),
        *optional(parts=JSON),
        sa.PrimaryKeyConstraint("kind", "digest", name="pk_blobs"),
    )
    op.create_table(
        "blob_pieces",
        *required(kind=sa.Text, digest=sa.Text, number=sa.Integer, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("kind", "digest", "number", name="pk_blob_pieces"),
        sa.ForeignKeyConstraint(
            ["kind", "digest"],
            ["blobs.kind", "blobs.digest"],
            name="fk_blob_pieces_kind",
            ondelete="CASCADE",
        ),
    )
    op.create_table(
        "blob_references",
        *required(holder=sa.Text, name=sa.Text, number=sa.BigInteger, kind=sa.Text, digest=sa.Text),
        sa.PrimaryKeyConstraint(*_COLUMNS, name="pk_blob_references"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_blob_references_digest", "blob_references", ["digest"])


def _rows(query: str) -> Iterator[Any]:
    """A few at a time, since a row's outputs may be large."""
    yield from op.get_bind().execute(sa.text(query).execution_options(yield_per=50))


def _references() -> Iterator[tuple[str, str, int, str, str]]:
    described = {
        "job": "SELECT id, CAST(spec AS text), CAST(files AS text) FROM jobs",
        "schedule": "SELECT name, CAST(spec AS text), CAST(files AS text) FROM schedules",
        "dataset": "SELECT name, CAST(spec AS text), NULL FROM datasets",
    }
    for holder, query in described.items():
        for name, text, files in _rows(query):
            spec = json.loads(text)
            spec = spec["job"] if holder == "schedule" else spec
            for prefix, digits in _NAMED.findall(json.dumps(spec | {"graph": None})):
                kind = "model" if prefix == "sha256:" else "upload"
                yield holder, name, 0, kind, f"sha256:{digits}"
            for parts in (json.loads(files or "null") or {}).values():
                yield from ((holder, name, 0, "file", digest) for digest in parts.values())
    for name, parts in _rows("SELECT digest, CAST(parts AS text) FROM models"):
        yield from (("model", name, 0, "file", digest) for digest in json.loads(parts).values())
    for name, models in _rows("SELECT job_id, CAST(models AS text) FROM calibrations"):
        for model in json.loads(models).values():
            yield from (("calibration", name, 0, "file", each) for each in model["files"].values())
    for number, source in _rows(
        "SELECT id, source FROM source_entries WHERE source LIKE 'upload:%'"
    ):
        if match := _UPLOAD.match(source):
            yield "source", "", number, "upload", f"sha256:{match[1]}"
    outputs = "CAST(outputs AS text)"
    query = f"""SELECT set_id, {outputs} FROM result_rows WHERE {outputs} LIKE '%"artifact"%'"""
    for number, text in _rows(query):
        for digits in _ARTIFACT.findall(text):
            yield "result_set", "", number, "artifact", f"sha256:{digits}"


def _insert(references: Iterable[tuple[Any, ...]]) -> None:
    values = ", ".join(f":{name}" for name in _COLUMNS)
    adding = sa.text(f"INSERT INTO blob_references VALUES ({values}) ON CONFLICT DO NOTHING")
    rows = (dict(zip(_COLUMNS, reference, strict=True)) for reference in references)
    while some := list(islice(rows, _AT_ONCE)):
        op.get_bind().execute(adding, some)
