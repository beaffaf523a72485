"""Alembic runs this file, with the connection that `upgrade` gave it."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="skerry_version"
)
context.run_migrations()
