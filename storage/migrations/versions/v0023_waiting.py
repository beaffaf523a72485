"""Lets a request wait for a job, a job carry metadata, and a worker be drained."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import required

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("awaited_until", sa.Double))
    drained = sa.Column("drained", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("workers", drained)
    name = "fk_job_terms_job_id"
    op.create_table(
        "job_terms",
        *required(job_id=sa.Text, term=sa.Text),
        sa.PrimaryKeyConstraint("job_id", "term", name="pk_job_terms"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=name, ondelete="CASCADE"),
    )
    op.create_index("ix_job_terms_term", "job_terms", ["term"])
