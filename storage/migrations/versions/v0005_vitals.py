"""The counters behind the metrics, and when each beat was last seen."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import SERIAL, required

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "tallies",
        *required(id=SERIAL, counter=sa.Text, device=sa.Text, label=sa.Text),
        *required(millionths=sa.BigInteger),
        sa.PrimaryKeyConstraint("id", name="pk_tallies"),
    )
    op.create_table(
        "beats",
        *required(host=sa.Text, seen=sa.Double),
        sa.PrimaryKeyConstraint("host", name="pk_beats"),
    )
