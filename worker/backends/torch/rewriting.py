"""Makes an exported program a plain module, and saves it passes over memory."""

from collections.abc import Sequence
from typing import Any

from skerry.errors import ModelError
from skerry.worker.backends.torch.device import torch

aten = torch.ops.aten
_RELUS = (aten.relu.default, aten.relu_.default)
_ADDS = (aten.add.Tensor, aten.add_.Tensor)
_NORMS = (aten.batch_norm.default, aten._native_batch_norm_legit_no_training.default)
_WEIGHTED = (aten.conv2d.default, aten.linear.default)


def as_module(program: Any, device: str, dtype: Any) -> Any:
    """It takes the program's inputs as they are, with no checks, and holds its weights itself."""
    module = program.graph_module
    weights = {**program.constants, **program.state_dict}
    places = module.graph.find_nodes(op="placeholder")
    for node, spec in zip(places, program.graph_signature.input_specs, strict=True):
        if spec.kind.name != "USER_INPUT":
            weight = weights[spec.target].detach()
            node.op, node.target, node.args = "get_attr", f"_{node.name}", ()
            weight = weight.float() if weight.is_floating_point() else weight
            module.register_buffer(node.target, weight)
    for node in module.graph.find_nodes(
        op="call_function", target=aten._assert_tensor_metadata.default
    ):
        module.graph.erase_node(node)  # They hold the precision and the device of the export.
    _refuse_training(module)
    _fold_norms(module)
    _place_weights(module, device, dtype)
    _fuse_convolutions(module)
    module.recompile()
    return module


def _arguments(node: Any) -> dict[str, Any]:
    """Those of an ATen op by name, with the defaults."""
    declared = node.target._schema.arguments
    defaults = {argument.name: argument.default_value for argument in declared}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def _is_op(node: Any, targets: Sequence[Any]) -> bool:
    return isinstance(node, torch.fx.Node) and node.target in targets


def _feeds_one(node: Any, targets: Sequence[Any]) -> bool:
    return _is_op(node, targets) and len(node.users) == 1


def _refuse_training(module: Any) -> None:
    """In training, an item's result would depend on chance, or on the rest of its batch."""
    for node in module.graph.nodes:
        given = _arguments(node) if hasattr(node.target, "_schema") else {}
        if (given.get("training") or given.get("train")) and given.get("p") != 0:
            raise ModelError(
                "it was exported in training mode. Call .eval(), on norms that keep statistics"
            )


def _fold_norms(module: Any) -> None:
    for norm in [node for node in module.graph.nodes if _is_op(node, _NORMS)]:
        if not _feeds_one(convolution := norm.args[0], [aten.conv2d.default]):
            continue
        if convolution.meta["val"].ndim != 4:  # With no batch axis, the norm is over rows.
            continue
        first, second = _arguments(convolution), _arguments(norm)
        nodes = [first["weight"], first["bias"], second["running_mean"], second["running_var"]]
        nodes += [second["weight"], second["bias"]]
        if any(node is not None and node.op != "get_attr" for node in nodes):
            continue
        tensors = [None if node is None else getattr(module, node.target) for node in nodes]
        folded = torch.nn.utils.fuse_conv_bn_weights(*tensors[:4], second["eps"], *tensors[4:])
        for part, tensor in zip(("weight", "bias"), folded, strict=True):
            module.register_buffer(name := f"_{norm.name}_folded_{part}", tensor.detach())
            with module.graph.inserting_before(convolution):
                first[part] = module.graph.get_attr(name)
        convolution.args, convolution.kwargs = tuple(first.values()), {}
        # The second form returns a tuple, of which only the first is of use.
        results = [norm] if norm.target is _NORMS[0] else [*norm.users, norm]
        for node in results:
            node.replace_all_uses_with(convolution)
            module.graph.erase_node(node)


def _place_weights(module: Any, device: str, dtype: Any) -> None:
    """Autocast would convert the weights of convolutions and linear layers in every run."""
    for node in module.graph.find_nodes(op="get_attr"):
        weight = getattr(module, node.target)
        if not isinstance(weight, torch.Tensor):
            continue
        if not node.users:
            delattr(module, node.target)
            module.graph.erase_node(node)
            continue
        if all(_is_op(user, _WEIGHTED) for user in node.users):
            layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
            weight = weight.to(dtype, memory_format=layout)
        setattr(module, node.target, weight.to(device))


def _fuse_convolutions(module: Any) -> None:
    for relu in [node for node in module.graph.nodes if _is_op(node, _RELUS)]:
        convolution, other, joined = relu.args[0], None, [relu]
        if _feeds_one(convolution, _ADDS) and not convolution.kwargs:
            joined.append(convolution)
            convolution, other = convolution.args
            if not isinstance(other, torch.fx.Node) or other is convolution:
                continue
        if not _feeds_one(convolution, [aten.conv2d.default]):
            continue
        if _anything_written(convolution, relu, joined):
            continue
        with module.graph.inserting_before(relu):
            arguments = (other, *_arguments(convolution).values())
            relu.replace_all_uses_with(module.graph.call_function(convolve_add_relu, arguments))
        for node in (*joined, convolution):
            module.graph.erase_node(node)


def _anything_written(first: Any, last: Any, but: Sequence[Any]) -> bool:
    """The convolution moves down to the ReLU, so nothing between them may change its input."""
    while (first := first.next) is not last:
        if (
            first not in but
            and hasattr(first.target, "_schema")
            and first.target._schema.is_mutable
        ):
            return True
    return False


def convolve_add_relu(other: Any, image: Any, weight: Any, bias: Any, *how: Any) -> Any:
    """One cuDNN kernel where it has one, and else three steps."""
    stride, padding, dilation, groups = how
    fits = image.is_cuda and image.ndim == 4 and weight.dtype != torch.float32 and groups == 1
    if fits and bias is not None and bias.dtype == weight.dtype and weight.shape[1] % 8 == 0:
        image = image.to(weight.dtype, memory_format=torch.channels_last)
        if other is None:
            return torch.cudnn_convolution_relu(image, weight, bias, *how)
        sides = zip(image.shape[2:], weight.shape[2:], stride, padding, dilation, strict=False)
        size = [(side + 2 * pad - gap * (k - 1) - 1) // by + 1 for side, k, by, pad, gap in sides]
        if other.shape == (len(image), len(weight), *size) and other.dtype == weight.dtype:
            other = other.contiguous(memory_format=torch.channels_last)
            return torch.cudnn_convolution_add_relu(image, weight, other, 1, bias, *how)
    result = aten.conv2d.default(image, weight, bias, *how)
    return (result if other is None else result + other).relu_()
