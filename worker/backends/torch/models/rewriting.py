"""Makes an exported program a plain module, and saves it passes over memory."""

from collections.abc import Sequence
from typing import Any

from skerry.errors import ModelError
from skerry.worker.backends.torch.device import torch

aten = torch.ops.aten
_RELUS = (aten.relu.default, aten.relu_.default)
_ADDS = (aten.add.Tensor, aten.add_.Tensor)
_NORMS = (aten.batch_norm.default, aten._native_batch_norm_legit_no_training.default)
_MULS = (aten.mul.Tensor, aten.mul_.Tensor)
_DEEPEST = 8  # Steps from the weights to a constant that is worth folding.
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
    for node in module.graph.find_nodes(op="call_function", target=aten.view.default):
        node.target = aten.reshape.default  # A GPU's layouts differ from those of the export.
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
    """A frozen norm, as DETR's, is written out as a product and a sum."""
    for convolution in module.graph.find_nodes(op="call_function", target=aten.conv2d.default):
        given = _arguments(convolution)
        weight, bias = (_constant(module, given[name]) for name in ("weight", "bias"))
        if weight is None or (bias is None) != (given["bias"] is None):
            continue
        if convolution.meta["val"].ndim != 4:  # With no batch axis, the norm is over rows.
            continue
        if not (found := _scaling(module, convolution, len(weight))):
            continue
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        while found:
            (scale, shift), (user,) = found, convolution.users
            weight, bias = weight * scale.view(-1, 1, 1, 1), bias * scale + shift
            # The second form of a norm returns a tuple, of which only the first is of use.
            for node in [*user.users, user] if user.target is _NORMS[1] else [user]:
                node.replace_all_uses_with(convolution)
                _erase(module, node, but=(convolution, user))
            found = _scaling(module, convolution, len(weight))
        for part, tensor in (("weight", weight), ("bias", bias)):
            module.register_buffer(name := f"_{convolution.name}_folded_{part}", tensor)
            with module.graph.inserting_before(convolution):
                given[part] = module.graph.get_attr(name)
        convolution.args, convolution.kwargs = tuple(given.values()), {}


def _scaling(module: Any, node: Any, channels: int) -> tuple[Any, Any] | None:
    """The factor and the offset by which the node's only user changes each channel, if it does."""
    if len(node.users) != 1 or (user := next(iter(node.users))).args[:1] != (node,):
        return None
    if _is_op(user, _NORMS):
        given = _arguments(user)
        nodes = [given[name] for name in ("running_mean", "running_var", "weight", "bias")]
        mean, variance, gain, bias = tensors = [_constant(module, each) for each in nodes]
        if any((a is None) != (b is None) for a, b in zip(nodes, tensors, strict=True)):
            return None
        scale = (variance + given["eps"]).rsqrt() * (1 if gain is None else gain)
        return scale, (0 if bias is None else bias) - mean * scale
    if not _is_op(user, _MULS + _ADDS) or user.kwargs:
        return None
    other = _constant(module, user.args[1])
    if other is None or other.shape not in ((1, channels, 1, 1), (channels, 1, 1)):
        return None
    other = other.flatten().float()
    return (other, 0) if user.target in _MULS else (torch.ones_like(other), other)


def _constant(module: Any, node: Any, depth: int = _DEEPEST) -> Any:
    """The tensor that the node gives in every run, or None."""
    if (
        not isinstance(node, torch.fx.Node)
        or not depth
        or any(_writes(u, node) for u in node.users)
    ):
        return None
    if node.op == "get_attr":
        value = getattr(module, node.target)
    elif hasattr(node.target, "_schema") and not node.is_impure():
        known = {each: _constant(module, each, depth - 1) for each in node.all_input_nodes}
        if any(value is None for value in known.values()):
            return None
        arguments, named = torch.fx.map_arg((node.args, node.kwargs), known.get)
        value = node.target(*arguments, **named)
    else:
        return None
    return value if isinstance(value, torch.Tensor) else None


def _writes(user: Any, node: Any) -> bool:
    schema = getattr(user.target, "_schema", None)
    return bool(schema and schema.is_mutable and user.args[:1] == (node,))


def _erase(module: Any, node: Any, but: Sequence[Any]) -> None:
    """With the steps that served only it. `_place_weights` drops the weights."""
    sources = node.all_input_nodes
    module.graph.erase_node(node)
    for source in sources:
        if not (source.users or source._erased or source in but or source.op == "get_attr"):
            _erase(module, source, but)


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
