"""`skerry db`."""

from contextlib import closing

import typer

from skerry._internal.terminal import say

app = typer.Typer(no_args_is_help=True, help="Look after the database.")


@app.command()
def upgrade() -> None:
    """Create the tables, or bring them to this release."""
    from skerry.schema.settings import Settings
    from skerry.storage.db.database import Database
    from skerry.storage.migrations import revisions

    database = Database(Settings.load().database())
    database.close()
    say(f"The database {database.name} is at revision {revisions()[-1]}, the latest.")


@app.command()
def claim() -> None:
    """Let gc remove the artifacts of databases that are gone."""
    from skerry.schema.settings import Settings
    from skerry.storage.blobs import store_marks
    from skerry.storage.blobs.artifacts import ArtifactStore
    from skerry.storage.db.database import Database

    settings = Settings.load()
    with closing(Database(settings.database())) as database:
        for forgotten in store_marks.claim(ArtifactStore(settings.artifact_root()), database):
            say(f"The store has forgotten {forgotten}.")
    say(f"The store belongs to {database.name}. See what would go: skerry gc --dry-run")
