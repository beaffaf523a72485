"""Makes, finds and revokes the API's tokens. Only their hashes are stored."""

import hashlib
import secrets
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, computed_field
from sqlalchemy import Connection, bindparam, delete, select, update

from skerry._internal.validation import quote, suggest
from skerry.access.projects import DEFAULT, TokenRole, across_projects, check_name
from skerry.errors import ConflictError, NotFoundError
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.projects import audit, projects
from skerry.storage.tables import AuditRow, ProjectRow, TokenRow

PREFIX = "skerry_"


class Token(BaseModel, from_attributes=True):
    """All that is known of a token once it has been handed out."""

    name: str
    project: str
    role: TokenRole
    owner: bool
    created_at: datetime
    expires_at: datetime | None
    limits: dict[str, Any] | None = Field(None, exclude=True)  # Its project's.

    @computed_field  # type: ignore[prop-decorator]
    @property
    def read_only(self) -> bool:
        return not self.role.includes(TokenRole.SUBMIT)

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()


_WHOLE = select(TokenRow, ProjectRow.limits).outerjoin(
    ProjectRow, ProjectRow.name == TokenRow.project
)
_ONE = _WHOLE.where(TokenRow.digest == bindparam("digest"))


def create(
    database: Database,
    name: str,
    *,
    project: str | None = DEFAULT,
    role: TokenRole = TokenRole.SUBMIT,
    expires_at: datetime | None = None,
    owner: bool = False,
) -> str:
    """Returns the secret, which cannot be had again. With no `project`, it gets one of its name."""
    check_name("token", name)
    secret = PREFIX + secrets.token_hex(32)
    row = {"name": name, "digest": digest_of(secret), "created_at": now(), "owner": owner}
    row |= {"project": name if project is None else project, "expires_at": expires_at}
    row["role"] = TokenRole.ADMIN if owner else role
    with database.write() as connection:
        if not connection.scalar(insert_new(connection, TokenRow).returning(TokenRow.name), row):
            raise ConflictError(f"there is a token {quote(name)} already. Revoke it first")
        if not owner:
            is_new = project != DEFAULT and projects.ensure(connection, str(row["project"]))
            if project is None and not is_new:
                _require_its_own(connection, name)
            until = f", until {expires_at:%Y-%m-%d %H:%M} UTC" if expires_at else ""
            audit.note(connection, "create", "token", name, role + until, project=project or name)
    return secret


def _require_its_own(connection: Connection, name: str) -> None:
    """A token may follow one of its name into their project, but not stray into another's."""
    earlier = select(AuditRow.id).filter_by(project=name, kind="token", subject=name).limit(1)
    if name == DEFAULT or connection.scalar(earlier) is None:
        raise ConflictError(
            f"there is a project {name} already. To let the token into it, say --project {name}; "
            "or else give the token another name"
        )


def find(database: Database, secret: str) -> Token | None:
    """Even one that has expired."""
    with across_projects(), database.read() as connection:
        row = connection.execute(_ONE, {"digest": digest_of(secret)}).first()
    return None if row is None else Token.model_validate(row)


def mark_as_owners(database: Database, name: str) -> None:
    with database.write() as connection:
        connection.execute(
            update(TokenRow).where(TokenRow.name == name).values(owner=True, role=TokenRole.ADMIN)
        )


def listed(database: Database) -> list[Token]:
    with database.read() as connection:
        rows = connection.execute(select(TokenRow).order_by(TokenRow.created_at))
        return [Token.model_validate(row) for row in rows]


def by_digest(database: Database) -> dict[str, Token]:
    with across_projects(), database.read() as connection:
        return {row.digest: Token.model_validate(row) for row in connection.execute(_WHOLE)}


def revoke(database: Database, name: str) -> None:
    removal = delete(TokenRow).where(TokenRow.name == name)
    with database.write() as connection:
        gone = connection.execute(removal.returning(TokenRow.project, TokenRow.owner)).first()
        if gone and not gone.owner:
            audit.note(connection, "revoke", "token", name, project=gone.project)
    if not gone:
        if name.startswith(PREFIX):  # It may be a secret, which no message may repeat.
            raise NotFoundError("give the token's name, as `skerry token list` shows it")
        names = [token.name for token in listed(database)]
        raise NotFoundError(f"there is no token {quote(name)}{suggest(name, names)}")


def digest_of(secret: str) -> str:
    # 256 random bits cannot be guessed, so a salt or a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
