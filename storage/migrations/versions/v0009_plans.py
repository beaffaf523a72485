"""The graphs of jobs, as workers compiled them."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import JSON, required

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "plans",
        *required(job_id=sa.Text, networks=sa.Text, svg=sa.Text, islands=JSON),
        sa.PrimaryKeyConstraint("job_id", name="pk_plans"),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_plans_job_id", ondelete="CASCADE"
        ),
    )
