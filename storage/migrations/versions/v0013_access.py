"""Whose a token is, a schedule's access policy, and which jobs still hold secrets in URLs."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, required

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column(
        "tokens", sa.Column("owner", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("schedules", sa.Column("reach", sa.JSON()))
    op.add_column("datasets", sa.Column("reach", sa.JSON()))
    op.create_table(
        "hash_keys",
        *required(name=sa.Text, secret=sa.Text, created_at=MOMENT),
        sa.PrimaryKeyConstraint("name", name="pk_hash_keys"),
    )
    op.add_column("jobs", sa.Column("secrets", sa.Text()))
    op.create_index("ix_jobs_secrets", "jobs", ["secrets"])
    # Which of them have any is left to the clean-up, which reads their sources in short steps.
    op.execute("UPDATE jobs SET secrets = 'all'")
