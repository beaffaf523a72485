"""Graphs, jobs, sources, skipped files, chunks, workers, provenance and results."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import (
    JSON,
    MOMENT,
    SERIAL,
    SOURCE,
    optional,
    reference,
    required,
)

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "graphs",
        *required(digest=sa.Text, document=sa.Text, created_at=MOMENT),
        sa.PrimaryKeyConstraint("digest", name="pk_graphs"),
    )
    op.create_table(
        "files",
        *required(digest=sa.Text, size=sa.BigInteger, complete=sa.Boolean, used=sa.Double),
        sa.PrimaryKeyConstraint("digest", name="pk_files"),
    )
    op.create_table(
        "file_pieces",
        *required(digest=sa.Text, number=sa.Integer, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("digest", "number", name="pk_file_pieces"),
        sa.ForeignKeyConstraint(
            ["digest"], ["files.digest"], name="fk_file_pieces_digest", ondelete="CASCADE"
        ),
    )
    op.create_table(
        "jobs",
        *required(id=sa.Text, name=sa.Text, state=sa.Text, device=sa.Text, graph_digest=sa.Text),
        *required(crashes=sa.Integer, priority=sa.Integer, served=sa.Double),
        *optional(notice=sa.Text),
        *required(spec=sa.JSON, listed=sa.Boolean, listing_expires=sa.Double),
        *optional(files=sa.JSON),
        *required(reused=sa.BigInteger),
        *required(sources=sa.Integer, sources_done=sa.Integer, skipped=sa.Integer),
        *required(ok=sa.BigInteger, failed=sa.BigInteger, work_done=sa.Double, created_at=MOMENT),
        *optional(started_at=MOMENT, finished_at=MOMENT, error=sa.Text, queue=sa.Text),
        *optional(networks=JSON, timings=JSON, seconds_per_source=sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        *required(retries=sa.Integer, deleted=sa.Boolean),
        *optional(idempotency_key=sa.Text, request_digest=sa.Text),
        sa.UniqueConstraint("idempotency_key", name="uq_jobs_idempotency_key"),
        reference("jobs", "graph_digest", "graphs.digest"),
        sa.Index("ix_jobs_state_queue", "state", "queue"),
        sa.Index("ix_jobs_created_at", "created_at"),
    )
    op.create_table(
        "sources",
        *required(job_id=sa.Text, number=sa.Integer, source=SOURCE),
        *optional(columns=sa.JSON),
        *optional(fingerprint=sa.Text, split_as=sa.Text),
        sa.PrimaryKeyConstraint("job_id", "number", name="pk_sources"),
        sa.UniqueConstraint("job_id", "source", name="uq_sources_job_id_source"),
        reference("sources", "job_id", "jobs.id"),
    )
    op.create_table(
        "skipped",
        *required(job_id=sa.Text, source=SOURCE, reason=sa.Text),
        sa.PrimaryKeyConstraint("job_id", "source", name="pk_skipped"),
        reference("skipped", "job_id", "jobs.id"),
    )
    op.create_table(
        "chunks",
        *required(id=SERIAL, job_id=sa.Text, start=sa.Integer, stop=sa.Integer, state=sa.Text),
        *required(token=sa.Integer, deaths=sa.Integer, share=sa.Double, next_frame=sa.Integer),
        *required(expiries=sa.Integer, attempts=sa.Integer, not_before=sa.Double),
        *optional(suspects=JSON),
        *optional(worker=sa.Text, lease_expires=sa.Double, segment=JSON),
        *optional(started_at=MOMENT, finished_at=MOMENT, timings=JSON),
        sa.PrimaryKeyConstraint("id", name="pk_chunks"),
        reference("chunks", "job_id", "jobs.id"),
        sa.Index("ix_chunks_job_id_state_start", "job_id", "state", "start"),
        sa.Index("ix_chunks_state_lease_expires", "state", "lease_expires"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "reusable",
        *required(key=sa.Text, job_id=sa.Text, fingerprint=sa.Text, items=sa.Integer),
        sa.PrimaryKeyConstraint("key", name="pk_reusable"),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_reusable_job_id", ondelete="CASCADE"
        ),
        sa.Index("ix_reusable_job_id", "job_id"),
    )
    op.create_table(
        "workers",
        *required(name=sa.Text, queue=sa.Text, device=sa.Text, hardware=sa.Text, cores=sa.Text),
        *required(processes=sa.Integer, version=sa.Text, started_at=MOMENT, seen=sa.Double),
        sa.PrimaryKeyConstraint("name", name="pk_workers"),
    )
    op.create_table(
        "provenance",
        *required(id=sa.Text, graph_digest=sa.Text, deserialized=sa.Boolean, device=sa.Text),
        *required(worker=sa.Text, networks=JSON, libraries=JSON),
        *optional(output_names=JSON),
        sa.PrimaryKeyConstraint("id", name="pk_provenance"),
        reference("provenance", "graph_digest", "graphs.digest"),
    )
    op.create_table(
        "results",
        *required(id=SERIAL, job_id=sa.Text, source=SOURCE, frame=sa.Integer, status=sa.Text),
        *optional(time=sa.Double, width=sa.Integer, height=sa.Integer),
        *optional(
            error=sa.Text, outputs=JSON, columns=sa.JSON, decode_ms=sa.Double, run_ms=sa.Double
        ),
        *required(provenance_id=sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_results"),
        sa.UniqueConstraint("job_id", "source", "frame", name="uq_results_job_id_source_frame"),
        reference("results", "job_id", "jobs.id"),
        reference("results", "provenance_id", "provenance.id"),
        sa.Index("ix_results_job_id_id", "job_id", "id"),
        sa.Index("ix_results_provenance_id", "provenance_id"),
        sqlite_autoincrement=True,
    )
