"""Datasets, schedules, their runs and files, and the schedule that a job came from."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, SERIAL, SOURCE, optional, reference, required

revision = "0002"
down_revision = "0001"


def _of_a_schedule(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["schedule"], ["schedules.name"], name=f"fk_{table}_schedule", ondelete="CASCADE"
    )


def upgrade() -> None:
    op.add_column("jobs", sa.Column("schedule", sa.Text))
    op.create_table(
        "datasets",
        *required(name=sa.Text, spec=sa.JSON, confined=sa.Boolean, created_at=MOMENT),
        sa.PrimaryKeyConstraint("name", name="pk_datasets"),
    )
    op.create_table(
        "schedules",
        *required(name=sa.Text, spec=sa.JSON, graph_digest=sa.Text, confined=sa.Boolean),
        *required(revision=sa.BigInteger, created_at=MOMENT),
        *optional(dataset=sa.Text, files=sa.JSON),
        *optional(paused_at=MOMENT, next_run=MOMENT, next_day=sa.Date),
        sa.PrimaryKeyConstraint("name", name="pk_schedules"),
        reference("schedules", "dataset", "datasets.name"),
        reference("schedules", "graph_digest", "graphs.digest"),
    )
    op.create_table(
        "runs",
        *required(id=SERIAL, schedule=sa.Text, trigger=sa.Text, state=sa.Text),
        *required(first_day=sa.Date, day=sa.Date, created_at=MOMENT),
        *required(new=sa.Integer, changed=sa.Integer, unchanged=sa.Integer, deferred=sa.Integer),
        *required(ok=sa.BigInteger, reused=sa.BigInteger, failed=sa.BigInteger),
        *optional(tick=MOMENT, reason=sa.Text, job=sa.Text, gaps=sa.Text, finished_at=MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.UniqueConstraint("schedule", "tick", name="uq_runs_schedule_tick"),
        sa.UniqueConstraint("job", name="uq_runs_job"),
        _of_a_schedule("runs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_schedule_id", "runs", ["schedule", "id"])
    op.create_index(
        "ix_runs_state_schedule_finished_at", "runs", ["state", "schedule", "finished_at"]
    )
    op.create_table(
        "seen_files",
        *required(schedule=sa.Text, key=sa.Text),
        *optional(fingerprint=sa.Text),
        sa.PrimaryKeyConstraint("schedule", "key", name="pk_seen_files"),
        _of_a_schedule("seen_files"),
    )
    op.create_table(
        "deferred_files",
        *required(schedule=sa.Text, source=SOURCE),
        *optional(columns=sa.JSON, taken_by=sa.Text),
        sa.PrimaryKeyConstraint("schedule", "source", name="pk_deferred_files"),
        _of_a_schedule("deferred_files"),
    )
