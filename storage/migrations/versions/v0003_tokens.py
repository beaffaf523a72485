"""The API's tokens."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, required

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "tokens",
        *required(name=sa.Text, digest=sa.Text, read_only=sa.Boolean, created_at=MOMENT),
        sa.PrimaryKeyConstraint("name", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
