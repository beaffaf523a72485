"""Every error that Skerry raises on purpose. The class fixes the code and the statuses."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar


class SkerryError(Exception):
    """The base of every Skerry error. Its text is written for the person who must act on it.

    Attributes:
        code: The class's name in the API's problems and on the command line.
        http_status: What the API answers with.
        exit_status: What the command line exits with.
        field: The part of a request that is wrong, such as `video.fps`, if that is known.
        node: The node of a graph that is wrong or failed, if that is known.

    Example:
        >>> try:
        ...     client.submit("job.yaml")
        ... except skerry.SkerryError as error:
        ...     print(error.code, error.field, error)
    """

    code: ClassVar[str] = "error"
    http_status: ClassVar[int] = 500
    exit_status: ClassVar[int] = 1

    field: str | None = None
    node: str | None = None


class UsageError(SkerryError):
    """A request that cannot work as it stands."""

    code = "invalid_request"
    http_status = 422
    exit_status = 2


class GraphError(UsageError):
    """A graph is malformed, or does not fit its inputs."""

    code = "invalid_graph"


class JobError(UsageError):
    """A job or one of its networks is described wrongly."""

    code = "invalid_job"


class PolicyError(JobError):
    """A job names a path, a host or a runtime option that the operator has not opened to it."""

    code = "out_of_reach"
    http_status = 403


class ModelError(UsageError):
    """A model cannot be loaded, or does not fit the node that uses it."""

    code = "invalid_model"


class NotFoundError(UsageError):
    """No job, graph, artifact, dataset, schedule or run has that id or name."""

    code = "not_found"
    http_status = 404


class ConflictError(UsageError):
    """A job's or schedule's state rules the request out, or a name or idempotency key is taken."""

    code = "conflict"
    http_status = 409


class AccessError(UsageError):
    """The token is missing, wrong or expired."""

    code = "unauthorized"
    http_status = 401


class ForbiddenError(UsageError):
    """The token's role is too low."""

    code = "forbidden"
    http_status = 403


class TooLargeError(UsageError):
    """A request's body is larger than the service allows."""

    code = "too_large"
    http_status = 413


class MediaError(SkerryError):
    """A source cannot be read, or not to its end.

    Attributes:
        time: Where in a video the reading ended, in seconds.
        transient: Whether it came from a server that may recover.
    """

    code = "unreadable_media"
    time: float | None = None
    transient: bool = False


class IncompleteExportError(SkerryError):
    """A `media` export was written, but lacks files or frames. Its `errors.csv` lists them."""

    code = "incomplete_export"
    exit_status = 3


class OpError(SkerryError):
    """A node failed while the graph ran."""

    code = "op_failed"


class UnavailableError(SkerryError):
    """Something that Skerry needs is missing: the service, the database, a device or a library."""

    code = "unavailable"
    http_status = 503


class DiskFullError(UnavailableError):
    """A disk that Skerry writes to is full, or too nearly so to take more work."""

    code = "disk_full"
    http_status = 507


def error_class(code: str) -> type[SkerryError]:
    """The class for a code that came over the wire."""
    classes = [SkerryError]
    for cls in classes:
        if cls.code == code:
            return cls
        classes.extend(cls.__subclasses__())
    return SkerryError


def full_disk(error: BaseException) -> DiskFullError | None:
    """The error in Skerry's words, if it tells that a write found no room."""
    if not isinstance(error, OSError) or error.errno not in (errno.ENOSPC, errno.EDQUOT):
        return None
    where = error.filename or "a temporary file, or the output"
    return DiskFullError(
        f"cannot write {where}: {cause(error)}. `skerry doctor` shows where the space is"
    )


@contextmanager
def explaining_disks() -> Iterator[None]:
    """Any command may meet a disk that is full or read-only, at any write."""
    try:
        yield
    except OSError as error:
        if full := full_disk(error):
            raise full from None
        if error.errno not in (errno.EROFS, errno.EACCES) or not error.filename:
            raise
        raise UnavailableError(f"cannot use {error.filename}: {cause(error)}") from None


def cause(error: BaseException) -> str:
    """A foreign exception as one short line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    if isinstance(error, MemoryError) and not str(error):
        return "there is not enough memory"
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 500 else f"{text[:200]} ... {text[-300:]}"
