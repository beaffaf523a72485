"""Ready tasks as building blocks, such as `skerry.tasks.detect(image, only=["car"])`.

A block adds a task's ops to a graph, and brings the bindings of its networks with it.
"""

from typing import TYPE_CHECKING, Any

from skerry.tasks.registry import find_task, task_names

if TYPE_CHECKING:
    from skerry.tasks.catalog.blur import blur as blur
    from skerry.tasks.catalog.classify import classify as classify
    from skerry.tasks.catalog.detect import detect as detect
    from skerry.tasks.catalog.embed import embed as embed
    from skerry.tasks.catalog.faces import faces as faces
    from skerry.tasks.catalog.segment import segment as segment
    from skerry.tasks.catalog.text import text as text
    from skerry.tasks.catalog.track import track as track
else:

    def __getattr__(name: str) -> Any:
        if name not in task_names():
            raise AttributeError(f"module 'skerry.tasks' has no attribute {name!r}")
        return find_task(name).block

    def __dir__() -> list[str]:
        return list(task_names())
