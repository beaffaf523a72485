"""What a task is, and what its block takes and gives."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError, JobError
from skerry.schema.job import TASKS_MODEL, Network, anchor_model
from skerry.schema.tasks import DefaultModel, TaskInfo
from skerry.tasks.models import Models
from skerry.tasks.options import Options
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.values import Value

ModelName: TypeAlias = str | os.PathLike[str] | Network
Networks: TypeAlias = Mapping[str, ModelName | Mapping[str, Any]]


class Outputs(Mapping[str, Any]):
    """A block's results, as attributes. It is a mapping too, so it can be a graph's outputs."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)

    def __getattr__(self, name: str) -> Any:
        values = vars(self).get("_values", {})
        if name not in values:
            raise AttributeError(f"there is no output {quote(name)}, only {', '.join(values)}")
        return values[name]

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __dir__(self) -> list[str]:
        return list(self._values)

    def __repr__(self) -> str:
        return f"<Outputs {', '.join(self)}>"


@dataclass(frozen=True, kw_only=True)
class Task:
    """A ready job.

    Attributes:
        block: The public function. Its name is the task's, and its first line the summary.
        build: From an image, the models, the checked options and `within`, to the outputs.
        models: The first has the tag that a job's `model` binds.
        outputs: Those that it always has, in the order that a row has them.
        finds: What a detection is called, in the singular and the plural.
        labels_are: Whether a summary counts the labels, ranks an image's own, or quotes them.
        examples: What follows `skerry run NAME` in each.
    """

    block: Callable[..., Outputs]
    build: Callable[[Any, Models, Any, Any], Mapping[str, Any]]
    options: type[Options]
    models: Sequence[DefaultModel]
    outputs: Sequence[str]
    finds: tuple[str, str] = ("object", "objects")
    labels_are: Literal["kinds", "ranks", "text"] = "kinds"
    examples: Sequence[str] = ("photos/",)

    @property
    def name(self) -> str:
        return self.block.__name__

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys(each.tag for each in self.models))

    def info(self) -> TaskInfo:
        return TaskInfo(
            name=self.name,
            summary=(self.block.__doc__ or "").partition("\n")[0],
            outputs=list(self.outputs),
            options=self.options.model_json_schema(),
            model=self.models[0].model,
            license=self.models[0].license,
            networks=list(self.models),
            examples=[f"skerry run {self.name} {example}" for example in self.examples],
        )

    def apply(
        self,
        image: Any,
        model: ModelName | None,
        within: Any,
        networks: Networks | None,
        options: Mapping[str, Any],
    ) -> Outputs:
        """What every block does with its arguments."""
        if not isinstance(image, Value):
            raise GraphError(
                f'{self.name} adds to a graph, so it takes a placeholder: skerry.Image("image"). '
                f"Got {sketch(image)}"
            )
        if isinstance(within, Outputs):
            within = within.boxes
        checked = self.options.parse(options, self.name)
        found = self.build(
            image, Models(self.given_networks(model, networks or {})), checked, within
        )
        return Outputs({name: found[name] for name in self.outputs} | dict(found))

    def given_networks(self, model: ModelName | None, networks: Networks) -> dict[str, Network]:
        """What the user set, by tag. `model` belongs to the first."""
        for tag in networks:
            if tag not in self.tags:
                hint = suggest(tag, self.tags)
                raise JobError(f"networks: {self.name} has no tag {quote(tag)}{hint}")
        given = {tag: _as_network(network) for tag, network in networks.items()}
        if model is not None:
            main, first = _as_network(model), self.tags[0]
            beside = given.get(first, Network(TASKS_MODEL))
            if beside.model not in (TASKS_MODEL, main.model):
                raise JobError(f"`model` and the network {quote(first)} name two models. Keep one")
            fields = beside.model_dump(exclude_unset=True) | main.model_dump(exclude_unset=True)
            given[first] = Network(**fields)
        return given


def _as_network(given: ModelName | Mapping[str, Any]) -> Network:
    if isinstance(given, Mapping):
        given = Network(**{"model": TASKS_MODEL, **given})
    network = given if isinstance(given, Network) else Network(given)
    return network.model_copy(update={"model": anchor_model(network.model, Path.cwd())})
