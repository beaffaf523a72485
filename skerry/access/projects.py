"""Who is acting, and in which project.

Code that works for a project runs inside `acting`. The database then shows it nothing of any
other (`storage/db/scoping.py`), so that no caller in between can forget to pass the project on.
"""

import getpass
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import StrEnum

from skerry._internal.validation import quote
from skerry.errors import UsageError

DEFAULT = "default"


class TokenRole(StrEnum):
    """What a token may do in its project. Each role includes those before it."""

    METRICS = "metrics"
    READ = "read"
    SUBMIT = "submit"
    ADMIN = "admin"

    def includes(self, other: "TokenRole") -> bool:
        roles = list(TokenRole)
        return roles.index(self) >= roles.index(other)


@dataclass(frozen=True)
class Actor:
    project: str | None  # None sees every project.
    name: str = ""  # A token's, or KIND:NAME, which no token can have. Empty for the local user.
    noted: list[str] = field(default_factory=list, compare=False)  # Its actions, once audited.


_current: ContextVar[Actor | None] = ContextVar("actor", default=None)
current_actor = _current.get


@contextmanager
def acting(actor: Actor) -> Iterator[None]:
    token = _current.set(actor)
    try:
        yield
    finally:
        _current.reset(token)


def act_as(actor: Actor) -> None:
    """For the rest of this asyncio task, and in the threads that anyio runs for it."""
    _current.set(actor)


@contextmanager
def across_projects() -> Iterator[None]:
    """Lift the scope, for work on what all projects share."""
    with acting(Actor(None, actor.name if (actor := _current.get()) else "")):
        yield


def scope() -> str | None:
    """The only project that queries see. None in a worker, and in beat's own chores."""
    return actor.project if (actor := _current.get()) else None


def current_project() -> str:
    """The project that gets what is made now."""
    return scope() or DEFAULT


def actor_name() -> str:
    if (actor := _current.get()) and actor.name:
        return actor.name
    try:
        return f"user:{getpass.getuser()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user:{os.getuid()}"


def stored_name(name: str, separator: str = "/") -> str:
    """A name that is unique in its project, made unique among all: `retail/nightly`."""
    project = current_project()
    return name if project == DEFAULT else f"{project}{separator}{name}"


def shown_name(stored: str) -> str:
    return stored.rpartition("/")[2]


def project_in(stored: str) -> str:
    return stored.rpartition("/")[0] or DEFAULT


def check_name(kind: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
        raise UsageError(
            f"a {kind}'s name is 1 to 64 letters, digits and the signs . _ - @, got {quote(name)}"
        )
    return name
