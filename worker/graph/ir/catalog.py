"""Finds the built-in ops, on first use. They register themselves, so no list names them."""

import functools
import pkgutil
from collections.abc import Callable
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any


def import_all(package: str) -> list[ModuleType]:
    """Import each module below a package, so that its ops or kernels register themselves."""
    modules = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
    return [import_module(module.name) for module in modules]


@functools.cache
def built_in_ops() -> dict[str, Callable[..., Any]]:
    """The function that adds the newest version of each built-in op to a graph, by its id."""
    functions: list[Any] = [
        member
        for module in import_all("skerry.worker.graph.ops")
        for member in vars(module).values()
        if isinstance(member, FunctionType) and hasattr(member, "op")
    ]
    return {f.op.id: f for f in sorted(functions, key=lambda f: f.op.version)}
