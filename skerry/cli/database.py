"""`skerry db`."""

import typer

from skerry.cli.terminal import say

app = typer.Typer(no_args_is_help=True, help="Look after the database.")


@app.command()
def upgrade() -> None:
    """Create the tables, or bring them to this release."""
    from skerry.settings import Settings
    from skerry.storage.database import Database
    from skerry.storage.migrations import revisions

    database = Database(Settings.load().database())
    database.close()
    say(f"The database {database.name} is at revision {revisions()[-1]}, the latest.")
