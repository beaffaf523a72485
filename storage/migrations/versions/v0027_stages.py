"""Adds the values that one stage of a graph with state hands to the next."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import SERIAL, SOURCE, optional, required

revision = "0027"
down_revision = "0026"


def upgrade() -> None:
    op.create_table(
        "value_sets",
        *required(id=SERIAL, source=SOURCE, stage=sa.Text, key=sa.Text),
        *required(code=sa.Text, offered=sa.Boolean),
        *optional(fingerprint=sa.Text, checksum=sa.Text),
        *required(ok=sa.Integer, failed=sa.Integer),
        *optional(fault=sa.Text, fault_time=sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_value_sets"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_value_sets_source", "value_sets", ["source"])
    op.create_table(
        "value_pages",
        *required(set_id=sa.BigInteger, last_frame=sa.Integer, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("set_id", "last_frame", name="pk_value_pages"),
    )
    op.create_table(
        "value_links",
        *required(job_key=sa.Integer, set_id=sa.BigInteger),
        sa.PrimaryKeyConstraint("job_key", "set_id", name="pk_value_links"),
    )
    op.create_index("ix_value_links_set_id", "value_links", ["set_id"])
