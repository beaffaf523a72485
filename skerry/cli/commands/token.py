"""`skerry token`. It works on the database itself, and so needs no token."""

from contextlib import closing
from datetime import UTC, datetime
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
    project: Annotated[
        str | None, typer.Option(help="The project that it works in. By default, one of its own.")
    ] = None,
    role: Annotated[
        str | None, typer.Option(help="metrics, read, submit (the default) or admin.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Short for --role read.")] = False,
    expires: Annotated[
        str | None, typer.Option(help="After a time such as 90d, or on a date such as 2027-01-31.")
    ] = None,
) -> None:
    """Make a token, and print it this once.

    With no --project, --read-only and --role metrics give one of the project `default`.
    """
    from skerry.access.projects import DEFAULT, TokenRole
    from skerry.storage import tokens

    if role not in (None, *TokenRole):
        raise UsageError(f"--role: give one of {', '.join(TokenRole)}")
    if read_only and role not in (None, TokenRole.READ):
        raise UsageError("--read-only is short for --role read. Give only one of the two")
    chosen = TokenRole(role or (TokenRole.READ if read_only else TokenRole.SUBMIT))
    if project is None and (read_only or chosen == TokenRole.METRICS):
        project = DEFAULT
    until = None if expires is None else _expiry(expires)
    with closing(service_database()) as database:
        print(tokens.create(database, name, project=project, role=chosen, expires_at=until))
    where = f"the project {project}" if project else f"a project of its own, {name}"
    say(f"Made the token {name}, with the role {chosen} in {where}.")
    if project is None:
        say("It sees no other project's jobs. For a token that shares yours: --project default")
    say("Only its hash is stored, so copy it now.")


def _expiry(text: str) -> datetime:
    from skerry.schema.ages import parse_age

    try:
        is_date = text[4:5] == "-"
        moment = datetime.fromisoformat(text) if is_date else datetime.now() + parse_age(text)
        moment = moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            "--expires: give a time such as 90d, or a date such as 2027-01-31"
        ) from None
    if moment <= datetime.now(UTC):
        raise UsageError(f"--expires: {text} is not in the future")
    return moment


@app.command("list")
def list_tokens(as_json: options.AsJson = False) -> None:
    """Show each token's project, role and expiry."""
    from skerry.cli.tables.grid import show_rows
    from skerry.storage import tokens

    with closing(service_database()) as database:
        found = tokens.listed(database)
    if as_json:
        print_json(found)
    elif found:
        rows = [
            (
                t.name,
                t.project,
                t.role,
                t.created_at,
                "expired" if t.has_expired else t.expires_at or "never",
            )
            for t in found
        ]
        show_rows(("name", "project", "role", "created", "expires"), rows)
    else:
        say("There are no tokens yet. Make one with `skerry token create NAME`.")


@app.command()
def revoke(name: Name) -> None:
    """Refuse a token from the next request on."""
    from skerry.storage import tokens

    with closing(service_database()) as database:
        tokens.revoke(database, name)
    say(f"Revoked the token {name}.")


def service_database() -> "Database":
    from skerry.schema.settings import Settings
    from skerry.storage.db.database import Database

    settings = Settings.load()
    if settings.url and not settings.database_url and not (settings.home / "skerry.db").exists():
        raise UsageError(
            "tokens and projects are kept in the service's database, and SKERRY_URL does not "
            "reach it. Run this where the service runs, or set SKERRY_DATABASE_URL."
        )
    return Database(settings.database())
