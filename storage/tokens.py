"""Makes, finds and revokes the API's tokens. Only their hashes are stored."""

import hashlib
import re
import secrets
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import delete, select, update

from skerry._internal.validation import quote, suggest
from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.tables import TokenRow

PREFIX = "skerry_"


class Token(BaseModel, from_attributes=True):
    """All that is known of a token once it has been handed out."""

    name: str
    read_only: bool
    owner: bool
    created_at: datetime


def create(database: Database, name: str, *, read_only: bool = False, owner: bool = False) -> str:
    """Returns the secret, which cannot be had again."""
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
        raise UsageError(
            f"a token's name is 1 to 64 letters, digits and the signs . _ - @, got {quote(name)}"
        )
    secret = PREFIX + secrets.token_hex(32)
    row = {"name": name, "digest": digest_of(secret), "read_only": read_only, "created_at": now()}
    row["owner"] = owner
    with database.write() as connection:
        if not connection.scalar(insert_new(connection, TokenRow).returning(TokenRow.name), row):
            raise ConflictError(f"there is a token {quote(name)} already. Revoke it first")
    return secret


def find(database: Database, secret: str) -> Token | None:
    with database.read() as connection:
        row = connection.execute(
            select(TokenRow).where(TokenRow.digest == digest_of(secret))
        ).first()
    return None if row is None else Token.model_validate(row)


def mark_as_owners(database: Database, name: str) -> None:
    with database.write() as connection:
        connection.execute(update(TokenRow).where(TokenRow.name == name).values(owner=True))


def listed(database: Database) -> list[Token]:
    with database.read() as connection:
        rows = connection.execute(select(TokenRow).order_by(TokenRow.created_at))
        return [Token.model_validate(row) for row in rows]


def digests(database: Database) -> list[str]:
    with database.read() as connection:
        return list(connection.scalars(select(TokenRow.digest)))


def revoke(database: Database, name: str) -> None:
    with database.write() as connection:
        gone = connection.execute(delete(TokenRow).where(TokenRow.name == name)).rowcount
    if not gone:
        if name.startswith(PREFIX):  # It may be a secret, which no message may repeat.
            raise NotFoundError("give the token's name, as `skerry token list` shows it")
        names = [token.name for token in listed(database)]
        raise NotFoundError(f"there is no token {quote(name)}{suggest(name, names)}")


def digest_of(secret: str) -> str:
    # 256 random bits cannot be guessed, so a salt or a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
