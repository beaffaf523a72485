"""Why a run's job outlasts its schedule's retention."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("runs", sa.Column("kept_for", sa.Text()))
