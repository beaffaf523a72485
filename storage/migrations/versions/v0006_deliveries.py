"""The outbox of webhooks."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, optional, reference, required

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "deliveries",
        *required(id=sa.Text, job_id=sa.Text, body=sa.Text, attempts=sa.Integer, created_at=MOMENT),
        *optional(due=sa.Double, error=sa.Text, delivered_at=MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        reference("deliveries", "job_id", "jobs.id"),
    )
    op.create_index("ix_deliveries_job_id", "deliveries", ["job_id"])
    op.create_index("ix_deliveries_due", "deliveries", ["due"])
