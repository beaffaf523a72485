"""The tokens that a service has without `skerry token`, from its first to its browsers'."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from typing import Literal

from filelock import FileLock

from skerry._internal.files import replacing
from skerry.errors import ConflictError, NotFoundError, UnavailableError
from skerry.schema.settings import Settings
from skerry.storage import tokens
from skerry.storage.db.database import Database

Kind = Literal["link", "browser", "other"]


def local_token(settings: Settings, database: Database) -> str:
    """The token in the state folder. If it is missing or revoked, a new one takes its place."""
    with FileLock(settings.folder() / "token.lock"):
        if secret := _kept_token(settings, database):
            return secret
        for number in count(1):  # Other state folders may share the database.
            with suppress(ConflictError):
                name = f"local-{number}" if number > 1 else "local"
                secret = tokens.create(database, name, owner=True)
                break
        with replacing(settings.token_file, mode=0o600) as file:
            file.write(secret.encode())
        return secret


def _kept_token(settings: Settings, database: Database) -> str:
    """The valid token in the state folder, or "".

    Lying there marks `local` as the owner's in a database from before tokens had that mark. Its
    name alone would not, since `skerry token create` may give that to anyone.
    """
    try:
        secret = settings.token_file.read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""
    if (token := tokens.find(database, secret)) is None:
        return ""
    if not token.owner and token.name.partition("-")[0] == "local":
        tokens.mark_as_owners(database, token.name)
    return secret


@contextmanager
def link_token(settings: Settings) -> Iterator[str]:
    """A token for one run of `skerry up`, since a link stays in terminals and browsers' histories.

    The state folder keeps its name, so that the next run revokes it if this one is killed.
    """
    name = settings.secret_in(settings.home / "link-name", lambda: f"link-{secrets.token_hex(4)}")
    with closing(Database(settings.database())) as database:
        with suppress(NotFoundError):
            tokens.revoke(database, name)
        secret = tokens.create(database, name, owner=True)
    try:
        yield secret
    finally:
        with (
            suppress(NotFoundError, UnavailableError),
            closing(Database(settings.database(), prepare=False)) as database,
        ):
            tokens.revoke(database, name)


def browser_token(database: Database) -> str:
    """It takes the place of a link's token in one browser, and lasts until it is revoked."""
    return tokens.create(database, f"browser-{secrets.token_hex(4)}", owner=True)


def kind_of(name: str, is_owner: bool) -> Kind:
    """The name alone would not do, since `skerry token create` may give it to anyone."""
    if is_owner and name.startswith("link-"):
        return "link"
    return "browser" if is_owner and name.startswith("browser-") else "other"


def ensure_a_token(settings: Settings, database: Database) -> None:
    if _kept_token(settings, database):
        return
    if operator_token(settings) is None and not tokens.listed(database):
        local_token(settings, database)


def operator_token(settings: Settings) -> str | None:
    """SKERRY_TOKEN, unless `skerry token` made it.

    Else a service that was started in a client's shell would give a read-only or revoked token
    full access.
    """
    token = (settings.token or "").strip()
    return token if token and not token.startswith(tokens.PREFIX) else None


def is_operator(settings: Settings, secret: str) -> bool:
    return matches(secret, operator_token(settings))


def matches(secret: str, token: str | None) -> bool:
    return token is not None and secrets.compare_digest(
        secret.encode(errors="replace"), token.encode(errors="replace")
    )
