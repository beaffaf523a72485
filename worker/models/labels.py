"""Reads the names of a model's classes from a file, as people have them."""

import ast
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from skerry._internal.text_files import TextFile
from skerry.access.policy import open_allowed
from skerry.errors import ModelError, cause

MAX_BYTES = 2**24
MAX_CLASSES = 10**6
_SYNSET = re.compile(r"n\d{8}[\s,:]+(.+)")
_NUMBERED = re.compile(r"(\d{1,7})[\s,:]+(.+)")
_FORMS = "one name a line, ImageNet's synset lines, JSON with `id2label`, or YAML with `names`"


def read_labels(path: str | Path) -> tuple[str, ...]:
    """The name of each class, by its index."""
    path = Path(path)
    try:
        with open_allowed(path) as file:
            if file.seek(0, 2) > MAX_BYTES:
                raise ValueError(f"it has over {MAX_BYTES // 2**20} MB")
            file.seek(0)
            text = "".join(decoded := TextFile(file)).removeprefix("\ufeff")
        if decoded.doubt:
            raise ValueError(f"its encoding is unclear ({decoded.doubt}). Save it as UTF-8")
        if "\0" in text:
            raise ValueError("it is not text")
        return _parse(text, path.suffix.lower())
    except OSError as error:
        raise ModelError(f"cannot read the labels in {path}: {cause(error)}") from None
    except (ValueError, SyntaxError, RecursionError, yaml.YAMLError) as error:
        raise ModelError(f"{path} gives no labels: {cause(error)}. Write {_FORMS}") from None


def _parse(text: str, suffix: str) -> tuple[str, ...]:
    if suffix in (".yaml", ".yml"):
        data = yaml.load(text, yaml.BaseLoader)  # A class called "no" or "007" keeps its name.
    elif suffix == ".json":
        data = json.loads(text)
    elif text.lstrip().startswith(("{", '["', "['")):  # Python's own print of one.
        data = ast.literal_eval(text.strip())
    else:
        return _of_lines(text)
    if isinstance(data, dict):
        data = next((data[key] for key in ("id2label", "names") if key in data), data)
    return names_by_index(data)


def _of_lines(text: str) -> tuple[str, ...]:
    lines = [line.strip() for line in re.split(r"\r\n|\r|\n", text.rstrip())]
    if len(lines) > 1 and "" in lines:
        raise ValueError(f"line {lines.index('') + 1} is empty, which would shift those after it")
    if len(synsets := [m[1] for m in map(_SYNSET.fullmatch, lines) if m]) == len(lines):
        return tuple(synsets)
    numbered = {int(m[1]): m[2] for m in map(_NUMBERED.fullmatch, lines) if m}
    # Names may start with numbers too, as "30 km/h" does. Indices count from 0.
    if len(numbered) == len(lines) and 0 in numbered and 1 in numbered:
        return names_by_index(numbered)
    return names_by_index(lines)


def names_by_index(data: Any) -> tuple[str, ...]:
    """From a list, or a mapping of indices to names. An index that it skips is its own name.

    Raises:
        ValueError: It is neither.
    """
    if isinstance(data, Mapping):
        if not all(re.fullmatch(r"\d+", str(key), re.ASCII) for key in data):
            raise ValueError("its keys are not the indices of classes")
        by_index = {int(key): name for key, name in data.items()}
        if (count := max(by_index, default=-1) + 1) > MAX_CLASSES:
            raise ValueError(f"it has over {MAX_CLASSES:,} classes")
        data = [by_index.get(index, index) for index in range(count)]
    if not isinstance(data, list | tuple) or not any(name != "" for name in data):
        raise ValueError("it has no list of names")
    # Keras's index of ImageNet pairs each synset with its name.
    names = [name[-1] if isinstance(name, list) and len(name) == 2 else name for name in data]
    if not all(isinstance(name, str | int) for name in names):
        raise ValueError("not all of its names are text")
    return tuple(map(str, names))
