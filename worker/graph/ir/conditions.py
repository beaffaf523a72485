"""`when`: the conditions under which the nodes that are being made will run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from skerry.errors import GraphError
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.values import Array, Opaque, Value

CONDITIONS: ContextVar[tuple[Value, ...]] = ContextVar("conditions", default=())


@contextmanager
def when(condition: Any) -> Iterator[None]:
    """Run the nodes made in this block only for the items where a condition holds.

    For other items their results are null, and so are those of all nodes that read them. Blocks
    may nest. Between `each_region` and `gather`, a region that is skipped gives nothing.

    Args:
        condition: A placeholder for true or false. A count holds unless it is 0, and a list, such
            as one of boxes, unless it is empty. Null does not hold.

    Returns:
        A context manager.

    Raises:
        GraphError: The condition is no such placeholder.

    Example:
        >>> with skerry.when(is_sharp(image)):
        ...     found = skerry.tasks.detect(image)
    """
    if not isinstance(condition, Value) or condition.origin is None:
        raise GraphError(
            f"when: the condition must be a placeholder, got {sketch(condition)}. "
            "For what is known while the graph is built, use Python's `if`"
        )
    check_condition(condition)
    token = CONDITIONS.set((*CONDITIONS.get(), condition))
    try:
        yield
    finally:
        CONDITIONS.reset(token)


def check_condition(kind: Value) -> None:
    if isinstance(kind, Array) and str(kind.item) == "bool":
        raise GraphError(
            f"when: the condition must be one true or false, got {kind}. "
            "To decide for each box, put it between each_region and gather"
        )
    if not (isinstance(kind, Array) or (isinstance(kind, Opaque) and kind.of in _DECIDING)):
        raise GraphError(
            f"when: the condition must be true or false, a count or a list, got {kind}. "
            "Compare a number, as in `value > 100`, or use a @skerry.function that returns bool"
        )


_DECIDING = ("bool", "int", "any")
