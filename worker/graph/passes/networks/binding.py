"""Joins each inference node to the model that its tag stands for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError
from skerry.worker.graph.backend import Model
from skerry.worker.graph.ir.graph import IR, blaming
from skerry.worker.graph.ir.values import Tensor, Value


@dataclass(frozen=True)
class Unloaded:
    """Stands for a model where no runtime may be loaded. It says nothing of its results."""

    tag: str
    backend: str = "unloaded"
    metadata: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def describe(self, inputs: Sequence[Value], outputs: int | Sequence[str]) -> list[Tensor]:
        return [Tensor() for _ in range(outputs if isinstance(outputs, int) else len(outputs))]

    def activation(self, outputs: int | Sequence[str], index: int) -> None:
        return None

    def quantization(self, outputs: int | Sequence[str], index: int) -> None:
        return None

    def fed_sizes(self, inputs: Sequence[Value]) -> list[tuple[int, int]]:
        return []

    def fall_back(self) -> bool:
        return False


def tags_of(graph: IR) -> list[str]:
    return list(dict.fromkeys(node.network for node in graph.nodes if node.network is not None))


def refuse_unbound(graph: IR, tags: Collection[str]) -> None:
    bound = set(tags)
    for node in graph.nodes:
        if node.network is not None and node.network not in bound:
            used = set(tags_of(graph))
            spare = [tag for tag in tags if tag not in used]
            with blaming(node, graph):
                raise GraphError(
                    f"no model is bound to the network {quote(node.network)}. Name one under "
                    f"`networks`, or with --net {node.network}=MODEL{suggest(node.network, spare)}"
                )


def bind_networks(graph: IR, models: Mapping[str, Model]) -> IR:
    refuse_unbound(graph, models)
    nodes = tuple(
        node
        if node.network is None
        else replace(node, params={**node.params, "network": models[node.network]})
        for node in graph.nodes
    )
    notes = [
        f"{quote(tag)} has no model, so its results are unknown"
        if isinstance(models[tag], Unloaded)
        else f"bound {quote(tag)} to a model on {models[tag].backend}"
        for tag in tags_of(graph)
    ]
    return graph.after("bind_networks", *notes, nodes=nodes)
