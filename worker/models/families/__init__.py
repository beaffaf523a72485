"""One module for each family of models. Whatever subclass of `Family` a module has is found."""

import functools
import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from skerry._internal.validation import quote
from skerry.errors import ModelError, cause
from skerry.worker.models.family import Family
from skerry.worker.models.repository import Repository


@functools.cache
def all_families() -> tuple[type[Family], ...]:
    modules = [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    found = [
        member
        for module in modules
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Family)
        and member.__module__ == module.__name__
        and not inspect.isabstract(member)
    ]
    return tuple(sorted(found, key=lambda family: family.rank))


def open_model(model: str) -> Family:
    """Describe the model at a path or an `hf://` address, at the revision that it has now.

    Raises:
        ModelError: It is missing, gated, or of no known family.
    """
    repository = Repository(model)
    with reading(repository):
        for family in all_families():
            if family.claims(repository):
                return family(repository)
        raise ModelError(_unknown(repository))


@contextmanager
def reading(repository: Repository) -> Iterator[None]:
    """A family takes config files at their word. This blames them for what that raises."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else cause(error)
        raise ModelError(f"the config of {repository.name} is unusual: {problem}") from error


def _unknown(repository: Repository) -> str:
    name, config = repository.name, repository.config
    if repository.runnable and not repository.model_file and not config:
        return repository.why_no_file()
    if not config and not repository.model_file:
        if checkpoints := sorted(f for f in repository.files if f.endswith((".pt", ".pth"))):
            return (
                f"{name} has only checkpoints such as {checkpoints[0]}, which can run code. Export "
                "one to ONNX; for Ultralytics, with `yolo export format=onnx model=FILE`"
            )
        return f"{name} holds no model: it has no config.json, and no ONNX or OpenVINO file"
    # Reading the file also tells if it is cut short, or no model at all.
    kind = config.get("model_type") or config.get("architecture") or repository.metadata.get("task")
    if not kind and repository.model_file:
        return (
            f"{name} does not say what it is, and its inputs and outputs are not those of a "
            "classifier, a YOLO, an SSD or YuNet. Build a graph around it with ops.infer, and bind "
            "it with --net TAG=FILE"
        )
    what = f"is a {quote(kind)} model" if kind else "does not say what it is"
    if config.get("auto_map"):
        what += " that brings its own code, which Skerry never runs"
    known = ", ".join(dict.fromkeys(family.title for family in all_families()))
    return (
        f"{name} {what}. The tasks know these families: {known}. For any other, export it to "
        "ONNX and build a graph around it"
    )
