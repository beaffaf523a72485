"""The versioned JSON form of a graph. docs/reference/storage.md describes it."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import Field, StrictBool, StrictInt, ValidationError

from skerry._internal.validation import Strict, explain, quote, suggest
from skerry.errors import GraphError, cause
from skerry.schema.detections import Role
from skerry.schema.job import Network
from skerry.worker.graph.ir.graph import IR, Constant, Node, check_count, verified
from skerry.worker.graph.ir.registry import find_op
from skerry.worker.graph.ir.traits import Geometry
from skerry.worker.graph.ir.values import Value
from skerry.worker.graph.serde.json_values import (
    KindEntry,
    read_data,
    read_kind,
    write_data,
    write_kind,
)

FORMAT = "skerry-graph"
VERSION = 1
# Only a file with default bindings, guards or functions needs it, so others keep their digests.
NEWEST_VERSION = 2

# The limits, by which no document costs much time or memory, whatever its shape.
MAX_BYTES = 64 * 2**20
# Parsed, `[],` takes twenty times its three bytes, so the size alone bounds too little.
MAX_ITEMS = 500_000
MAX_DEPTH = 32
_MAX_DIGITS = 40  # Reading an integer takes time that is quadratic in its length.

_TOO_MANY = (
    f"the graph's JSON has more than {MAX_ITEMS:,} items. Hold long lists of numbers as tensors"
)

T = TypeVar("T")
_List = Annotated[list[T], Field(fail_fast=True)]  # One finding, however many entries are wrong.


class _InputEntry(KindEntry):
    name: str


class _ConstantEntry(_InputEntry):
    value: Any


class _NodeEntry(Strict):
    name: str
    op: str
    version: Annotated[StrictInt, Field(ge=1)] = 1
    inputs: _List[str | None] = []
    params: dict[str, Any] = {}
    outputs: Annotated[_List[str], Field(min_length=1)]
    island: str | None = None
    plugin: StrictBool = False
    roles: _List[Role | None] = []
    geometry: Geometry = "unknown"
    code: str = ""
    when: _List[str] = []


class _OutputEntry(Strict):
    name: str
    value: str


class _Document(Strict):
    format: str
    version: StrictInt
    inputs: _List[_InputEntry]
    constants: _List[_ConstantEntry] = []
    nodes: _List[_NodeEntry]
    outputs: _List[_OutputEntry]
    networks: dict[str, Network] = {}


def to_document(graph: IR) -> dict[str, Any]:
    networks = {
        tag: network.model_dump(mode="json", exclude_defaults=True)
        for tag, network in graph.networks.items()
    }
    nodes = [_write_node(node) for node in graph.nodes]
    is_new = networks or any("when" in node or "code" in node for node in nodes)
    return {
        "format": FORMAT,
        "version": NEWEST_VERSION if is_new else VERSION,
        "inputs": [{"name": name, **write_kind(kind)} for name, kind in graph.inputs.items()],
        "constants": [
            {"name": name, **write_kind(fixed.kind), "value": write_data(fixed.kind, fixed.data)}
            for name, fixed in graph.constants.items()
        ],
        "nodes": nodes,
        "outputs": [{"name": name, "value": value} for name, value in graph.outputs.items()],
        **({"networks": networks} if networks else {}),
    }


def _write_node(node: Node) -> dict[str, Any]:
    roles = node.roles or (node.restored.roles if node.restored else ())
    geometry = node.restored.geometry if node.restored else node.geometry
    code = find_op(node.op, node.version).code(node.params) if node.plugin and node.restored else ""
    code = code or node.code
    return {
        "name": node.name,
        "op": node.op,
        "version": node.version,
        "inputs": node.inputs,
        "params": dict(node.params) if code else _chosen_params(node),
        "outputs": node.outputs,
        **({"island": node.island} if node.island else {}),
        **({"plugin": True} if node.plugin else {}),
        **({"roles": roles} if node.plugin and roles else {}),
        **({"geometry": geometry} if node.plugin and geometry != "unknown" else {}),
        **({"code": code} if code else {}),
        **({"when": node.when} if node.when else {}),
    }


def _chosen_params(node: Node) -> dict[str, Any]:
    """Defaults are left out, so that a graph keeps its digest when an op gains a parameter."""
    declared = node.restored.signature.params if node.restored else {}
    return {
        name: value
        for name, value in node.params.items()
        if name not in declared or repr(value) != repr(declared[name][1])
    }


def dumps(graph: IR) -> str:
    """The graph with one entry on each line, which reads and diffs well."""
    document, parts = to_document(graph), []
    _check_data(document)  # Nothing is written that could not be read.
    for key, value in document.items():
        if isinstance(value, list) and value:
            lines = ",\n".join(f"    {_encode(entry)}" for entry in value)
            parts.append(f'  "{key}": [\n{lines}\n  ]')
        elif isinstance(value, dict):
            lines = ",\n".join(f"    {_encode(tag)}: {_encode(value[tag])}" for tag in value)
            parts.append(f'  "{key}": {{\n{lines}\n  }}')
        else:
            parts.append(f'  "{key}": {_encode(value)}')
    text = "{\n" + ",\n".join(parts) + "\n}\n"
    _check_size(text.encode())
    return text


def digest(graph: IR) -> str:
    canonical = _encode(to_document(graph), sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


def _encode(data: Any, **options: Any) -> str:
    try:
        return json.dumps(data, allow_nan=False, **options)
    except (TypeError, ValueError, RecursionError) as error:
        raise GraphError(f"the graph holds data that JSON cannot: {cause(error)}") from None


def loads(raw: bytes) -> IR:
    return from_document(_parse(raw))


def from_document(data: Any) -> IR:
    """Rebuild a graph. It is flagged `deserialized`, and its nodes have no shape rules yet."""
    document = _read_document(data)
    _refuse_repeats("inputs", document.inputs)
    _refuse_repeats("constants", document.constants)
    _refuse_repeats("outputs", document.outputs)
    graph = IR(
        inputs={entry.name: _read_input(entry) for entry in document.inputs},
        constants={entry.name: _read_constant(entry) for entry in document.constants},
        nodes=tuple(
            Node(
                n.name,
                n.op,
                n.version,
                tuple(n.inputs),
                tuple(n.outputs),
                n.params,
                n.island,
                plugin=n.plugin,
                roles=tuple(n.roles),
                geometry=n.geometry,
                code=n.code,
                when=tuple(n.when),
            )
            for n in document.nodes
        ),
        outputs={entry.name: entry.value for entry in document.outputs},
        deserialized=True,
        networks=document.networks,
    )
    check_names(graph)
    check_bindings(graph)
    return verified(graph)


def _read_document(data: Any) -> _Document:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise GraphError(f'not a graph: it lacks "format": "{FORMAT}"')
    _check_data(data)
    if data.get("version") not in (VERSION, NEWEST_VERSION):
        raise GraphError(
            f"the graph has format version {quote(data.get('version'))}, and this Skerry reads "
            f"versions {VERSION} and {NEWEST_VERSION}. "
            "If a newer release wrote it, upgrade Skerry."
        )
    for key, entries in data.items():
        if key in ("inputs", "constants", "nodes", "outputs", "networks") and isinstance(
            entries, list | dict
        ):
            check_count(key, len(entries))
    try:
        return _Document.model_validate(data)
    except ValidationError as error:
        raise GraphError(explain(error)) from None


def _refuse_repeats(what: str, entries: Iterable[_InputEntry | _OutputEntry]) -> None:
    seen = set()
    for entry in entries:
        if entry.name in seen:
            raise GraphError(f"two {what} are named {quote(entry.name)}")
        seen.add(entry.name)


def _read_input(entry: _InputEntry) -> Value:
    try:
        return read_kind(entry)
    except GraphError as error:
        raise GraphError(f"input {quote(entry.name)}: {error}") from None


def input_as_saved(name: str, kind: Value) -> Value:
    """An input's kind as a file would give it back, so that whatever builds also loads."""
    try:
        return _read_input(_InputEntry(name=name, **write_kind(kind)))
    except ValidationError as error:
        raise GraphError(f"input {quote(name)}: {explain(error)}") from None


def _read_constant(entry: _ConstantEntry) -> Constant:
    try:
        kind = read_kind(entry)
        data = read_data(kind, entry.value)
    except (ValueError, GraphError) as error:
        raise GraphError(f"constant {quote(entry.name)}: {error}") from None
    return Constant(kind.describe(data), data)


def check_names(graph: IR) -> None:
    """Names end up in messages, JSON keys and SQL, so they must be short, printable text."""
    names = [*graph.inputs, *graph.constants, *graph.outputs]
    for node in graph.nodes:
        names += [node.name, node.op, *node.outputs, *filter(None, [node.island])]
    for name in names:
        if not (isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable()):
            raise GraphError(f"a name must be 1 to 200 printable characters, got {name!a:.80}")


def check_bindings(graph: IR) -> None:
    given = (node.params.get("network") for node in graph.nodes)
    tags = {tag for tag in given if isinstance(tag, str)}
    for tag in graph.networks:
        if tag not in tags:
            raise GraphError(f"networks: the graph has no tag {quote(tag)}{suggest(tag, tags)}")


def _parse(raw: bytes) -> Any:
    _check_size(raw)
    try:
        return json.loads(
            raw, parse_constant=_refuse_constant, parse_int=_integer, object_pairs_hook=_object
        )
    except (ValueError, RecursionError) as error:
        raise GraphError(f"not a graph: it is not valid JSON ({cause(error)})") from None


def _check_size(raw: bytes) -> None:
    if len(raw) > MAX_BYTES:
        raise GraphError(f"the graph is larger than {MAX_BYTES // 2**20} MB")
    # Each item follows one of these marks. Those in strings count too, which spares a parse.
    if sum(map(raw.count, (b",", b"[", b"{"))) > MAX_ITEMS:
        raise GraphError(_TOO_MANY)


def _check_data(data: Any) -> None:
    """The limits on parsed data, which may also come from a request or from a job's YAML."""
    level, items = [data], 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict | list | tuple):
                items += len(item)
                if items > MAX_ITEMS:
                    raise GraphError(_TOO_MANY)
                below += item.values() if isinstance(item, dict) else item
            elif isinstance(item, float) and not math.isfinite(item):
                raise GraphError(
                    'the graph has a number that a float cannot hold. A constant spells it "inf"'
                )
        if not below:
            return
        level = below
    raise GraphError(f"the graph's JSON is nested more than {MAX_DEPTH} deep")


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON number")


def _integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise GraphError(f"the integer {digits[:12]}... has more than {_MAX_DIGITS} digits")
    return int(digits)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise GraphError(f"the key {quote(key)} is given twice in one JSON object")
    return entries
