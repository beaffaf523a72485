"""Opens the models of one use of a task, and puts their networks into its graph."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from skerry.errors import JobError, ModelError
from skerry.schema.job import TASKS_MODEL, Network
from skerry.schema.tasks import DefaultModel
from skerry.worker.graph.ir.registry import default_bindings
from skerry.worker.graph.ops.networks.scores import lookup
from skerry.worker.models.families import open_model, reading
from skerry.worker.models.family import Family, Request

log = logging.getLogger(__name__)

_HOW_IT_RUNS = {"backend", "precision", "options", "providers"}
_WARNINGS: ContextVar[list[str]] = ContextVar("warnings")


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Gathers those that models give meanwhile."""
    token = _WARNINGS.set(noted := list[str]())
    try:
        yield noted
    finally:
        _WARNINGS.reset(token)


@dataclass(frozen=True)
class Model:
    """A model under its tag, with what the user set on its network."""

    family: Family
    tag: str
    settings: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.family.repository.name

    def serving(self, *tasks: str) -> str:
        """The first of `tasks` that the model serves. The first of all is the user's.

        A model that will serve gives its warnings here.
        """
        for task in tasks:
            if task in self.family.tasks:
                self.warn()
                return task
        own = "segment" if "masks" in self.family.tasks else self.family.tasks[0]
        raise ModelError(
            f"{self.name} is a model for {own}, not for {tasks[0]}. Run "
            f"`skerry run {own}` with it, or leave the model out to get the default"
        )

    def warn(self) -> None:
        with reading(self.family.repository):
            for caveat in self.family.caveats(self.settings):
                log.warning("%s: %s.", self.tag, caveat)
                _WARNINGS.get([]).append(f"{self.tag}: {caveat}.")

    def labels(self, given: Sequence[str] | None) -> tuple[str, ...]:
        """The name of each class. There may be none, for a file without metadata."""
        if self.family.takes_words:
            if not given:
                raise JobError(
                    f"{self.name} has no classes of its own. Give it words to look for, as in "
                    "--set labels=fox,deer"
                )
            return tuple(dict.fromkeys(given))
        with reading(self.family.repository):
            own = self.family.labels
        if given and own and len(given) != len(own):
            raise JobError(
                f"labels: {self.name} has {len(own):,} fixed classes, so it needs that many names, "
                f"not {len(given):,}. For words of your own, leave the model out"
            )
        return tuple(given or own)

    def apply(
        self, image: Any, task: str, labels: Sequence[str] = (), **options: Any
    ) -> dict[str, Any]:
        """What the family makes of an image. An option that is None is left to it."""
        chosen = {name: value for name, value in options.items() if value is not None}
        request = Request(task, tuple(labels), chosen)
        with reading(self.family.repository):
            networks = self.family.networks(request)
            main = next(iter(networks))
            tags = {part: self.tag if part == main else f"{self.tag}_{part}" for part in networks}
            bound = {tags[part]: self._set(each, part == main) for part, each in networks.items()}
            with default_bindings(bound):
                return dict(self.family.build(image, tags, request))

    def _set(self, network: Network, is_main: bool) -> Network:
        own = {key: value for key, value in self.settings.items() if is_main or key in _HOW_IT_RUNS}
        return Network(**network.model_dump(exclude_defaults=True) | own) if own else network


class Models:
    """The networks that the user gave, by tag. A model is opened when the task asks for it."""

    def __init__(self, given: Mapping[str, Network]) -> None:
        self._given = given

    def chosen(self, tag: str) -> str | None:
        """The user's own model for a tag."""
        model = self._given[tag].model if tag in self._given else TASKS_MODEL
        return None if model == TASKS_MODEL else model

    def open(self, default: DefaultModel) -> Model:
        """The user's model for that tag, or else the default."""
        return self.under(default.tag, open_model(self.chosen(default.tag) or default.model))

    def under(self, tag: str, family: Family) -> Model:
        own = self._given.get(tag)
        settings = own.model_dump(exclude_unset=True, exclude={"model"}) if own else {}
        return Model(family, tag, settings)


def named(classes: Any, labels: Sequence[str]) -> Any:
    """The classes' names or, where nothing gives them any, their numbers."""
    return lookup(classes, labels=tuple(labels)) if labels else classes
