"""Tiny ONNX models whose answers are easy to work out by hand."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save_model(path, nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` map names to (dtype, shape). A string in a shape is dynamic."""

    def ports(described):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in described.items()
        ]

    weights = [numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, "tiny", ports(inputs), ports(outputs), weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return str(path)


def channel_means(path, shape=(1, 3, 8, 8)):
    """A "classifier" whose score for class c is the mean of channel c."""
    nodes = [helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0)]
    return save_model(path, nodes, {"image": ("float32", shape)}, {"means": ("float32", shape[:2])})


def identity(path, shape=(1, 3, 4, 6), dtype="float32"):
    """Gives back its input, which shows what preprocessing made of an image."""
    nodes = [helper.make_node("Identity", ["image"], ["same"])]
    return save_model(path, nodes, {"image": (dtype, shape)}, {"same": (dtype, shape)})


def sum_and_difference(path):
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    pair = ("float32", (2,))
    return save_model(path, nodes, {"a": pair, "b": pair}, {"sum": pair, "difference": pair})


def mix_channels(path, weights):
    """A 1x1 convolution of an 8x8 image, by weights of shape outputs x 3."""
    nodes = [helper.make_node("Conv", ["image", "weights"], ["mixed"])]
    inputs = {"image": ("float32", (1, 3, 8, 8))}
    outputs = {"mixed": ("float32", (1, len(weights), 8, 8))}
    kernel = np.float32(weights)[:, :, None, None]
    return save_model(path, nodes, inputs, outputs, {"weights": kernel})


def color_classifier(path):
    """Like `channel_means`, but through a convolution, which int8 applies to."""
    nodes = [
        helper.make_node("Conv", ["image", "weights"], ["mixed"]),
        helper.make_node("ReduceMean", ["mixed"], ["means"], axes=[2, 3], keepdims=0),
    ]
    inputs, outputs = {"image": ("float32", (1, 3, 8, 8))}, {"means": ("float32", (1, 3))}
    weights = np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1)
    return save_model(path, nodes, inputs, outputs, {"weights": weights})
