"""Links that let a browser download one export, for a minute and with no header.

A link is signed with a key that comes from its token. So it needs no record, every replica of the
API can check it, and it dies when the token is revoked.
"""

import base64
import hashlib
import hmac
import json
from collections.abc import Iterable
from functools import cache
from typing import Any

from skerry.access.projects import TokenRole
from skerry.errors import AccessError
from skerry.storage import tokens
from skerry.storage.db.database import Database
from skerry.storage.monitoring.health import clock

SECONDS = 60


def sign(database: Database, secret: str, grant: dict[str, Any]) -> str:
    key = tokens.digest_of(secret) if tokens.find(database, secret) else _stretched(secret)
    text = json.dumps([int(clock(database)) + SECONDS, grant], separators=(",", ":"))
    body = base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
    return f"{body}.{_signature(key, body).decode()}"


def verify(database: Database, link: str, unstored: Iterable[str | None]) -> tokens.Token | None:
    """The valid token that signed a link, or None for one of the `unstored`, which have no record.

    Whoever has a token can sign anything, so a link may open only what that token does.
    """
    body, _, signature = link.partition(".")
    signers: dict[str, tokens.Token | None] = {
        key: token
        for key, token in tokens.by_digest(database).items()
        if token.role.includes(TokenRole.READ) and not token.has_expired
    }
    signers |= dict.fromkeys(map(_stretched, filter(None, unstored)))
    for key, token in signers.items():
        if hmac.compare_digest(_signature(key, body), signature.encode(errors="replace")):
            return token
    raise AccessError("the link is wrong, or its token was revoked. Ask for a new one")


def grant_of(database: Database, link: str) -> dict[str, Any]:
    """What `sign` was given, for a link that has been verified."""
    expires, grant = json.loads(base64.urlsafe_b64decode(link.partition(".")[0] + "=="))
    if clock(database) > expires:
        raise AccessError("the link has expired. Ask for a new one")
    return dict(grant)


def _signature(key: str, body: str) -> bytes:
    message = b"export-link " + body.encode(errors="replace")
    return hmac.new(key.encode(), message, "sha256").hexdigest().encode()


@cache
def _stretched(secret: str) -> str:
    """A person chose the operator's token, so a link must not be a quick test of guesses at it."""
    return hashlib.scrypt(secret.encode(errors="replace"), salt=b"skerry", n=2**14, r=8, p=1).hex()
