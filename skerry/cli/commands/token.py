"""`skerry token`. It works on the database itself, so no token can make another."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.terminal import print_json
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.storage.db.database import Database

app = typer.Typer(no_args_is_help=True, help="Make and revoke the API's tokens.")

Name = Annotated[str, typer.Argument(help="Who or what uses the token.")]


@app.command()
def create(
    name: Name,
    read_only: Annotated[bool, typer.Option("--read-only", help="It may change nothing.")] = False,
) -> None:
    """Make a token, and print it this once."""
    from skerry.storage import tokens

    with closing(_database()) as database:
        print(tokens.create(database, name, read_only=read_only))
    say(f"Made the {_access(read_only)} token {name}. Only its hash is stored, so copy it now.")


@app.command("list")
def list_tokens(as_json: options.AsJson = False) -> None:
    """Show each token's name and access."""
    from skerry.cli.tables.grid import show_rows
    from skerry.storage import tokens

    with closing(_database()) as database:
        found = tokens.listed(database)
    if as_json:
        print_json(found)
    elif found:
        rows = [(token.name, _access(token.read_only), token.created_at) for token in found]
        show_rows(("name", "access", "created"), rows)
    else:
        say("There are no tokens yet. Make one with `skerry token create NAME`.")


@app.command()
def revoke(name: Name) -> None:
    """Refuse a token from the next request on."""
    from skerry.storage import tokens

    with closing(_database()) as database:
        tokens.revoke(database, name)
    say(f"Revoked the token {name}.")


def _access(read_only: bool) -> str:
    return "read-only" if read_only else "full"


def _database() -> "Database":
    from skerry.schema.settings import Settings
    from skerry.storage.db.database import Database

    settings = Settings.load()
    if settings.url and not settings.database_url and not (settings.home / "skerry.db").exists():
        raise UsageError(
            "tokens are kept in the service's database, and SKERRY_URL does not reach it. Run "
            "this where the service runs, or set SKERRY_DATABASE_URL."
        )
    return Database(settings.database())
