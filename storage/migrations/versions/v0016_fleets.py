"""Lets a claim leave its job's row alone, and a chunk hold sources that are not neighbours."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import JSON, required

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    name = "fk_turns_job_id"
    op.create_table(
        "turns",
        *required(job_id=sa.Text, served=sa.Double),
        sa.PrimaryKeyConstraint("job_id", name="pk_turns"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=name, ondelete="CASCADE"),
    )
    op.execute("INSERT INTO turns SELECT id, served FROM jobs WHERE state IN ('queued', 'running')")
    op.execute("ALTER TABLE jobs DROP COLUMN served")

    op.drop_index("ix_chunks_state_lease_expires", "chunks")
    op.drop_index("ix_chunks_job_id_state_start", "chunks")
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    counter = "SELECT seq FROM sqlite_sequence WHERE name = 'chunks'"
    last_id = op.get_bind().scalar(sa.text(counter)) if on_sqlite else None
    with op.batch_alter_table("chunks", table_kwargs={"sqlite_autoincrement": True}) as chunks:
        chunks.drop_constraint("fk_chunks_job_id", type_="foreignkey")
        chunks.add_column(sa.Column("numbers", JSON))
        chunks.add_column(sa.Column("gaps", sa.Integer, nullable=False, server_default="0"))
    if last_id:  # SQLite has copied the table, and forgotten the ids of deleted chunks.
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'chunks'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('chunks', {int(last_id)})")
    op.create_index("ix_chunks_job_id_state_start_id", "chunks", ["job_id", "state", "start", "id"])
