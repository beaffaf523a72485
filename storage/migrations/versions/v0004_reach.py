"""A job's access policy, and the address of a source whose name leaves out a secret."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("reach", sa.JSON()))
    op.add_column("sources", sa.Column("address", sa.Text()))
