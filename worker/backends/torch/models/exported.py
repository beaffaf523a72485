"""Loads a `.pt2` file, and keeps it rewritten in the cache.

`torch.export` takes several seconds to import and to load a file. What the cache holds is plain
code and weights, which need neither.
"""

import hashlib
import logging
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle

from skerry._internal import caches
from skerry._internal.files import replacing
from skerry.errors import ModelError, cause
from skerry.schema.job import Network
from skerry.worker.backends.inference.feeding import ModelPort
from skerry.worker.backends.torch.device import Accelerator, lacks_memory, torch
from skerry.worker.backends.torch.models import ports, rewriting
from skerry.worker.backends.torch.models.engine import Replaying, TorchEngine
from skerry.worker.graph.backend import Activation
from skerry.worker.graph.ir.sizes import UNKNOWN
from skerry.worker.graph.ir.values import DTYPES
from skerry.worker.models.files import ModelFile
from skerry.worker.models.formats.activations import Layer, final_activation

_TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
_LARGEST_BATCH = 2**16


@dataclass(frozen=True)
class _Signature:
    inputs: dict[str, ports.Shape]
    outputs: dict[str, ports.Shape]
    dtypes: list[str]  # Of the inputs, and then of the outputs.
    sizes: dict[str, range]  # An export holds only the branches that were taken for these.
    wanted: list[bool]  # Which of the results are outputs.
    activations: list[Activation | None]


@dataclass(frozen=True)
class _Code:
    """A module with no modules inside."""

    source: str
    names: dict[str, Any]
    weights: dict[str, Any]

    def function(self, device: str) -> Callable[..., Any]:
        exec(self.source, names := dict(self.names))
        own = SimpleNamespace(**{name: each.to(device) for name, each in self.weights.items()})
        return partial(names["forward"], own)


def read_exported(file: ModelFile, network: Network, device: Accelerator) -> TorchEngine:
    precision = network.precision
    if precision == "auto":
        precision = "f16" if device.is_gpu else "f32"
    if precision not in _TYPES:
        raise ModelError(f"it does not compute in {precision}. Use f32, f16, bf16 or auto")
    dtype, kind = _TYPES[precision], "cuda" if device.is_gpu else "cpu"
    kept = device.cache and caches.use(device.cache / "torch" / _key(file, precision, device))
    signature, forward = _from_cache(kept, device) or _from_file(file, dtype, device, kept)
    device.wait_for_all()

    batch = _batch_name(signature, network.constants)
    dtypes = iter(signature.dtypes)
    inputs, outputs = (
        [_port(name, shape, next(dtypes), batch) for name, shape in side.items()]
        for side in (signature.inputs, signature.outputs)
    )
    limits = [
        (number, axis, signature.sizes[size])
        for number, shape in enumerate(signature.inputs.values())
        for axis, size in enumerate(shape)
        if size != batch and size in signature.sizes
    ]

    def function(*tensors: Any) -> list[Any]:
        for number, axis, sizes in limits:
            if (size := tensors[number].shape[axis]) not in sizes:
                bound = f"at least {sizes[0]}" if size < sizes[0] else f"at most {sizes[-1]}"
                raise ModelError(
                    f"the model was exported for {bound} on axis {axis} of its input "
                    f"{inputs[number].name}, got {size}. Resize it, or export the model again"
                )
        with torch.autocast(kind, dtype, enabled=precision != "f32", cache_enabled=False):
            found = forward(*(t.float() if t.is_floating_point() else t for t in tensors))
        results = (f for f, keep in zip(found, signature.wanted, strict=True) if keep)
        return [r.to(getattr(torch, p.dtype)) for r, p in zip(results, outputs, strict=True)]

    # PyTorch names a size that depends on the data u0, u1 and so on.
    fixed_steps = not any(size.startswith("u") for size in signature.sizes)
    return TorchEngine(
        inputs,
        outputs,
        precision,
        device,
        Replaying(function, device) if device.is_gpu and fixed_steps else function,
        signature.sizes[batch][:_LARGEST_BATCH] if batch else None,
        ports.shared_inputs(signature.inputs, batch),
        signature.activations.__getitem__,
        device=device.name,
    )


def _key(file: ModelFile, precision: str, device: Accelerator) -> str:
    ours = [Path(module).read_text() for module in (__file__, rewriting.__file__)]
    parts = [file.digest, precision, device.name, torch.__version__, *ours]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def _from_cache(kept: Path | None, device: Accelerator) -> tuple[_Signature, Any] | None:
    try:
        signature, code = torch.load(kept, "cpu", weights_only=False, mmap=True)
    except Exception:  # It is missing or damaged, and can be made again.
        return None
    return signature, code.function(device.name)


def _from_file(
    file: ModelFile, dtype: Any, device: Accelerator, kept: Path | None
) -> tuple[_Signature, Any]:
    program = _load(file, device)
    signature = _signature(program)
    module = rewriting.as_module(program, device.name, dtype)
    if any(module.children()):  # Its branches and loops need PyTorch's own modules.
        return signature, module.forward
    written = module.graph.python_code("self")
    code = _Code(written.src, written.globals, dict(module.named_buffers(remove_duplicate=False)))
    if kept:
        with suppress(OSError, RuntimeError):  # The latter is PyTorch's word for a full disk.
            kept.parent.mkdir(exist_ok=True)
            with replacing(kept) as draft:
                torch.save((signature, code), draft, cloudpickle)
    return signature, code.function(device.name)


def _load(file: ModelFile, device: Accelerator) -> Any:
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # It logs a traceback, then raises.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.load(file.path)
            # This moves the devices that its ops name, too.
            return import_module("torch.export.passes").move_to_device_pass(program, device.name)
    except Exception as error:
        device.check_alive()
        if lacks_memory(error):
            raise
        raise ModelError(
            f"PyTorch {torch.__version__} cannot load it ({cause(error)}). Export it with this "
            "release, on the CPU"
        ) from None


def _signature(program: Any) -> _Signature:
    given, results = _examples(program)
    inputs, outputs = (
        {
            name: tuple(n if isinstance(n, int) else str(n.node.expr) for n in example.shape)
            for name, example in side.items()
        }
        for side in (given, results)
    )
    examples = (*given.values(), *results.values())
    wanted = [spec.kind.name == "USER_OUTPUT" for spec in program.graph_signature.output_specs]
    returned = zip(program.graph.output_node().args[0], wanted, strict=True)
    return _Signature(
        inputs,
        outputs,
        [str(example.dtype).removeprefix("torch.") for example in examples],
        {str(size): _sizes(limits) for size, limits in program.range_constraints.items()},
        wanted,
        [final_activation(node, _maker) for node, keep in returned if keep],
    )


def _maker(node: Any) -> Layer | None:
    packet = getattr(getattr(node, "target", None), "overloadpacket", None)
    if packet is None:
        return None
    op = packet.__name__.strip("_")  # So that `_softmax` and `sigmoid_` count too.
    inputs = node.args[0] if op in ("cat", "concat") else node.args
    return Layer(op, inputs, node.args[1] if op == "softmax" else None)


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


def _sizes(limits: Any) -> range:
    # A lower limit of 2 is PyTorch's own, and does not rule 1 out.
    least = int(limits.lower) if limits.lower > 2 else 1
    return range(least, (int(limits.upper) if limits.upper < 2**62 else 2**62) + 1)


def _batch_name(signature: _Signature, constants: Collection[str]) -> str | None:
    """It must be the first size of every output too, and no other."""
    name = ports.batch_name(signature.inputs, constants)
    results: Sequence[ports.Shape] = list(signature.outputs.values())
    if name is None or name not in signature.sizes or ports.is_inside(name, results):
        return None
    return name if all(shape[:1] == (name,) for shape in results) else None


def _port(name: str, shape: ports.Shape, dtype: str, batch: str | None) -> ModelPort:
    if (dtype := dtype.replace("bfloat16", "float32")) not in DTYPES:
        raise ModelError(f"its {name} holds {dtype}, which a graph cannot")
    sizes = (1 if size == batch else size for size in shape)
    return ModelPort(name, tuple(n if isinstance(n, int) else UNKNOWN for n in sizes), dtype)
