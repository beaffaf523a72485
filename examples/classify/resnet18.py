"""Assemble resnet18.onnx from the weights of timm/resnet18.a1_in1k on Hugging Face (Apache 2.0).

It needs no PyTorch: `pip install onnx safetensors huggingface-hub`.
"""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file


class ResNet18:
    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, op: str, *inputs: str | np.ndarray, output: str = "", **attributes) -> str:
        output = output or f"{op.lower()}_{len(self.nodes)}"
        names = []
        for index, value in enumerate(inputs):
            if isinstance(value, np.ndarray):
                self.constants.append(numpy_helper.from_array(value, f"{output}.{index}"))
            names.append(value if isinstance(value, str) else f"{output}.{index}")
        self.nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    def convolve(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        """A convolution, with the batch normalisation after it folded into its weights."""
        weights = self.weights
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{conv}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        pads = [kernel.shape[-1] // 2] * 4
        return self.add("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads)

    def block(self, x: str, name: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.add("Relu", self.convolve(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.convolve(y, f"{name}.conv2", f"{name}.bn2")
        if stride == 2:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", self.add("Add", x, y))

    def model(self) -> onnx.ModelProto:
        x = self.add("Relu", self.convolve("image", "conv1", "bn1", stride=2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in (1, 2, 3, 4):
            x = self.block(self.block(x, f"layer{layer}.0"), f"layer{layer}.1")
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        weights, bias = self.weights["fc.weight"], self.weights["fc.bias"]
        self.add("Gemm", x, weights, bias, transB=1, output="logits")
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])
        graph = helper.make_graph(self.nodes, "resnet18", [image], [logits], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def assemble(path: Path) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    draft = path.with_suffix(".part.onnx")
    onnx.save(ResNet18(weights).model(), draft)
    draft.replace(path)


if __name__ == "__main__":
    assemble(Path(__file__).with_name("resnet18.onnx"))
