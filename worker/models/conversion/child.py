"""The process that exports a wrapper and checks the result, or that encodes words."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from skerry.errors import ModelError, cause
from skerry.worker.models.conversion.agreement import disagreement
from skerry.worker.models.conversion.process import MODEL, TOKENS, VECTORS
from skerry.worker.models.family import Axis, Input, Wrapper, from_transformers
from skerry.worker.models.files import ONNX
from skerry.worker.models.repository import Repository

_WORDS_AT_ONCE = 64
Step = Callable[[str], None]
Run = Callable[[Mapping[str, Any]], Sequence[Any]]


def convert(step: Step, draft: str, module: str, family: str, part: str, format: str) -> None:
    step("loading PyTorch")
    source = Path(draft, "source")
    wrapper = getattr(import_module(module), family)(Repository(str(source))).wrappers()[part]
    export(wrapper, source, Path(draft, f"{MODEL}{format}"), step)


def export(wrapper: Wrapper, source: Path, path: Path, step: Step) -> None:
    """Write the ONNX or `.pt2` file. Raises ModelError unless it answers as the original does."""
    import torch

    step("reading the weights")
    load = wrapper.load
    model = from_transformers(load, source) if isinstance(load, str) else load(source)

    class Wrapped(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: Any) -> tuple[Any, ...]:
            results = wrapper.forward(self.model, *tensors)
            return tuple(results) if isinstance(results, tuple | list) else (results,)

    wrapped = Wrapped().float().eval()
    samples = [_samples(wrapper.inputs, sizes) for sizes in ("traced", "checked")]
    tensors = [tuple(map(torch.from_numpy, sample.values())) for sample in samples]
    with torch.no_grad():
        step("running the original")
        expected = [[result.numpy() for result in wrapped(*each)] for each in tensors]
        step("exporting")
        write = _write_onnx if path.suffix == ONNX else _write_program
        run = write(wrapper, wrapped, tensors[0], path)
        step("checking it against the original")
        for sample, originals in zip(samples, expected, strict=True):
            for name, result, original in zip(wrapper.outputs, run(sample), originals, strict=True):
                if fault := disagreement(result, original):
                    raise ModelError(
                        f"the {'ONNX' if path.suffix == ONNX else 'exported'} model does not "
                        f"answer as the original does: its {name} {fault}. Export it with its own "
                        "library, and give that file"
                    )


def _write_onnx(wrapper: Wrapper, module: Any, tensors: tuple[Any, ...], path: Path) -> Run:
    import torch

    free = _free_axes(wrapper)
    how: dict[str, Any] = {"dynamo": False, "opset_version": 17, "dynamic_axes": free}
    if wrapper.dynamo:  # `forward` takes its tensors as one argument.
        how = {"dynamo": True, "opset_version": 18, "dynamic_shapes": (tuple(free.values()),)}
    inputs, outputs = list(wrapper.inputs), list(wrapper.outputs)
    torch.onnx.export(module, tensors, str(path), input_names=inputs, output_names=outputs, **how)
    return partial(_session(path).run, outputs)


def _write_program(wrapper: Wrapper, module: Any, tensors: tuple[Any, ...], path: Path) -> Run:
    """Its ports get their names from a signature and from the keys of a dict."""
    import torch

    class Named(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.wrapped = module

        def forward(self, *given: Any) -> dict[str, Any]:
            return dict(zip(wrapper.outputs, self.wrapped(*given), strict=True))

    names = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("self", *wrapper.inputs)]
    vars(Named.forward)["__signature__"] = Signature(names)
    free = {
        n: dict.fromkeys(axes, torch.export.Dim.AUTO) for n, axes in _free_axes(wrapper).items()
    }
    # The original has passed its checks. Some cannot be saved, and each would wait for the device.
    with _free_lengths(module), patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1"):
        program = torch.export.export(Named().eval(), tensors, dynamic_shapes=free)
    torch.export.save(program, path)
    exported = program.module(check_guards=False)  # They refuse a batch of one, which it can run.

    def run(sample: Mapping[str, Any]) -> list[Any]:
        results = exported(*map(torch.from_numpy, sample.values()))
        return [result.numpy() for result in results.values()]

    return run


@contextmanager
def _free_lengths(module: Any) -> Iterator[None]:
    """RT-DETR and others take `len` of a batch, and Python would make that a plain number."""
    import torch

    def length(sized: Any) -> Any:
        return sized.shape[0] if isinstance(sized, torch.Tensor) else len(sized)

    homes = {type(part).__module__ for part in module.modules()}
    with ExitStack() as patches:
        for home in (name for name in homes if name.startswith(("transformers.", "timm."))):
            patches.enter_context(patch.object(sys.modules[home], "len", length, create=True))
        yield


def _free_axes(wrapper: Wrapper) -> dict[str, dict[int, str]]:
    return {
        name: {at: size.name for at, size in enumerate(port.shape) if isinstance(size, Axis)}
        for name, port in wrapper.inputs.items()
    }


def _samples(inputs: Mapping[str, Input], sizes: str) -> dict[str, Any]:
    random, samples = np.random.default_rng(len(sizes)), {}
    for name, (shape, dtype, (low, high)) in inputs.items():
        fixed = [getattr(size, sizes) if isinstance(size, Axis) else size for size in shape]
        if np.dtype(dtype).kind == "f":
            samples[name] = random.uniform(low, high, fixed).astype(dtype)
        else:
            samples[name] = random.integers(int(low), int(high) + 1, fixed).astype(dtype)
    return samples


def encode(step: Step, draft: str, model: str) -> None:
    session, rows = _session(Path(model)), []
    with np.load(Path(draft, TOKENS)) as saved:
        tokens = {port.name: saved[port.name] for port in session.get_inputs()}
    count = len(next(iter(tokens.values())))
    for start in range(0, count, _WORDS_AT_ONCE):
        step(f"{start:,} of {count:,}")
        some = {name: array[start : start + _WORDS_AT_ONCE] for name, array in tokens.items()}
        rows.append(session.run(None, some)[0])
    np.save(Path(draft, VECTORS), np.concatenate(rows))


def _session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if hasattr(os, "sched_getaffinity"):  # Left to itself, it takes cores that are not ours.
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def main() -> None:
    parent = os.dup(1)
    os.dup2(2, 1)  # What libraries print must not be taken for a step.

    def say(**said: str) -> None:
        os.write(parent, f"{json.dumps(said)}\n".encode())

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    work: Callable[..., None] = convert if sys.argv[1] == "convert" else encode
    try:
        work(lambda step: say(step=step), *sys.argv[2:])
    except Exception as error:
        is_ours = isinstance(error, ModelError)
        say(error=str(error) if is_ours else f"{type(error).__name__}: {cause(error)}")
        os._exit(1)
    os._exit(0)  # PyTorch takes a second to shut down.


if __name__ == "__main__":
    main()
