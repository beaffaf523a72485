"""The op reference, from the ops' signatures and docstrings."""

import inspect
import sys
from collections import defaultdict

from docs.tools.markup import literal, table
from skerry.worker.graph.ir.catalog import built_in_ops

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def accepted(schema, definitions):
    """A parameter's JSON schema, in words."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        return "; or ".join(dict.fromkeys(accepted(arm, definitions) for arm in schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(
            f"`{literal(choice)}`" for choice in schema.get("enum") or [schema["const"]]
        )
    if "prefixItems" in schema:
        items = [accepted(item, definitions) for item in schema["prefixItems"]]
        alike = len(set(items)) == 1
        return f"tuple of {len(items)} ({items[0] if alike else '; '.join(items)})"
    if schema.get("type") == "array":
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        count = f"{least} to {most}" if most else f"{least} or more" if least else "any length"
        return f"list of {count} ({accepted(schema.get('items', {}), definitions)})"
    kind = schema.get("type", "anything")
    bounds = [f"{sign} {schema[key]:,}" for key, sign in _BOUNDS.items() if key in schema]
    word = {"null": "`None`", "boolean": "`True`, `False`", "object": "dict"}.get(kind, kind)
    return f"{word} {' and '.join(bounds)}".strip()


def call_of(op):
    arguments = []
    for name, argument in op.signature.python.parameters.items():
        if argument.kind is argument.KEYWORD_ONLY and not any(a[0] == "*" for a in arguments):
            arguments.append("*")
        star = "*" if argument.kind is argument.VAR_POSITIONAL else ""
        default = "" if argument.default is argument.empty else f"={literal(argument.default)}"
        arguments.append(f"{star}{name}{default}")
    return f"{op.id}({', '.join(arguments)})"


def rows_of(op):
    signature = op.signature
    if signature.takes_network:
        yield "`network`", "tag", "string"
    for port in signature.ports:
        role = "inputs" if port.variadic else "optional input" if port.optional else "input"
        yield f"`{port.name}`", role, str(port)
    schema = signature.model.model_json_schema()
    for name, entry in schema["properties"].items():
        if not (signature.takes_network and name == "network"):
            yield f"`{name}`", "parameter", accepted(entry, schema.get("$defs", {}))
    for result in signature.results:
        kind = f"like `{signature.ports[result].name}`" if isinstance(result, int) else str(result)
        yield "", "results" if op.counts_results else "result", kind
    if op.geometry != "unknown":
        yield "", "geometry", op.geometry


def section_of(op):
    rows = table(["Name", "Role", "Kind"], rows_of(op))
    version = [f"This is version {op.version}."] if op.version > 1 else []
    return [f"### {op.id}", f"`{call_of(op)}`", inspect.getdoc(op.rule), *version, rows]


def reference():
    groups = defaultdict(list)
    for _, function in sorted(built_in_ops().items()):
        groups[function.op.rule.__module__].append(function.op)
    index, parts = [], []
    for module, ops in sorted(groups.items()):
        title = ": ".join(module.split(".")[-2:]).replace("_", " ").capitalize()
        index.append((title, ", ".join(f"[{op.id}](#{op.id})" for op in ops)))
        parts += [f"## {title}", inspect.getdoc(sys.modules[module]).partition("\n\n")[0]]
        parts += [part for op in ops for part in section_of(op)]
    return "\n\n".join([table(["Group", "Ops"], index), *parts])
