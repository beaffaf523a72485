"""Reads a job file's text into plain data."""

import re
from pathlib import Path
from typing import Any

import yaml

from skerry.errors import JobError, cause
from skerry.files import is_gapi_blob
from skerry.validation import quote

_MAX_BYTES = 64 * 2**20
_ORDER = "The job file or graph comes first, and the inputs after it."
_JSON_GRAPH = re.compile(rb'\A\W*"format"\s*:\s*"skerry-graph"')
_GRAPH_KEY = re.compile(rb"graph[\"']?\s*:")


class _Loader(yaml.SafeLoader):
    """PyYAML by itself lets a repeated key replace the first, which would drop inputs unseen."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {quote(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value is not None}


def _is_json_graph(raw: bytes) -> bool:
    """Told without parsing: a graph has its own reader, with limits that PyYAML lacks."""
    if _JSON_GRAPH.search(raw[:4096]):
        return True
    is_object = raw[:4096].lstrip().startswith(b"{")
    return is_object and b'"skerry-graph"' in raw and not _GRAPH_KEY.search(raw)


def read_job_file(path: Path) -> dict[str, Any]:
    """A key without a value counts as absent. A graph's file gives a job with only that graph."""
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES)
        if is_gapi_blob(raw) or _is_json_graph(raw):
            return {"graph": path.name}
        data = yaml.load(raw, _Loader)
    except IsADirectoryError:
        fix = f"Did you mean {path / 'job.yaml'}?" if (path / "job.yaml").exists() else _ORDER
        raise JobError(f"{path} is a folder. {fix}") from None
    except OSError as error:
        raise JobError(f"{path}: {cause(error)}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise JobError(f"{path}{line}: not valid YAML or JSON: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise JobError(f"{path} is not a job file or a graph. {_ORDER}") from None
    if not isinstance(data, dict):
        raise JobError(f"{path} is not a job file: it needs keys such as graph and inputs")
    return {"graph": path.name} if "nodes" in data else data
