"""A job's `values` that each source gives itself, as `{column: NAME}`."""

from collections.abc import Mapping
from typing import Any


def value_columns(values: Mapping[str, Any]) -> dict[str, str]:
    """For each such input of the graph, the name of its column."""
    return {
        name: str(value["column"])
        for name, value in values.items()
        if isinstance(value, dict) and list(value) == ["column"]
    }
