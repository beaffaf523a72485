import cv2
import numpy as np

from skerry.errors import GraphError
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.scores import argmax
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import tensors as ops


@kernel(ops.reshape)
def reshape(tensor: Mat, *, shape: tuple[int, ...]) -> Mat:
    return tensor.reshape(shape)


@kernel(ops.slice)
def slice_axis(tensor: Mat, *, axis: int, start: int | None, stop: int | None, step: int) -> Mat:
    return tensor.swapaxes(0, axis)[start:stop:step].swapaxes(0, axis).copy()


@kernel(ops.squeeze)
def squeeze(tensor: Mat, *, axis: int | tuple[int, ...]) -> Mat:
    return tensor.squeeze(axis)


@kernel(ops.permute)
def permute(tensor: Mat, *, axes: tuple[int, ...]) -> Mat:
    return tensor.transpose(axes).copy()


def stretch(mask: Mat, like: Mat, interpolation: int = cv2.INTER_NEAREST_EXACT) -> Mat:
    """The mask at the size of the image `like`, if there is one."""
    if like is None:
        return mask
    return cv2.resize(mask, (like.shape[1], like.shape[0]), interpolation=interpolation)


def _maps(scores: Mat, layout: str) -> Mat:
    """The scores as classes x height x width."""
    if scores.ndim == 2:
        return scores[None]
    scores = scores.reshape(scores.shape[-3:])
    return scores if layout == "chw" else scores.transpose(2, 0, 1)


@kernel(ops.class_mask)
def class_mask(scores: Mat, like: Mat = None, *, layout: str) -> Mat:
    maps = _maps(scores, layout)
    classes = maps[0] if len(maps) == 1 else argmax(maps, axis=0).clip(0)
    if classes.min() < 0 or classes.max() > 255:
        raise GraphError(f"classes must be from 0 to 255, got {classes.min()} to {classes.max()}")
    return stretch(classes.astype(np.uint8), like)


@kernel(ops.score_mask)
def score_mask(
    scores: Mat, like: Mat = None, *, threshold: float, channel: int, layout: str
) -> Mat:
    chosen = _maps(scores, layout)[channel]
    chosen = chosen if chosen.dtype == np.float32 else chosen.astype(np.float64)
    with np.errstate(over="ignore"):
        return (stretch(chosen, like, cv2.INTER_LINEAR) > threshold) * np.uint8(255)


@kernel(ops.mask_of_classes)
def mask_of_classes(mask: Mat, *, classes: tuple[int, ...]) -> Mat:
    return np.isin(mask, classes) * np.uint8(255)
