"""Uploaded media and models, and when a graph was registered."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import JSON, required

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "uploads",
        *required(digest=sa.Text, size=sa.BigInteger, complete=sa.Boolean, used=sa.Double),
        sa.PrimaryKeyConstraint("digest", name="pk_uploads"),
    )
    op.create_table(
        "models",
        *required(digest=sa.Text, parts=JSON, used=sa.Double),
        sa.PrimaryKeyConstraint("digest", name="pk_models"),
    )
    op.add_column("graphs", sa.Column("registered", sa.Double))
