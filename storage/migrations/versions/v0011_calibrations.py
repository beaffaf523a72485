"""The int8 models that jobs run."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, required

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "calibrations",
        *required(job_id=sa.Text, recipe=sa.Text, models=sa.JSON, sample=sa.JSON),
        *required(sources=sa.Integer, made_at=MOMENT),
        sa.PrimaryKeyConstraint("job_id", "recipe", name="pk_calibrations"),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_calibrations_job_id", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_calibrations_recipe", "calibrations", ["recipe"])
