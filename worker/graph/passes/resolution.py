"""How far a graph lets its image shrink, and a form of the graph that runs on the shrunk one.

Every way from the image must end in an op that resizes it to a fixed size. What such a graph
learns of the image's size, through `size` or a placement, is fed in from the original instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry._internal.validation import quote
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.registry import find_op
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.values import Image, Opaque, Tensor, Value

Size = tuple[int, int]
# The size to which an inference node resizes the image on one of its ports, if that is fixed.
FedSize = Callable[[Node, IR, int], Size | None]

DIVISORS = (8, 4, 2)  # JPEG has the other eighths too, but they are slower than no scaling.


@dataclass(frozen=True, eq=False)
class Demand:
    """What a graph asks of the resolution of one input."""

    media: str
    obstacle: str | None = None  # Why it needs every pixel.
    carriers: tuple[Node, ...] = ()  # Their results shrink with the image.
    consumers: tuple[tuple[Node, str, Size], ...] = ()  # Each resizes that value to that size.
    measurers: tuple[Node, ...] = ()  # They report the size of a value that shrinks.

    def divisor(self, width: int, height: int) -> int:
        """The most by which an upright image of this size may shrink: 1, 2, 4 or 8."""
        if self.obstacle:
            return 1
        whole = self._sizes(width, height)
        wanted = [
            (name, place(node.params, whole[name])[0] if (place := node.traits.place) else size)
            for node, name, size in self.consumers
        ]
        for divisor in DIVISORS:
            if min(width, height) >= 2 * divisor:
                left = self._sizes(width // divisor, height // divisor)
                if all(left[name][0] >= w and left[name][1] >= h for name, (w, h) in wanted):
                    return divisor
        return 1

    def measures(self, width: int, height: int) -> dict[str, Any]:
        """The data for the inputs that `with_measures` adds, for an original of this size."""
        sizes = self._sizes(width, height) if self.measurers else {}
        data: dict[str, Any] = {}
        for node in self.measurers:
            source = sizes[node.sources[0]]
            if not node.traits.place:
                data[node.outputs[0]] = source
                continue
            inner, corner = node.traits.place(node.params, source)
            if node.traits.pads:
                data[_own(node, "size")] = inner
            sized = node.traits.result_size
            size = sized(node.params, source) if sized else node.params["size"] or inner
            data[node.outputs[1]] = np.array([source, size, inner, corner], np.int32)
        return data

    def words(self) -> str:
        if self.obstacle:
            return f"pictures are decoded whole, since {self.obstacle}"
        wanted = ", ".join(f"{w}x{h} for {node}" for node, _, (w, h) in self.consumers[:5])
        return f"a JPEG is decoded at 1/2, 1/4 or 1/8 if that leaves {wanted or 'any pixels'}"

    def identity(self) -> str:
        """Is the same for two demands that shrink and measure every image alike."""
        nodes = (*self.carriers, *self.measurers, *(node for node, _, _ in self.consumers))
        steps = [(node.op, node.inputs, None if node.network else node.params) for node in nodes]
        return "" if self.obstacle else ascii([steps, [size for *_, size in self.consumers]])

    def _sizes(self, width: int, height: int) -> dict[str, Size]:
        sizes = {self.media: (width, height)}
        for node in self.carriers:
            size = sizes[node.sources[0]]
            if resized := node.traits.result_size:
                size = resized(node.params, size)
            sizes |= dict.fromkeys(node.outputs, size)
        return sizes


def find_demand(graph: IR, media: str, fed_size: FedSize) -> Demand:
    """Follow the image through a graph that has its models and shapes, and no unused node."""
    kind = graph.inputs[media]
    if not isinstance(kind, Image | VideoFrame):
        return Demand(media, f"input {quote(media)} is not declared as an image or a frame")
    if known(kind.width) or known(kind.height):
        return Demand(media, f"input {quote(media)} is declared with a size")
    shrinking = {media}
    carriers, consumers, measurers = [], [], []
    conditions: dict[str, set[str]] = {}  # Of the values that shrink.
    for node in graph.nodes:
        ports = [port for port, name in enumerate(node.inputs) if name in shrinking]
        if not ports:
            continue
        traits = node.traits
        when = set(node.when).union(*(conditions.get(name, ()) for name in node.sources))
        conditions |= dict.fromkeys(node.outputs, when)
        if traits.place or traits.reads == "size":
            if when and _is_seen_outside(node.outputs[-1], when, graph):
                return Demand(media, f"{node} measures it for only some items")
            measurers.append(node)
        if traits.scale_free(node.params) and shrinking.issuperset(node.sources):
            carriers.append(node)
            shrinking.update(node.outputs)
        elif traits.reads == "pixels":
            for port in ports:
                size = node.params["size"] if traits.resizes else None
                if traits.place and size is None:  # Its size follows the image's proportions.
                    size = traits.place(node.params, (1, 1))[0]
                if node.network and not traits.cuts:
                    size = fed_size(node, graph, port)
                if size is None:
                    return Demand(media, f"{node} {_why_whole(node)}")
                consumers.append((node, str(node.inputs[port]), size))
    for output, name in graph.outputs.items():
        if name in shrinking:
            return Demand(media, f"output {quote(output)} has the picture's own resolution")
    return Demand(media, None, tuple(carriers), tuple(consumers), tuple(measurers))


def _is_seen_outside(measure: str, when: set[str], graph: IR) -> bool:
    """An input in its place would never be null, which only readers under `when` cannot tell."""
    readers = (node for node in graph.nodes if measure in node.sources)
    return measure in graph.outputs.values() or not all(when <= set(n.when) for n in readers)


def with_measures(graph: IR, described: IR, demand: Demand) -> IR:
    """The graph with inputs in place of its sizes and placements. `described` gave the demand."""
    measurers = {node.name: node for node in demand.measurers}
    inputs: dict[str, Value] = dict(graph.inputs)
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.name not in measurers:
            nodes.append(node)
            continue
        if not node.traits.place:
            inputs[node.outputs[0]] = Opaque(of="size")
            continue
        image = node.sources[0]
        inputs[node.outputs[1]] = Tensor(shape=(4, 2), dtype="int32")
        if node.traits.pads:
            # The shrunk image's proportions may round to another size than the original's.
            inputs[_own(node, "size")] = Opaque(of="size")
            if isinstance(described.shapes[image], VideoFrame):
                nodes.append(_before(node, "frame_bgr", image))
                image = nodes[-1].name
            how = measurers[node.name].params["interpolation"]
            nodes.append(_before(node, "resize_to", image, _own(node, "size"), interpolation=how))
            image = nodes[-1].name
        outputs = node.outputs[0], _own(node, "placement")
        nodes.append(replace(node, inputs=(image,), outputs=outputs))
    return replace(graph, inputs=inputs, nodes=tuple(nodes))


def _before(node: Node, op: str, *inputs: str, **params: Any) -> Node:
    name = _own(node, op)
    return Node(name, op, 1, inputs, (name,), params, node.island, find_op(op, 1), when=node.when)


def _own(node: Node, part: str) -> str:
    return f"({node.name}: {part})"


def _why_whole(node: Node) -> str:
    if node.traits.cuts:
        return "cuts regions out of the picture"
    if node.network:
        return "has a network that is not known to take one fixed size"
    if node.traits.resizes:
        return "has a factor, and no size"
    return "comes before any resize to a fixed size"
