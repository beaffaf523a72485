"""The checksums of the files that jobs have read, and the jobs that workers cannot load."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import required

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("reusable", sa.Column("checksum", sa.Text))
    op.create_table(
        "checksums",
        *required(job_id=sa.Text, start=sa.Integer, chunk_id=sa.BigInteger),
        *required(stop=sa.Integer, checksums=sa.Text),
        sa.PrimaryKeyConstraint("job_id", "start", "chunk_id", name="pk_checksums"),
        _of_a_job("checksums"),
    )
    op.create_table(
        "declines",
        *required(job_id=sa.Text, worker=sa.Text, until=sa.Double),
        sa.PrimaryKeyConstraint("job_id", "worker", name="pk_declines"),
        _of_a_job("declines"),
    )


def _of_a_job(table: str) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_job_id"
    return sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=name, ondelete="CASCADE")
