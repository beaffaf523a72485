"""Sets keys in a job file, and leaves every other character of it as it was.

A round trip through ruamel.yaml would not: it changes indents and line ends, and turns JSON into
YAML.
"""

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from skerry._internal.files import replacing
from skerry._internal.validation import fold_key
from skerry.errors import JobError, cause
from skerry.schema.job import JobSpec
from skerry.schema.job_file import read_job_file

Keys = tuple[str, ...]  # The way to a value, as ("networks", "faces", "precision").


def edit_job_file(path: Path, changes: Mapping[Keys, str]) -> None:
    """Each value is a plain word. The file is replaced only if it then means what it should."""
    wanted = read_job_file(path, JobSpec)
    try:
        text = path.read_bytes().decode()
        for keys, value in changes.items():
            section = wanted
            for key in keys[:-1]:
                if isinstance(inner := section.get(key, {}), str):
                    inner = {"model": inner}
                section[key] = inner = dict(inner)  # A copy, since an alias may share it.
                section = inner
            section[keys[-1]] = value
            text = _with_value(text, keys, value)
        with tempfile.TemporaryDirectory() as folder:
            (draft := Path(folder, path.name)).write_bytes(text.encode())
            if _meaning(read_job_file(draft, JobSpec)) != _meaning(wanted):
                raise ValueError("an alias has spread the change")
        with replacing(path) as file:
            file.write(text.encode())
    except OSError as error:
        raise JobError(f"cannot write {path}: {cause(error)}") from None
    except (yaml.YAMLError, ValueError, LookupError, JobError):
        by_hand = ", ".join(f"{'.'.join(keys)}: {value}" for keys, value in changes.items())
        raise JobError(f"{path} cannot be edited safely. Set by hand: {by_hand}") from None


def _meaning(data: dict[str, Any]) -> dict[str, Any]:
    return JobSpec.parse(data).model_dump()


def _with_value(text: str, keys: Keys, value: str) -> str:
    # JSON may have tabs and comments, which YAML would refuse. Blanks keep every position.
    blanked = re.sub(r"(?m)^[ \t]*//[^\r\n]*|\t", lambda found: " " * len(found[0]), text)
    node: Any = yaml.compose(blanked, yaml.SafeLoader)
    write = json.dumps if node.flow_style and node.value[0][0].style == '"' else str
    pair = f"{write(keys[-1])}: {write(value)}"
    for depth, key in enumerate(keys[:-1]):
        if (child := _child(node, key)) is None:  # A task's job need not list its networks.
            for outer in reversed(keys[depth:-1]):
                pair = f"{write(outer)}: {{{pair}}}"
            return _inserted(text, node, pair)
        node = child
    if isinstance(node, yaml.ScalarNode):  # A network that is only its model's path.
        model = json.dumps(node.value, ensure_ascii=False)
        return _replaced(text, node, f"{{{write('model')}: {model}, {pair}}}")
    if (old := _child(node, keys[-1])) is None:
        return _inserted(text, node, pair)
    if not (old.value or old.style):
        return _replaced(text, old, f" {write(value)}")
    return _replaced(text, old, f"{old.style}{value}{old.style}" if old.style else write(value))


def _child(mapping: Any, key: str) -> Any:
    exact = [value for name, value in mapping.value if name.value == key]
    alike = [value for name, value in mapping.value if fold_key(name.value) == fold_key(key)]
    return next(iter(exact + alike), None)


def _replaced(text: str, node: Any, new: str) -> str:
    return text[: node.start_mark.index] + new + text[node.end_mark.index :]


def _inserted(text: str, mapping: Any, pair: str) -> str:
    first, value = mapping.value[0]
    at = first.start_mark.index
    before = text[at - first.start_mark.column : at]
    new_line = ("\r\n" if "\r\n" in text else "\n") + before
    if mapping.flow_style:
        gap = " " if before.strip() else new_line
        return f"{text[:at]}{pair},{gap}{text[at:]}"
    if isinstance(value, yaml.ScalarNode) and value.end_mark.line == first.start_mark.line:
        at += len(re.split(r"[\r\n]", text[at:], maxsplit=1)[0])  # Past that line's comment.
        return f"{text[:at]}{new_line}{pair}{text[at:]}"
    return f"{text[:at]}{pair}{new_line}{text[at:]}"
