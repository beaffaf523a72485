"""How one node's values reach a model, and which results come back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from skerry.errors import ModelError
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.runtime import Session
from skerry.worker.graph.ir.sizes import known, spell


@dataclass(frozen=True, eq=False)
class Wire:
    """What feeds one input of the model: one of the node's inputs, or else a constant."""

    port: ModelPort
    source: int | None
    feed: Feed | None = None
    constant: Any = None

    def array(self, inputs: Sequence[Any] | Mapping[int, Any]) -> Any:
        if self.source is None:
            return self.constant
        data = inputs[self.source]
        if self.feed is not None:
            return self.feed.fit(data)
        check_tensor(self.port, data.shape, data.dtype)
        if self.port.quantization and data.dtype.kind == "f":
            (scale, zero), integers = self.port.quantization, np.iinfo(self.port.dtype)
            steps = np.rint(np.nan_to_num(data.astype(np.float32) / scale)) + zero
            data = steps.clip(integers.min, integers.max)
        return np.asarray(data, self.port.dtype, order="C")


def check_tensor(port: ModelPort, shape: tuple[int, ...], dtype: Any) -> None:
    """A tensor keeps its shape and its numbers. Only the width of its type may change.

    A quantized input takes floats as the numbers that it stands for, and integers as its own.
    """
    both_floats = np.dtype(dtype).kind == "f" and port.graph_dtype.startswith("float")
    if not (port.shape is None or port.shape == shape):
        fix = "Use reshape, or give it an image"
    elif not (both_floats or np.can_cast(dtype, port.dtype)):
        fix = "Use convert"
    else:
        return
    raise ModelError(f"the model's input {port} cannot take tensor {spell(shape)} {dtype}. {fix}")


def batch_of(wires: Sequence[Wire]) -> int:
    return max((wire.feed.batch for wire in wires if wire.feed), default=1)


def in_batches(session: Session, size: int) -> Session:
    """Requests of one image each, for a model that takes `size`. The last image fills the batch."""

    def run(requests: Iterable[Sequence[Any]]) -> list[list[Any]]:
        images, answers = (image for (image,) in requests), []
        while group := list(islice(images, size)):
            filled = group + group[-1:] * (size - len(group))
            if len({image.shape for image in group}) == 1:
                (results,) = session([[np.concatenate(filled)]])
                answers += [[each[n : n + 1] for each in results] for n in range(len(group))]
            else:
                answers += [run([[image]])[0] for image in group]
        return answers

    return run if size > 1 else session


def _dequantized(result: Any, port: ModelPort) -> Any:
    if port.quantization is None:
        return result
    scale, zero = port.quantization
    return np.asarray((result.astype(np.float32) - zero) * np.float32(scale))


@dataclass(frozen=True)
class Route:
    session: Session
    wires: tuple[Wire, ...]  # In the model's order.
    results: tuple[int, ...]
    result_ports: tuple[ModelPort, ...]

    def run(self, rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
        """The results for each row of the node's inputs. None in a row is an empty region."""
        whole = [all(data is not None for data in row) for row in rows]
        requests = (
            [wire.array(row) for wire in self.wires]
            for row, runs in zip(rows, whole, strict=True)
            if runs
        )
        chosen = list(zip(self.results, self.result_ports, strict=True))
        answers = [
            [_dequantized(answer[index], port) for index, port in chosen]
            for answer in self.session(requests)
        ]
        remaining = iter(answers)
        return [next(remaining) if runs else self._blank(answers) for runs in whole]

    def _blank(self, answers: Sequence[Sequence[Any]]) -> list[Any]:
        """Results in the shape of their neighbours', that cannot be taken for answers."""
        blanks = []
        for index, port in enumerate(self.result_ports):
            sizes = (0,) if port.shape is None else port.shape
            shape = [size if known(size) else int(axis == 0) for axis, size in enumerate(sizes)]
            like = answers[0][index] if answers else np.empty(shape, port.graph_dtype or "float32")
            blanks.append(np.full_like(like, np.nan if like.dtype.kind == "f" else 0))
        return blanks
