"""Loads a `.pt2` file, and runs it on batches."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from skerry.errors import ModelError, cause
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.backends.torch.device import Accelerator, torch
from skerry.worker.backends.torch.rewriting import as_module
from skerry.worker.graph.backend import Activation
from skerry.worker.graph.ir.sizes import UNKNOWN
from skerry.worker.graph.ir.values import DTYPES
from skerry.worker.models.files import ModelFile
from skerry.worker.models.formats.activations import Layer, final_activation

_TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
RUNS_BEFORE = 3  # Recording costs a few runs, so a shape must have come back.
MOST_GRAPHS = 16

Function = Callable[..., Sequence[Any]]


class Replaying:
    """Calls a function of tensors, whose steps do not depend on their data, as a CUDA graph.

    Launching ResNet-50's kernels one by one takes 4 ms, ten times one image's run.
    """

    def __init__(self, function: Function, device: Accelerator) -> None:
        self._function, self._device = function, device
        self._pool = torch.cuda.graph_pool_handle()
        self._runs: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[Any, Sequence[Any], Sequence[Any]]] = {}
        self._room = MOST_GRAPHS

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        key = tuple(tensor.shape for tensor in inputs)
        if key not in self._graphs and self._room:
            self._runs[key] += 1
            if self._runs[key] > RUNS_BEFORE:
                self._record(key, inputs)
        if key not in self._graphs:
            return self._function(*inputs)
        graph, slots, results = self._graphs[key]
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return [result.clone() for result in results]

    def _record(self, key: Hashable, inputs: Sequence[Any]) -> None:
        graph, slots = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        room, self._room = self._room, 0  # After a failure, there is no second try.
        try:
            with torch.cuda.graph(graph, self._pool, self._device.stream, "thread_local"):
                results = self._function(*slots)
        except RuntimeError:  # It waits for the device somewhere, or memory is short.
            self._device.check_alive()
        else:
            self._graphs[key], self._room = (graph, slots, results), room - 1


@dataclass
class TorchEngine(Engine):
    accelerator: Accelerator
    function: Function
    batches: range | None  # The sizes that it takes, if its items are along the first axes.
    activations: Sequence[Activation | None]

    def activation(self, output: int) -> Activation | None:
        return self.activations[output]

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        """Nothing needs preparing, and the batch kernels call `run` themselves."""

        def answer(arrays: Sequence[Any]) -> Sequence[Any]:
            pairs = zip(feeds, arrays, strict=True)
            given = [feed.to_tensor(array) if feed else array for feed, array in pairs]
            with self.accelerator.computing():
                results = self.run([self.accelerator.tensor(array)[None] for array in given])
            return [result[0].cpu().numpy() for result in results]

        return lambda requests: list(map(answer, requests))

    @property
    def step(self) -> int:
        return min(self.accelerator.batch, self.batches[-1]) if self.batches else 1

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Each tensor has an axis of at most `step` items before the shape of its port."""
        if self.batches is None:
            return [result[None] for result in self.function(*(tensor[0] for tensor in inputs))]
        count, given = len(inputs[0]), [tensor[:, 0] for tensor in inputs]
        # cuDNN plans anew for each size of batch, so there are only a few.
        wanted = 1 << (count - 1).bit_length() if self.accelerator.is_gpu else count
        if (size := max(min(wanted, self.step), self.batches[0])) > count:
            rows = torch.arange(size, device=given[0].device).clamp(max=count - 1)
            given = [tensor[rows] for tensor in given]
        return [result[:count, None] for result in self.function(*given)]


def read_engine(file: ModelFile, precision: str, device: Accelerator) -> TorchEngine:
    if precision == "auto":
        precision = "f16" if device.is_gpu else "f32"
    if precision not in _TYPES:
        raise ModelError(f"it does not compute in {precision}. Use f32, f16, bf16 or auto")
    program = _load(file, device)
    given, results = _examples(program)
    batches = _batches(program, list(given.values()), list(results.values()))
    inputs, outputs = (
        [_port(*p, bool(batches)) for p in side.items()] for side in (given, results)
    )
    wanted = [spec.kind.name == "USER_OUTPUT" for spec in program.graph_signature.output_specs]
    dtype, kind = _TYPES[precision], "cuda" if device.is_gpu else "cpu"
    limits = _size_limits(program, given, bool(batches))
    returned = zip(program.graph.output_node().args[0], wanted, strict=True)
    activations = [final_activation(node, _maker) for node, keep in returned if keep]
    module = as_module(program, device.name, dtype)
    device.wait_for_all()

    def function(*tensors: Any) -> list[Any]:
        for number, axis, sizes in limits:
            if (size := tensors[number].shape[axis]) not in sizes:
                bound = f"at least {sizes[0]}" if size < sizes[0] else f"at most {sizes[-1]}"
                raise ModelError(
                    f"the model was exported for {bound} on axis {axis} of its input "
                    f"{inputs[number].name}, got {size}. Resize it, or export the model again"
                )
        with torch.autocast(kind, dtype, enabled=precision != "f32", cache_enabled=False):
            found = module.forward(*(t.float() if t.is_floating_point() else t for t in tensors))
        pairs = zip(
            (f for f, keep in zip(found, wanted, strict=True) if keep), outputs, strict=True
        )
        return [result.to(getattr(torch, port.dtype)) for result, port in pairs]

    # PyTorch names a size that depends on the data u0, u1 and so on.
    fixed_steps = not any(str(size).startswith("u") for size in program.range_constraints)
    run = Replaying(function, device) if device.is_gpu and fixed_steps else function
    return TorchEngine(
        inputs, outputs, precision, device, run, batches, activations, device=device.name
    )


def _maker(node: Any) -> Layer | None:
    packet = getattr(getattr(node, "target", None), "overloadpacket", None)
    if packet is None:
        return None
    op = packet.__name__.strip("_")  # So that `_softmax` and `sigmoid_` count too.
    inputs = node.args[0] if op in ("cat", "concat") else node.args
    return Layer(op, inputs, node.args[1] if op == "softmax" else None)


def _load(file: ModelFile, device: Accelerator) -> Any:
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # It logs a traceback, then raises.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.load(file.path)
            # This moves the devices that its ops name, too.
            return import_module("torch.export.passes").move_to_device_pass(program, device.name)
    except Exception as error:
        raise ModelError(
            f"PyTorch {torch.__version__} cannot load it ({cause(error)}). Export it with this "
            "release, on the CPU"
        ) from None


def _examples(program: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The stand-in tensors of the export, for its inputs and its outputs, by name."""
    signature = program.graph_signature
    traced = {node.name: node.meta.get("val") for node in program.graph.nodes}
    tree = import_module("torch.utils._pytree")
    leaves = tree.tree_unflatten(signature.user_outputs, program.call_spec.out_spec)
    results = {}
    for path, node in tree.tree_flatten_with_path(leaves)[0]:
        keys = [str(key).strip("['].") for key in path]  # As in [0], ['boxes'] or .boxes
        results["_".join(keys if keys and not keys[0].isdigit() else ["output", *keys])] = node
    sides = ({name: name for name in signature.user_inputs}, results)
    inputs, outputs = ({name: traced.get(node) for name, node in side.items()} for side in sides)
    for name, example in (*inputs.items(), *outputs.items()):
        if not isinstance(example, torch.Tensor):
            raise ModelError(f"its inputs and outputs must all be tensors, but {name} is not")
    return inputs, outputs


def _batches(program: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> range | None:
    """It takes batches if one free size is the first of every input and output, and no other."""
    examples = [*inputs, *outputs]
    if not all(example.ndim and isinstance(example.shape[0], torch.SymInt) for example in examples):
        return None
    symbol, *others = {example.shape[0].node.expr for example in examples}
    rest = [size for e in examples for size in e.shape[1:] if isinstance(size, torch.SymInt)]
    if others or any(symbol in size.node.expr.free_symbols for size in rest):
        return None
    limits = program.range_constraints.get(symbol)
    return None if limits is None else _sizes(limits, 2**16)


def _size_limits(
    program: Any, inputs: dict[str, Any], batched: bool
) -> list[tuple[int, int, range]]:
    """By input and axis. An export holds only the branches that were taken for these sizes."""
    return [
        (number, axis, _sizes(limits, 2**62))
        for number, example in enumerate(inputs.values())
        for axis, size in enumerate(example.shape)
        if isinstance(size, torch.SymInt) and (axis or not batched)
        if (limits := program.range_constraints.get(size.node.expr)) is not None
    ]


def _sizes(limits: Any, most: int) -> range:
    # A lower limit of 2 is PyTorch's own, and does not rule 1 out.
    least = int(limits.lower) if limits.lower > 2 else 1
    return range(least, (int(limits.upper) if limits.upper < most else most) + 1)


def _port(name: str, example: Any, batched: bool) -> ModelPort:
    shape = [size if isinstance(size, int) else UNKNOWN for size in example.shape]
    dtype = str(example.dtype).removeprefix("torch.").replace("bfloat16", "float32")
    if dtype not in DTYPES:
        raise ModelError(f"its {name} holds {dtype}, which a graph cannot")
    return ModelPort(name, (1, *shape[1:]) if batched else tuple(shape), dtype)
