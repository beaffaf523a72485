"""Tells from a model's shapes whether it takes batches."""

import re
from collections.abc import Collection, Mapping, Sequence

Shape = tuple[int | str, ...]  # A size that is free has a name, or a formula of names.


def batch_name(inputs: Mapping[str, Shape], constants: Collection[str]) -> str | None:
    """The free size that comes first in every input but the constant ones, and nowhere else."""
    firsts = {shape[:1] for name, shape in inputs.items() if name not in constants}
    if len(firsts) != 1 or not (first := firsts.pop()) or not isinstance(first[0], str):
        return None
    return None if is_inside(first[0], list(inputs.values())) else first[0]


def is_inside(name: str, shapes: Sequence[Shape]) -> bool:
    """Whether it decides another size than a first."""
    word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    others = (size for shape in shapes for size in shape[shape[:1] == (name,) :])
    return any(word.search(size) for size in others if isinstance(size, str))


def shared_inputs(inputs: Mapping[str, Shape], batch: str | None) -> frozenset[int]:
    """Those of which a whole batch gets one, such as the words of a zero-shot model."""
    shapes = enumerate(inputs.values())
    return frozenset(number for number, shape in shapes if batch and shape[:1] != (batch,))
