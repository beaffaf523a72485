"""Adds the blocks in which vectors are packed. Rows that are there keep theirs as JSON."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import SERIAL, required

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.add_column("result_rows", sa.Column("vector_block", sa.BigInteger))
    op.create_table(
        "vector_blocks",
        sa.Column("id", SERIAL, nullable=False, autoincrement=False),
        *required(length=sa.Integer, row_ids=sa.LargeBinary, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_vector_blocks"),
    )
