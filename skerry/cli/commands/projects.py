"""`skerry project`, `skerry audit` and `skerry uploads`."""

import math
import os
from contextlib import closing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.commands.token import service_database
from skerry.cli.terminal import print_json
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.client.projects import OwnProject
    from skerry.schema.projects import Project
    from skerry.storage.reader import LocalProject

app = typer.Typer(no_args_is_help=True, help="Show projects, and set their limits.")
uploads = typer.Typer(no_args_is_help=True, help="List and erase a project's uploads.")

Name = Annotated[str, typer.Argument(help="The project.")]
Other = Annotated[
    str | None,
    typer.Option("--project", help="Read this project in the service's database, with no token."),
]
_LIMITS = ("roots", "hosts", "export-roots", "max-priority", "upload-room-mb")


def _list_of(flag: str, meaning: str) -> Any:
    return typer.Option(flag, help=f"{meaning} Repeat it, or use commas. '' allows none.")


@app.command("set")
def set_limits(
    name: Name,
    roots: Annotated[list[str] | None, _list_of("--roots", "The folders it may read.")] = None,
    hosts: Annotated[list[str] | None, _list_of("--hosts", "As in SKERRY_ALLOWED_HOSTS.")] = None,
    export_roots: Annotated[
        list[str] | None, _list_of("--export-roots", "As in SKERRY_EXPORT_ROOTS.")
    ] = None,
    max_priority: Annotated[
        int | None, typer.Option(min=-(2**31), max=2**31 - 1, help="The highest that it may give.")
    ] = None,
    upload_room_mb: Annotated[
        float | None, typer.Option(min=0, help="For all its uploaded media and models.")
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(help="A limit, such as roots, to leave to the service.")
    ] = None,
) -> None:
    """Set a project's limits, and make it if it is new. Those that are not given stay."""
    from skerry.access.policy import host_rule
    from skerry.storage.projects import projects

    if upload_room_mb is not None and not math.isfinite(upload_room_mb):
        raise UsageError("--upload-room-mb: give a number, or say --unset upload-room-mb")
    try:
        rules = None if hosts is None else list(map(host_rule, _split(hosts)))
    except ValueError as error:
        raise UsageError(f"--hosts: {error}") from None
    given = {
        "roots": None if roots is None else list(map(_folder, _split(roots))),
        "hosts": rules,
        "export_roots": None if export_roots is None else list(map(_place, _split(export_roots))),
        "max_priority": max_priority,
        "upload_room_mb": upload_room_mb,
    }
    limits: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    for limit in _split(unset or []):
        if (key := limit.replace("-", "_")) not in given or key in limits:
            raise UsageError(f"--unset: give one of {', '.join(_LIMITS)} that is not also set")
        limits[key] = None
    with closing(service_database()) as database:
        is_new = projects.change(database, name, limits)
        say(f"{'Made' if is_new else 'Changed'} the project {name}.")
        _show([projects.get(database, name)])


def _split(given: list[str]) -> list[str]:
    return [part.strip() for each in given for part in each.split(",") if part.strip()]


def _folder(path: str) -> str:
    if "://" in path:
        raise UsageError("--roots takes folders. Give a bucket or a host with --hosts")
    return _place(path)


def _place(place: str) -> str:
    return place.rstrip("/") if "://" in place else os.path.realpath(os.path.expanduser(place))  # noqa: PTH111


@app.command("list")
def list_projects(as_json: options.AsJson = False) -> None:
    """Show every project's limits."""
    from skerry.storage.projects import projects

    with closing(service_database()) as database:
        (print_json if as_json else _show)(projects.listed(database))


@app.command()
def show(
    name: Annotated[str | None, typer.Argument(help="By default, your token's.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show one project's limits."""
    found = _open(name).limits()
    if as_json:
        print_json(found)
    else:
        _show([found])


@app.command()
def webhook_secret(name: Name) -> None:
    """Print the secret that a project's webhooks are signed with. Run it with beat's settings."""
    from skerry.scheduler.service.webhooks import secret_of
    from skerry.schema.settings import Settings
    from skerry.storage.projects import projects

    with closing(service_database()) as database:
        print(secret_of(Settings.load(), projects.get(database, name).name))


def _show(found: "list[Project]") -> None:
    from skerry.cli.tables.grid import show_rows

    def places(given: list[str] | None) -> str:
        return "the service's" if given is None else ", ".join(given) or "none"

    rows = [
        (
            *(each.name, places(each.roots), places(each.hosts), places(each.export_roots)),
            "any" if each.max_priority is None else each.max_priority,
            f"{each.uploaded_bytes / 2**20:,.1f}"
            + ("" if each.upload_room_mb is None else f" of {each.upload_room_mb:g}"),
        )
        for each in found
    ]
    show_rows(("project", "roots", "hosts", "export roots", "max priority", "uploads, MB"), rows)


def audit(
    project: Other = None,
    actor: Annotated[str | None, typer.Option(help="Only this token's.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as submit, cancel or delete.")] = None,
    subject: Annotated[str | None, typer.Option(help="A job's id, a name or a digest.")] = None,
    since: Annotated[str | None, typer.Option(help="An age, such as 7d.")] = None,
    before: Annotated[int | None, typer.Option(help="The last id of the previous page.")] = None,
    limit: Annotated[int, typer.Option(help="At most so many, up to 1,000.")] = 100,
    as_json: options.AsJson = False,
) -> None:
    """List who submitted, cancelled, deleted or changed what, newest first.

    With SKERRY_URL or SKERRY_TOKEN set, that is in the token's project. Otherwise it is in all.
    """
    from skerry.cli.tables.grid import show_rows
    from skerry.schema.ages import parse_age

    try:
        start = None if since is None else datetime.now(UTC) - parse_age(since)
    except ValueError as error:
        raise UsageError(f"--since: {error}") from None
    found = _open(project, or_all=True).audit(
        actor=actor, action=action, subject=subject, since=start, before=before, limit=limit
    )
    if as_json:
        print_json(found)
    elif found:
        rows = [
            (e.id, e.at, e.project, e.actor, f"{e.action} {e.kind}", e.subject, e.detail or "")
            for e in found
        ]
        show_rows(("id", "time", "project", "who", "did", "subject", "detail"), rows)
    else:
        say("There are no such entries.")


@uploads.command("list")
def list_uploads(project: Other = None, as_json: options.AsJson = False) -> None:
    """Show the media and models that take up the project's room."""
    from skerry.cli.tables.grid import show_rows

    found = list(_open(project).uploads())
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.digest, each.kind, f"{each.size:,}", each.created_at) for each in found]
        show_rows(("digest", "kind", "bytes", "uploaded"), rows)
    else:
        say("There are no uploads.")


@uploads.command("delete")
def delete_uploads(
    named: Annotated[
        list[str], typer.Argument(metavar="UPLOAD...", help="A digest, or a row's upload://...")
    ],
    project: Other = None,
) -> None:
    """Erase uploads at once: their bytes, their thumbnails, and their rows in every job."""
    own = _open(project)
    for each in named:
        gone = own.erase(each)
        say(
            f"Erased {gone.digest}. Rows: {gone.rows:,}, of jobs: {len(gone.jobs):,}. "
            f"Artifacts: {gone.artifacts:,}."
        )


def _open(project: str | None, *, or_all: bool = False) -> "OwnProject | LocalProject":
    from skerry.access.projects import DEFAULT
    from skerry.schema.settings import Settings

    settings = Settings.load()
    as_operator = or_all and not (settings.url or settings.token)
    if project is None and settings.service_url() and not as_operator:
        from skerry.client import Client

        return Client().project
    from skerry.storage.reader import LocalProject

    return LocalProject(settings, service_database(), project or (None if or_all else DEFAULT))
