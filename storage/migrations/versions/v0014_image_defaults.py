"""Writes into each job the image options that it ran with, since their defaults are others now.

Its images are then shown as it read them, and a retry reads the rest in the same way.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_AS_READ = {"background": "none", "color": "stored", "pages": "first"}


def upgrade() -> None:
    connection = op.get_bind()
    # As text, since PostgreSQL's JSON functions would sort the keys and refuse some strings.
    text = "CAST(:spec AS JSON)" if connection.dialect.name == "postgresql" else ":spec"
    read = sa.text("SELECT id, CAST(spec AS TEXT) FROM jobs WHERE id > :last ORDER BY id LIMIT 20")
    write = sa.text(f"UPDATE jobs SET spec = {text} WHERE id = :id")
    last = ""
    while jobs := connection.execute(read, {"last": last}).all():
        for last, stored in jobs:
            spec = json.loads(stored)
            spec["images"] = _AS_READ | spec.get("images", {})
            connection.execute(write, {"id": last, "spec": json.dumps(spec)})
