"""Every error that Skerry raises on purpose. The class fixes the code and the statuses."""

from typing import ClassVar


class SkerryError(Exception):
    """The base of every Skerry error. Its text is written for the person who must act on it."""

    code: ClassVar[str] = "error"
    http_status: ClassVar[int] = 500
    exit_status: ClassVar[int] = 1

    field: str | None = None  # The part of a request that is at fault, such as `video.fps`.
    node: str | None = None  # The node of a graph that is.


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
    """No job or graph has that id."""

    code = "not_found"
    http_status = 404


class ConflictError(UsageError):
    """A job's state rules the request out, or an idempotency key belongs to another job."""

    code = "conflict"
    http_status = 409


class AccessError(UsageError):
    """The token is missing or wrong."""

    code = "unauthorized"
    http_status = 401


class ForbiddenError(UsageError):
    """The token is read-only."""

    code = "forbidden"
    http_status = 403


class TooLargeError(UsageError):
    """A request's body is larger than the service allows."""

    code = "too_large"
    http_status = 413


class MediaError(SkerryError):
    """A source cannot be read, or not to its end."""

    code = "unreadable_media"
    time: float | None = None  # Where in a video the reading ended.
    transient: bool = False  # Whether it came from a server that may recover.


class OpError(SkerryError):
    """A node failed while the graph ran."""

    code = "op_failed"


class UnavailableError(SkerryError):
    """Something that Skerry needs is missing: the service, the database, a device or a library."""

    code = "unavailable"
    http_status = 503


def error_class(code: str) -> type[SkerryError]:
    """The class for a code that came over the wire."""
    classes = [SkerryError]
    for cls in classes:
        if cls.code == code:
            return cls
        classes.extend(cls.__subclasses__())
    return SkerryError


def cause(error: BaseException) -> str:
    """A foreign exception as one short line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 500 else f"{text[:200]} ... {text[-300:]}"
