"""Finds the tasks. Their names are known without loading any."""

import functools
import os
import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, cast

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError
from skerry.tasks import catalog

if TYPE_CHECKING:
    from skerry.tasks.task import Task


@functools.cache
def task_names() -> tuple[str, ...]:
    return tuple(sorted(module.name for module in pkgutil.iter_modules(catalog.__path__)))


def find_task(name: str) -> "Task":
    if name not in task_names():
        raise JobError(f"there is no task {quote(name)}{suggest(name, task_names())}")
    return cast("Task", import_module(f"{catalog.__name__}.{name}").TASK)


def all_tasks() -> list["Task"]:
    return [find_task(name) for name in task_names()]


def default_models() -> list[str]:
    """Every model that a task takes unasked."""
    return list(dict.fromkeys(each.model for task in all_tasks() for each in task.models))


def task_named(job: str) -> str | None:
    """The task that stands in the place of a job file. A file of its name wins; a folder does not.

    Raises:
        JobError: It is a bare word, and neither a task nor anything on disk.
    """
    if job in task_names():
        return None if os.path.isfile(job) else job  # noqa: PTH113
    if job.isidentifier() and not os.path.lexists(job):
        raise JobError(f"there is no task or file {quote(job)}{suggest(job, task_names())}")
    return None
