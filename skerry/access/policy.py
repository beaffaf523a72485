"""The access policy: the paths and hosts allowed to a job that came through the API.

Code that works for such a job runs inside `confined`. Whatever opens, lists or fetches then asks
`refusal`, so that no caller in between can forget to pass the limits on.
"""

import errno
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, reduce
from io import BufferedReader, FileIO
from pathlib import Path
from typing import BinaryIO, ParamSpec, Self, TypeVar
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from skerry._internal.validation import Strict
from skerry.access.projects import DEFAULT
from skerry.access.url_secrets import has_stand_in
from skerry.access.urls import SCHEMES, STORES, USUAL_NAMES, is_web, redacted, scheme_of
from skerry.errors import PolicyError

P = ParamSpec("P")
T = TypeVar("T")

_HOST_RULE = re.compile(
    rf"\*|({'|'.join(STORES)})://(\*|[\w.-]+)"
    r"|((\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-f:.]+\])(:\d{1,5})?"
)


class AccessPolicy(Strict):
    roots: tuple[str, ...]  # With their links resolved.
    hidden: tuple[str, ...]  # Folders and files under the roots that are closed all the same.
    hosts: tuple[str, ...]
    code_roots: tuple[str, ...] = ()  # Where a model that can run code may come from.
    # The tasks' default models, as `hf://owner/repo@commit`. They need no entry in `hosts`.
    defaults: tuple[str, ...] = ()
    export_roots: tuple[str, ...] = ()  # Folders, and prefixes in buckets, that a job may write in.
    guest: bool = False  # Whether it is that of a token other than the owner's own.
    project: str = DEFAULT  # Only its uploads can be opened.
    max_priority: int | None = None

    def refusal(self, location: str) -> str | None:
        """Why an absolute path or a URL is not allowed, or None.

        The reason is the same whether or not a file exists, and holds no secret.
        """
        scheme = scheme_of(location)
        if scheme == "file":
            path = location.partition("://")[2].removeprefix("localhost")
            return self.real_refusal(resolve(os.fsdecode(unquote_to_bytes(os.fsencode(path)))))
        if scheme is None and "://" in location:
            return "it is neither a plain path nor one URL"
        if scheme is None:
            return self.real_refusal(resolve(location))
        if is_web(location):
            return self._web_refusal(location)
        if scheme in USUAL_NAMES:
            return self._store_refusal(USUAL_NAMES[scheme], location.partition("://")[2])
        return None if scheme == "upload" else f"a job cannot use {scheme}://"

    def real_refusal(self, real: str) -> str | None:
        """As `refusal`, for a path that has no links in it."""
        if self.guest and not self.roots:
            return (
                "it is outside SKERRY_MEDIA_ROOTS. Until the operator sets that, only the "
                "service's own token may name its files. A job can upload them instead; a "
                "schedule or a dataset needs that setting"
            )
        if not _under(real, self.roots):
            return "it is outside SKERRY_MEDIA_ROOTS"
        if _under(real, self.hidden):
            return "it is part of the service's own state, which SKERRY_MEDIA_ROOTS never opens"
        return None

    def export_refusal(self, location: str) -> str | None:
        """Why a job may not write at an absolute path or in a bucket, or None."""
        real = location if scheme_of(location) else resolve(location)
        if ".." in unquote(real).split("/") or not _under(real, self.export_roots):
            return "it is outside SKERRY_EXPORT_ROOTS, which the service's operator sets"
        if _under(real, self.hidden) or _holds(real, self.hidden):
            return "it is part of the service's own state"
        # What is read from there may run as code.
        return "it is in SKERRY_CODE_ROOTS" if _under(real, self.code_roots) else None

    def hiding(self, more: tuple[str, ...]) -> Self:
        return self.model_copy(update={"hidden": tuple(dict.fromkeys(self.hidden + more))})

    def for_code(self) -> Self:
        """The limits for a model that can run code."""
        return self.model_copy(update={"roots": self.code_roots})

    def within(self, other: "AccessPolicy") -> "AccessPolicy":
        """What may be read in both. The other, such as a dataset's, has no say in exports."""
        hosts = (_common_hosts(mine, theirs) for mine in self.hosts for theirs in other.hosts)
        return AccessPolicy(
            roots=_common_folders(self.roots, other.roots),
            code_roots=_common_folders(self.code_roots, other.code_roots),
            hidden=self.hiding(other.hidden).hidden,
            hosts=tuple(dict.fromkeys(filter(None, hosts))),
            defaults=tuple(dict.fromkeys(self.defaults + other.defaults)),
            export_roots=self.export_roots,
            guest=self.guest or other.guest,
            project=other.project if self.project == DEFAULT else self.project,
            max_priority=self.max_priority,
        )

    def _web_refusal(self, url: str) -> str | None:
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
        except ValueError:
            host = port = None
        if not host or "\\" in parts.netloc:  # Parsers disagree on where a backslash ends the host.
            return "its host or port is malformed"
        host = f"[{host}]" if ":" in host else host
        port = SCHEMES[parts.scheme].port if port is None else port
        for rule in self.hosts:
            for name in (host, f"{host}:{port}"):
                if rule in ("*", name) or (rule.startswith("*.") and name.endswith(rule[1:])):
                    return None
        return f"{host}:{port} is not in SKERRY_ALLOWED_HOSTS"

    def _store_refusal(self, scheme: str, path: str) -> str | None:
        is_model = not path.startswith(("datasets/", "spaces/"))
        if scheme == "hf":
            path = re.sub(r"^(model|dataset|space)s/", "", path)
        owner, *key = path.split("/")
        if ".." in map(unquote, key):  # A server may follow it into another bucket.
            return "it has `..` in its path"
        if scheme == "hf" and is_model and self._is_default(path):
            return None
        if {"*", f"{scheme}://*", f"{scheme}://{owner.lower()}"}.isdisjoint(self.hosts):
            return f"{redacted(f'{scheme}://{owner}')} is not in SKERRY_ALLOWED_HOSTS"
        return None

    def _is_default(self, path: str) -> bool:
        """Its name alone may be looked up, but no other commit read: anyone can propose one."""
        named = "hf://" + "/".join(path.split("/")[:2])
        pinned = ("/".join(default.split("/")[:4]) for default in self.defaults)
        return any(named in (each, each.partition("@")[0]) for each in pinned)


def host_rule(written: str) -> str:
    """An entry of SKERRY_ALLOWED_HOSTS in its one spelling."""
    if not _HOST_RULE.fullmatch(rule := written.lower().removesuffix("/")):
        raise ValueError(
            f"{redacted(written)} is none of HOST, HOST:PORT, *.DOMAIN, s3://BUCKET, gs://BUCKET, "
            "hf://OWNER and *"
        )
    return rule


def narrowest(*reaches: AccessPolicy | None) -> AccessPolicy | None:
    """What lies in all of them. None sets no limits."""
    given = [policy for policy in reaches if policy is not None]
    return reduce(AccessPolicy.within, given) if given else None


def _common_folders(these: tuple[str, ...], those: tuple[str, ...]) -> tuple[str, ...]:
    inner = [folder for folder in these if _under(folder, those)]
    return tuple(dict.fromkeys(inner + [folder for folder in those if _under(folder, these)]))


def _common_hosts(this: str, that: str) -> str | None:
    """The rule that allows just what both rules do."""
    if "*" in (this, that):
        return that if this == "*" else this
    if ("://" in this) != ("://" in that):
        return None
    names, ports = [], set()
    for rule in (this, that):
        name, port = re.split(r"(?=:\d+$)|$", rule)[:2]
        names.append(name)
        ports.add(port)
    for wide, narrow in (names, names[::-1]):
        start, star, end = wide.partition("*")
        if wide == narrow or (star and narrow.startswith(start) and narrow.endswith(end)):
            return narrow + max(ports) if len(ports - {""}) <= 1 else None
    return None


def resolve(path: str) -> str:
    """The path without links. Linux tells in three calls what `realpath` asks part by part."""
    with suppress(OSError, ValueError, AttributeError):
        descriptor = os.open(path, os.O_PATH)  # This reads nothing, and does not wait for a pipe.
        try:
            return os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115
        finally:
            os.close(descriptor)
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):
        return ""  # Which is under no root.


def _under(path: str, folders: tuple[str, ...]) -> bool:
    return bool(path) and f"{path}/".startswith(_prefixes(folders))


@lru_cache(64)
def _prefixes(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{folder.rstrip('/')}/" for folder in folders)


_current: ContextVar[AccessPolicy | None] = ContextVar("policy", default=None)


@contextmanager
def confined(policy: AccessPolicy | None) -> Iterator[None]:
    """Hold this thread to `policy` for the block. None lifts the limits."""
    token = _current.set(policy)
    try:
        yield
    finally:
        _current.reset(token)


def current_policy() -> AccessPolicy | None:
    return _current.get()


def carried(call: Callable[P, T]) -> Callable[P, T]:
    """`call`, for another thread, with this thread's limits."""
    return confined(current_policy())(call)


def refusal(location: str) -> str | None:
    if has_stand_in(location):  # A server might answer it, and with another file.
        return (
            "it has stand-ins (hidden-...) where its secrets were, and those are kept only for a "
            "while after a job's end. Run a job on the whole URL"
        )
    policy = current_policy()
    return policy.refusal(location) if policy else None


def exists(path: str | os.PathLike[str]) -> bool:
    """What is not allowed counts as absent, so that no answer depends on it."""
    return os.path.lexists(path) and not refusal(os.fspath(path))


def open_if_plain(path: str) -> BinaryIO | None:
    """An allowed regular file, in few calls. For anything else, `open_allowed` tells why not.

    The file that is checked is the one that is opened, whatever becomes of its name meanwhile.
    """
    try:
        handle = os.open(path, os.O_PATH)
    except (OSError, ValueError, AttributeError):
        return None
    try:
        link, policy = f"/proc/self/fd/{handle}", _current.get()
        if policy and policy.real_refusal(os.readlink(link)):  # noqa: PTH115
            return None
        if not stat.S_ISREG(os.fstat(handle).st_mode):
            return None
        return BufferedReader(FileIO(path, opener=lambda _, flags: os.open(link, flags)))
    except OSError:
        return None
    finally:
        os.close(handle)


def plain_statuses(folder: str, names: Iterable[str]) -> dict[str, os.stat_result]:
    """The status of those of a folder's files that are regular and allowed. Links are left out."""
    found = {}
    for handle, name in _allowed(folder, names):
        try:
            status = os.lstat(name, dir_fd=handle)
        except (OSError, ValueError):
            continue
        if stat.S_ISREG(status.st_mode):
            found[name] = status
    return found


def plain_contents(
    folder: str, names: Iterable[str], largest: int
) -> list[tuple[str, bytes, os.stat_result]]:
    """As `plain_statuses`, with the bytes, for files up to a size. The status is the later one."""
    found = []
    for handle, name in _allowed(folder, names):
        with suppress(OSError, ValueError):
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=handle)
            try:
                status = os.fstat(file)
                if stat.S_ISREG(status.st_mode) and status.st_size <= largest:
                    data = os.read(file, status.st_size + 1)
                    if len(data) == status.st_size:
                        found.append((name, data, os.fstat(file)))
            finally:
                os.close(file)
    return found


def _allowed(folder: str, names: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each allowed name, with the open folder. Its links are followed once, for all of them."""
    policy = _current.get()
    with suppress(OSError, ValueError, AttributeError):
        handle = os.open(folder or "/", os.O_PATH | os.O_DIRECTORY)
        try:
            real = os.readlink(f"/proc/self/fd/{handle}").rstrip("/")  # noqa: PTH115
            # Only a root or a hidden path inside the folder can set its files apart.
            if policy and (policy.real_refusal(real) or _holds(real, policy.hidden)):
                names = [name for name in names if not policy.real_refusal(f"{real}/{name}")]
            for name in names:
                yield handle, name
        finally:
            os.close(handle)


def _holds(folder: str, paths: tuple[str, ...]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)


def open_allowed(path: Path) -> BinaryIO:
    """Checks the very file that was opened, since a link may change after its name was checked."""
    file = path.open("rb")
    if policy := current_policy():
        try:
            real = os.readlink(f"/proc/self/fd/{file.fileno()}")  # noqa: PTH115
        except OSError:
            real = resolve(str(path))
        if reason := policy.real_refusal(real):
            file.close()
            raise PermissionError(errno.EACCES, reason)
    return file


def require(field: str, location: str) -> None:
    """Refuse a job whose `field` names something that is not allowed."""
    if reason := refusal(location):
        raise PolicyError(f"{field}: cannot use {redacted(location)}: {reason}")


def require_export(location: str, policy: AccessPolicy | None) -> None:
    if policy and (reason := policy.export_refusal(location)):
        raise PolicyError(f"export.to: cannot write {redacted(location)}: {reason}")
