"""How a row's image was decoded."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("provenance", sa.Column("decode", sa.Text()))
    op.add_column("provenance", sa.Column("decode_note", sa.Text()))
    op.add_column("results", sa.Column("decode_scale", sa.Double()))
