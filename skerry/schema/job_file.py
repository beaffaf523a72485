"""Reads a job file's text into plain data, as its writer meant it."""

import io
import re
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, JsonValue

from skerry._internal.files import is_gapi_blob
from skerry._internal.text_files import TextFile, without_stray_bytes
from skerry._internal.validation import fold_key, quote
from skerry.errors import JobError, cause

_MAX_BYTES = 64 * 2**20
_MAX_ALIASED_VALUES = 100_000
_ORDER = "The task, job file or graph comes first, and the inputs after it."
_JSON_GRAPH = re.compile(r'\A\W*"format"\s*:\s*"skerry-graph"')
_GRAPH_KEY = re.compile(r"graph[\"'\u201d]?\s*:", re.IGNORECASE)
AS_TEXT = object()  # Marks a field whose values are parsed later, by whoever knows their types.
_TAG = "tag:yaml.org,2002:"
_INTEGER = re.compile(r"[-+]?[0-9]+")
_FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# What word processors and web pages put in, only where it stands for YAML's own punctuation.
_TYPOGRAPHY = re.compile(
    r"""
      (?<![^\s\[{,:]) (?: "(?:[^"\\\n]|\\.)*+" | '(?:[^'\n]|'')*+' )
    | (?<![^\s\[{,:]) (?P<curly> [\u201c\u201d\u201e] [^\n\u201c\u201d\u201e]*+ [\u201c\u201d]
                               | \u2018 [^\n\u2018]{0,4096}? \u2019 )
      (?= [^\S\n]*+ (?: [,:\]}\#] | $ ) )
    | (?P<space> (?: ^ | (?<=[-:,\[{"'\u201d\u2019]) ) [^\S\n]++
               | (?<!\s) [^\S\n]++ (?= [\#\]}] | $ ) | \t )
    """,
    re.VERBOSE | re.MULTILINE,
)


def read_job_file(path: Path, model: type[BaseModel] | None = None) -> dict[str, Any]:
    """A key without a value counts as absent. A graph's file gives a job with only that graph.

    `model` tells which keys are Skerry's own, and which values are text whatever they look like.
    """
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES + 1)
        if is_gapi_blob(raw):
            return {"graph": path.name}
        text = "".join(decoded := TextFile(io.BytesIO(raw))).lstrip("\ufeff")
        if decoded.doubt:  # It does no harm in a comment.
            text = raw.decode("ascii", "replace")
        if _is_json_graph(text):
            return {"graph": path.name}
        if len(raw) > _MAX_BYTES or "\0" in text:
            raise JobError(f"{path} is not a job file or a graph. {_ORDER}")
        data = _parse(_retype(text), model)
    except IsADirectoryError:
        fix = f"Did you mean {path / 'job.yaml'}?" if (path / "job.yaml").exists() else _ORDER
        raise JobError(f"{path} is a folder. {fix}") from None
    except OSError as error:
        raise JobError(f"{path}: {cause(error)}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise JobError(f"{path}{line}: not valid YAML or JSON: {_problem(error)}") from None
    except (yaml.YAMLError, ValueError, LookupError, OverflowError, RecursionError):
        raise JobError(f"{path} is not a job file or a graph. {_ORDER}") from None
    if not isinstance(data, dict):
        raise JobError(f"{path} is not a job file: it needs keys such as task or graph, and inputs")
    if decoded.doubt and "\ufffd" in str(data):
        raise JobError(
            f"{path}: its encoding is unclear, as it may hold {decoded.doubt}. Save it as UTF-8"
        )
    return {"graph": path.name} if "nodes" in data else data


def _problem(error: yaml.MarkedYAMLError) -> str:
    """Patterns and Windows paths hold characters that YAML takes as its own."""
    if error.context == "while scanning an alias":
        return 'a pattern that starts with * needs quotes, as in "*.jpg"'
    if error.context == "while scanning a double-quoted scalar" and "escape" in str(error.problem):
        return "a backslash in double quotes starts an escape; write paths with /"
    return str(error.problem)


def _is_json_graph(text: str) -> bool:
    """Told without parsing: a graph has its own reader, with limits that PyYAML lacks."""
    if _JSON_GRAPH.search(text[:4096]):
        return True
    is_object = text[:4096].lstrip().startswith("{")
    return is_object and '"skerry-graph"' in text and not _GRAPH_KEY.search(text)


def _retype(text: str) -> str:
    def plainly(found: re.Match[str]) -> str:
        if found["curly"]:
            return "'" + found["curly"][1:-1].replace("'", "''") + "'"
        return " " * len(found[0].expandtabs(4)) if found["space"] else found[0]

    text = re.sub(r"\r\n?", "\n", without_stray_bytes(text)).removesuffix("\x1a")
    if text.startswith("```"):  # Pasted with its code fence.
        text = re.sub(r"(?m)^```\w*[^\S\n]*$", "", text)
    if text.lstrip().startswith(("{", "//")):  # Editors allow such comments in JSON.
        text = re.sub(r"(?m)^[^\S\n]*+//.*", "", text)
    return _TYPOGRAPHY.sub(plainly, text)


def _parse(text: str, model: type[BaseModel] | None) -> Any:
    loader = yaml.SafeLoader(text)
    root = loader.get_single_node()
    if root is None:
        return None
    sizes: dict[yaml.Node, int] = {}
    if _expanded_size(root, sizes) > len(sizes) + _MAX_ALIASED_VALUES:
        raise _mistake(root, "its aliases repeat too many values")
    return _build(root, model or Any, loader)


def _mistake(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _expanded_size(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """How many values there are once aliases are written out, found without writing them out."""
    if node not in sizes:
        sizes[node] = 0
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in children for child in pair]
        sizes[node] = 1 + sum(_expanded_size(child, sizes) for child in children)
    elif not sizes[node]:
        raise _mistake(node, "an alias refers to the value that holds it")
    return sizes[node]


def _leaves(annotation: Any) -> list[Any]:
    """The types and literals that an annotation allows at any depth, but for the keys of dicts."""
    if annotation is JsonValue:
        return [Any]
    parts = get_args(annotation)
    if hasattr(annotation, "__metadata__"):
        parts = parts[:1]
    elif get_origin(annotation) is dict:
        parts = parts[1:]
    return [leaf for part in parts for leaf in _leaves(part)] if parts else [annotation]


def _build(node: yaml.Node, annotation: Any, loader: yaml.SafeLoader) -> Any:
    if isinstance(node, yaml.MappingNode):
        mapping = _mapping(node, annotation, loader)
        return {key: value for key, value in mapping.items() if value is not None}
    is_text = not any(
        leaf in (Any, int, float, bool) or isinstance(leaf, int) for leaf in _leaves(annotation)
    )
    if isinstance(node, yaml.SequenceNode):
        return [_build(child, str if is_text else Any, loader) for child in node.value]
    return _scalar(node, is_text, loader)


def _mapping(node: yaml.Node, annotation: Any, loader: yaml.SafeLoader) -> dict[str, Any]:
    if not isinstance(node, yaml.MappingNode):
        raise _mistake(node, "only keys with values can be merged with <<")
    is_section = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    fields = annotation.model_fields if is_section else {}
    spellings = {fold_key(field): field for field in fields}
    others = get_args(annotation)[1] if get_origin(annotation) is dict else annotation
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key_node, value in node.value:
        if key_node.tag == f"{_TAG}merge":
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = _mapping(other, annotation, loader) | merged
            continue
        if not isinstance(key_node, yaml.ScalarNode):
            raise _mistake(key_node, "a key must be a name; put quotes around text with { or [")
        key = spellings.get(fold_key(key_node.value), _text(key_node))
        if key in own:
            raise _mistake(key_node, f"the key {quote(key)} is given twice")
        inner = fields[key].annotation if key in fields else Any if is_section else others
        inner = str if key in fields and AS_TEXT in fields[key].metadata else inner
        own[key] = _build(value, inner, loader)
    return merged | own


def _text(node: yaml.Node) -> str:
    """JSON escapes an emoji as two halves, which PyYAML leaves apart."""
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _scalar(node: Any, is_text: bool, loader: yaml.SafeLoader) -> Any:
    """YAML 1.1 would read 010 as 8, 1:30 as 90, 1e-3 as text and 2026-12-25 as a date."""
    kind, text = node.tag.removeprefix(_TAG), _text(node)
    if kind not in ("null", "str", "bool", "int", "float", "timestamp", "value"):
        fix = "text that starts with ! needs quotes"
        raise _mistake(node, f"the tag {quote(node.tag)} has no meaning in a job file; {fix}")
    if kind == "null":
        return None
    if is_text or node.style or kind in ("timestamp", "value") or ":" in text:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else loader.construct_object(node)
