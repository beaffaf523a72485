"""`skerry db`, `backup` and `restore`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skerry._internal.terminal import say
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.storage.backup.contents import Manifest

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


def backup(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
) -> None:
    """Copy the database, artifacts and uploads as of one moment. Jobs may go on."""
    from skerry.schema.settings import Settings
    from skerry.storage.backup.taking import take

    manifest = take(Settings.load(), _local(folder))
    say(f"Backed up {_contents(manifest)} to {folder}.")
    _tell_of_missing(manifest, folder)


def restore(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="What `skerry backup` wrote.")],
) -> None:
    """Put a backup into a new state folder or database. Unfinished jobs then go on."""
    from skerry.scheduler.local.interruptions import attending
    from skerry.schema.settings import Settings
    from skerry.storage.backup import restoring
    from skerry.storage.db.database import Database

    settings = Settings.load()
    manifest, name, runs = restoring.restore(settings, _local(folder))
    with closing(Database(settings.database())) as database:
        for job_id in runs:
            with attending(settings, database, job_id):  # It ends as any interrupted run does.
                say(f"Job {job_id} goes on when you give its `skerry run` again.")
    say(f"Restored {_contents(manifest)} to {name}, as of {manifest.taken_at:%F %T} UTC.")
    say("Tokens that were revoked since then work again. See: skerry token list")
    _tell_of_missing(manifest, folder)


def _local(folder: str) -> Path:
    if "://" in folder:
        raise UsageError("a backup is a folder on this machine or on a mount, and not a URL")
    return Path(folder).expanduser()


def _contents(manifest: "Manifest") -> str:
    counts = {"job": manifest.jobs, "stored file": manifest.files}
    return " and ".join(f"{n:,} {what}{'s' * (n != 1)}" for what, n in counts.items())


def _tell_of_missing(manifest: "Manifest", folder: str) -> None:
    if manifest.missing:
        say(
            f"The store lacked {len(manifest.missing):,} of the files that the database names: see "
            f"`missing` in {Path(folder, 'backup.json')}. Was SKERRY_ARTIFACTS the service's?",
            "yellow",
        )
        raise typer.Exit(3)
