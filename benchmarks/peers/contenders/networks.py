"""The two runtimes, each as a function from 8-bit BGR pixels to a network's outputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Network = Callable[[np.ndarray], Sequence[np.ndarray]]


class Levels(NamedTuple):
    mean: list[float]
    std: list[float]


IMAGENET = Levels([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])
ULTRAFACE = Levels([127.0] * 3, [128.0] * 3)


def onnxruntime(model: str, levels: Levels) -> Network:
    """With every default, as a first script would have it."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    mean, std = np.float32(levels.mean), np.float32(levels.std)

    def run(pixels: np.ndarray) -> Sequence[np.ndarray]:
        tensor = ((pixels[..., ::-1] - mean) / std).transpose(2, 0, 1)[None]
        return session.run(None, {name: np.ascontiguousarray(tensor)})

    return run


def request(
    model: str, levels: Levels | None, precision: str, cache: str, shape: Sequence[int] = ()
) -> Any:
    """One thread of OpenVINO. With `levels`, it does the preprocessing inside the model."""
    import openvino as ov

    ov.Type.u8.to_dtype()  # Its first call deadlocks if two threads make it together.
    core = ov.Core()
    core.set_property({"CACHE_DIR": cache})
    graph = core.read_model(model)
    if shape:
        graph.reshape([1, 3, *shape])
    if levels:
        steps = ov.preprocess.PrePostProcessor(graph)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        before = steps.input().preprocess().convert_element_type(ov.Type.f32).reverse_channels()
        before.mean(levels.mean).scale(levels.std)
        graph = steps.build()
    config = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": 1,
        "NUM_STREAMS": "1",
        "ENABLE_CPU_PINNING": False,  # Else every instance would take the first core.
    }
    return core.compile_model(graph, "CPU", config).create_infer_request()


def openvino(
    model: str, levels: Levels, precision: str, cache: str, shape: Sequence[int] = ()
) -> Network:
    loaded = request(model, levels, precision, cache, shape)

    def run(pixels: np.ndarray) -> Sequence[np.ndarray]:
        return loaded.infer([pixels[None]], share_inputs=True, share_outputs=True).to_tuple()

    return run
