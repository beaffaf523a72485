"""Works out which outputs of a graph are its boxes, labels, scores, masks and embeddings.

Ops declare the roles of their results, and what they do to geometry. An output keeps its role only
where that is surely right: boxes must be in the source's pixels, a mask must cover the source, and
labels, scores and extras, such as key points, must be in step with their boxes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError
from skerry.schema.detections import EXTRAS, Role
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.registry import find_op, is_declared
from skerry.worker.graph.ir.traits import Geometry
from skerry.worker.graph.ir.values import Array, Image, Opaque, Scalar, Tensor, Value


class View(IntEnum):
    """How a value lies on the source, from best to worst."""

    EXACT = 0
    UNKNOWN = 1
    STRETCHED = 2
    MOVED = 3


_OF_THE_ITEM = ("events", "mask", "embedding", "picture")  # These are in step with no boxes.
_WANTED = {
    "boxes": "a rect or an array of rects",
    "labels": "integers or strings",
    "scores": "numbers",
    "events": "an array of events",
    "mask": "an image of one channel",
    "picture": "an image of uint8 or uint16",
    "embedding": "a tensor or an array of floats",
    **{role: f"an array of {extra.element}" for role, extra in EXTRAS.items()},
}


@dataclass(frozen=True)
class _Facts:
    role: Role | None = None
    view: View | None = None  # None for what is no image and lies on none.
    covers: bool = False  # Whether its extent is surely that of the whole source.
    raw: bool = False  # A network's output, which has no pixels of its own.
    placement: bool = False
    # The node that made the list of boxes it is in step with, after those which that was cut from.
    lists: tuple[str, ...] = ()
    maker: str = ""  # Labels and scores of one maker are pairs.
    named: bool = False
    by_plugin: bool = False  # Then only its author knows whether it has undone a crop or a resize.


def roles_of(
    graph: IR, media: str, kinds: Mapping[str, Value], chosen: Mapping[str, Role | None]
) -> dict[str, Role]:
    """The roles in the order that `detections` reads. `chosen` sets or clears an output's."""
    known = {media: _Facts(view=View.EXACT, covers=True)}
    for node in graph.nodes:
        inputs = [known.get(name, _Facts()) for name in node.sources]
        for index, name in enumerate(node.outputs):
            known[name] = _follow(node, index, inputs, kinds.get(name))
    outputs = {output: known.get(name, _Facts()) for output, name in graph.outputs.items()}
    for output, role in chosen.items():
        if output not in outputs:
            raise JobError(f"roles: there is no output {quote(output)}{suggest(output, outputs)}")
        if role is not None:
            _check(output, role, outputs[output], kinds.get(graph.outputs[output]))
    sure = {o: f for o, f in outputs.items() if o not in chosen and _is_sure(f)}
    given = {o: replace(outputs[o], role=role) for o, role in chosen.items() if role}
    return _arranged(given, sure)


@dataclass(frozen=True)
class Lineage:
    """What was done to an image on its way from the source. By default, nothing is known."""

    altered: bool = True  # Whether it is more than a resized or cut copy.
    moved: bool = True  # Whether things may lie elsewhere in it, beyond what stretching does.
    mask: bool = False


def lineage_of(graph: IR, value: str) -> Lineage:
    """It follows the first input of each op, which is the image that the op works on."""
    makers = {name: node for node in graph.nodes for name in node.outputs}
    nodes = []
    while (node := makers.get(value)) is not None:
        nodes.append(node)
        value = node.sources[0] if node.sources else ""
    nodes = [node for node in nodes if not node.traits.identity]
    geometries = [_geometry(node) for node in nodes]
    # Shrinking and then enlarging is a way to pixelate.
    resized_twice = geometries.count("stretches") > 1
    return Lineage(
        altered=resized_twice or not all(node.traits.copies for node in nodes),
        moved=not {"keeps", "stretches"}.issuperset(geometries),
        mask=any("mask" in _roles(node) for node in nodes),
    )


def _follow(node: Node, index: int, inputs: list[_Facts], kind: Value | None) -> _Facts:
    first = inputs[0] if inputs else _Facts()
    traits = node.traits
    if traits.identity:
        return first
    if traits.names_classes:
        return replace(first, role="labels", named=True)
    if (traits.place or traits.maps_back) and index == 1:
        return _Facts(view=first.view, placement=True)
    role = declared = dict(enumerate(_roles(node))).get(index)
    if traits.loop == "opens":  # Only `gather` leads out, and it undoes the cut.
        return _Facts(role, first.view, lists=(node.name,) if role else (), maker=node.name)
    if traits.carries is not None:
        carried = _Facts(role) if role else inputs[traits.carries + index]
        role = None if carried.role in _OF_THE_ITEM else carried.role
        return replace(carried, role=role, lists=(node.name,), maker=node.name)
    if traits.role and not declared:
        role = traits.role(node.params, [each.role for each in inputs], kind)
    lists = next((each.lists for each in inputs if each.lists), ())
    if "boxes" in _roles(node) and not traits.same_boxes:
        # What is found within other boxes is a set of its own, and does not replace them.
        lists = (node.name,) if "parent" in _roles(node) else (*lists, node.name)
    elif not (kind is None or isinstance(kind, Array)):
        lists = ()
    if traits.selects and not declared:
        return replace(inputs[index], lists=lists, maker=node.name)
    if _is_placed(role):
        rulers = inputs[:1] if traits.selects else inputs
        by_plugin = node.plugin or any(each.by_plugin for each in rulers)
        return _Facts(
            role, _view_of_boxes(rulers), lists=lists, maker=node.name, by_plugin=by_plugin
        )
    if role in EXTRAS:
        return _Facts(role, lists=lists, maker=node.name)
    if role == "events":
        return _Facts(role)
    if role in ("labels", "scores"):
        named = kind is not None and str(_element(kind)) == "string"
        return _Facts(role, lists=lists, maker=node.name, named=named)
    images = [each for each in inputs if each.view is not None]
    view = max((each.view for each in images if each.view is not None), default=None)
    covers = bool(images) and all(each.covers for each in images)
    if view is not None:
        match _geometry(node):
            case "moves":
                view, covers = View.MOVED, False
            case "stretches":
                view = max(view, View.STRETCHED)
            case "unknown" if not declared:  # To declare a mask is to say that it covers the input.
                view, covers = max(view, View.UNKNOWN), False
    infers = not node.plugin and find_op(node.op, node.version).signature.takes_network
    raw = role is None and (infers or any(each.raw for each in inputs))
    return _Facts(None if isinstance(kind, Array) else role, view, covers, raw, lists=lists)


def _roles(node: Node) -> tuple[Role | None, ...]:
    if node.plugin and (node.roles or not is_declared(node.op)):
        return node.roles
    return find_op(node.op, node.version).roles


def _geometry(node: Node) -> Geometry:
    if node.plugin and (node.geometry != "unknown" or not is_declared(node.op)):
        return node.geometry
    return find_op(node.op, node.version).geometry


def _view_of_boxes(inputs: list[_Facts]) -> View:
    """Boxes take their pixels from a placement, or else from the images, sizes or boxes given."""
    rulers = [each for each in inputs if each.placement]
    if not rulers and any(each.raw and each.view is View.MOVED for each in inputs):
        return View.MOVED
    rulers = rulers or [each for each in inputs if not each.raw]
    return max((each.view for each in rulers if each.view is not None), default=View.UNKNOWN)


def _is_placed(role: Role | None) -> bool:
    return role == "boxes" or (role in EXTRAS and EXTRAS[role].placed)


def _is_sure(facts: _Facts) -> bool:
    if _is_placed(facts.role):
        return facts.view is View.EXACT
    return facts.covers if facts.role == "mask" else facts.role is not None


def _arranged(given: dict[str, _Facts], sure: dict[str, _Facts]) -> dict[str, Role]:
    """Each set of boxes, followed by one output of labels, of scores and of each extra."""
    outputs = given | sure
    sets: dict[tuple[str, ...], str] = {}
    boxes = {
        name: facts.lists or (name,) for name, facts in outputs.items() if facts.role == "boxes"
    }
    for name, lists in boxes.items():
        # Of boxes before and after `nms`, the later are the answer.
        refined = any(other[: len(lists)] == lists != other for other in boxes.values())
        if name in given:
            sets[(name,) if lists in sets else lists] = name
        elif not refined:
            sets.setdefault(lists, name)
    roles: dict[str, Role] = {}
    # Parents come first, so that a child's `parent` is also an index into the row's detections.
    children = {facts.lists for facts in outputs.values() if facts.role == "parent"}
    for place, lists in enumerate(sorted(sets, key=children.__contains__) or [()]):
        if lists:
            roles[sets[lists]] = "boxes"
        # What the job names goes with the first boxes, unless it is in step with others.
        mates = {
            name: facts
            for name, facts in outputs.items()
            if facts.lists == lists or (name in given and place == 0 and facts.lists not in sets)
        }
        roles |= _label_and_score(mates, given, lists[-1] if lists else "")
        for role in EXTRAS if lists else ():
            roles |= dict([(n, f.role) for n, f in mates.items() if f.role and f.role == role][:1])
    return roles | {n: f.role for n, f in outputs.items() if f.role and f.role in _OF_THE_ITEM}


def _label_and_score(
    mates: dict[str, _Facts], given: dict[str, _Facts], finder: str
) -> dict[str, Role]:
    """Names beat numbers, and a classifier of the boxes beats the detector that found them."""
    labels = [name for name, facts in mates.items() if facts.role == "labels"]
    label = max(
        labels, key=lambda n: (n in given, mates[n].named, mates[n].maker != finder), default=None
    )
    maker = mates[label].maker if label else finder
    scores = [
        name
        for name, facts in mates.items()
        if facts.role == "scores" and (name in given or facts.maker in (maker, finder) or not maker)
    ]
    score = max(scores, key=lambda n: (n in given, mates[n].maker == maker), default=None)
    pairs: tuple[tuple[str | None, Role], ...] = ((label, "labels"), (score, "scores"))
    return {name: role for name, role in pairs if name is not None}


def _element(kind: Value) -> Value:
    return _element(kind.item) if isinstance(kind, Array) else kind


def _check(output: str, role: Role, facts: _Facts, kind: Value | None) -> None:
    if kind is not None and not _fits(role, kind):
        raise JobError(f"roles.{output}: {role} must be {_WANTED[role]}, but the output is {kind}")
    displaced = facts.view in (View.STRETCHED, View.MOVED) and not facts.by_plugin
    if _is_placed(role) and facts.role == role and displaced:
        raise JobError(
            f"roles.{output}: these {role} were found on a resized or cropped picture, so they are "
            "not in the source's pixels. Fit the source with letterbox or stretch, and map the "
            "boxes back with restore_boxes"
        )


def _fits(role: Role, kind: Value) -> bool:
    element = _element(kind)
    if role == "picture":
        is_shown = isinstance(kind, Image) and kind.dtype in (None, "uint8", "uint16")
        return is_shown or (isinstance(kind, Opaque) and kind.of == "any")
    if role in EXTRAS:
        return isinstance(element, Opaque) and element.of in (EXTRAS[role].element, "any")
    if role == "events":
        return isinstance(kind, Array) and str(element) in ("event", "any")
    if isinstance(element, Opaque):
        holds = {"boxes": ("rect",), "labels": ("int", "string"), "scores": ("float", "int")}
        return element.of in (*holds.get(role, ("float",) * (role == "embedding")), "any")
    if role == "mask":
        several = isinstance(kind, Image) and str(kind.channels) in ("2", "3", "4")
        return isinstance(kind, Tensor) and not several
    if isinstance(element, Scalar):
        return role == "scores"
    return isinstance(element, Tensor) and not isinstance(element, Image) and role != "boxes"
