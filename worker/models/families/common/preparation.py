"""How a model's library prepares an image for it, read from its config files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry._internal.validation import quote
from skerry.errors import ModelError
from skerry.worker.graph.ops.images.geometry import crop
from skerry.worker.graph.ops.networks.detection import stretch
from skerry.worker.graph.ops.networks.resampling import resample
from skerry.worker.models.family import BATCH, Axis, Input
from skerry.worker.models.repository import Repository

Size = tuple[int, int]

_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # By Pillow's numbers.
_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_OPENAI = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_SHORTEST = {"default_to_square": False}
_CENTRE = {"do_center_crop": True, "crop_size": 224}
# What each image processor of transformers assumes where a config is silent. Each has rules of its
# own, so one that is not listed is refused.
PROCESSORS: Mapping[str, Mapping[str, Any]] = {
    "Beit": {**_HALVES, "size": 224, "crop_size": 224},
    "Bit": {**_OPENAI, **_SHORTEST, **_CENTRE, "size": 224},
    "CLIP": {**_OPENAI, **_SHORTEST, **_CENTRE, "size": 224},
    "ConvNext": {**_HALVES, **_SHORTEST, "size": 384, "crop_pct": 0.875},
    "DeiT": {**_HALVES, **_CENTRE, "size": 256},
    "Detr": {**_IMAGENET, **_SHORTEST, "size": 800, "max_size": 1333, "resample": 2},
    "DINOv3ViT": {**_IMAGENET, "size": 224, "resample": 2},
    "EfficientNet": {**_HALVES, "size": 346, "crop_size": 289, "include_top": True},
    "Levit": {**_IMAGENET, **_SHORTEST, **_CENTRE, "size": 224},
    "MobileNetV1": {**_HALVES, **_SHORTEST, **_CENTRE, "size": 256, "resample": 2},
    "MobileNetV2": {**_HALVES, **_SHORTEST, **_CENTRE, "size": 256, "resample": 2},
    "MobileViT": {**_SHORTEST, **_CENTRE, "size": 224, "crop_size": 256},
    "OwlViT": {**_OPENAI, "size": 768, "crop_size": 768},
    "PoolFormer": {**_IMAGENET, **_SHORTEST, **_CENTRE, "size": 224, "crop_pct": 0.9},
    "Pvt": {**_IMAGENET, "size": 224},
    "RfDetr": {**_IMAGENET, **_SHORTEST, "size": 800, "resample": 2},
    "RTDetr": {**_IMAGENET, **_SHORTEST, "size": (640, 640), "resample": 2, "do_normalize": False},
    "Segformer": {**_IMAGENET, "size": 512, "resample": 2},
    "Siglip": {**_HALVES, **_SHORTEST, "size": (224, 224)},
    "ViT": {**_HALVES, "size": 224, "resample": 2},
}
# The processor of a model whose config names none, where it is not called as the model is.
_BORROWED = {
    **dict.fromkeys(("convnextv2", "cvt", "regnet", "resnet"), "ConvNext"),
    **dict.fromkeys(("dinov2", "dinov2_with_registers", "focalnet", "hiera"), "Bit"),
    **dict.fromkeys(("ijepa", "swiftformer", "swin", "swinv2", "vit_msn"), "ViT"),
    **dict.fromkeys(("d_fine", "rt_detr_v2"), "RTDetr"),
    "data2vec-vision": "Beit",
    "mobilevitv2": "MobileViT",
    "pvt_v2": "Pvt",
}


@dataclass(frozen=True)
class Preparation:
    """Either `stretched` or `shortest` scales the image, and then `centre` is cut out of it."""

    numbers: Mapping[str, Any]  # The `color`, `scale`, `mean` and `std` of a Network.
    filter: Any
    stretched: Size | None = None
    shortest: int | None = None
    longest: int | None = None
    centre: Size | None = None
    centering: Any = "floor"
    antialias: bool = True

    @property
    def input(self) -> Input:
        """The network's. Where its size is free, neither trial size divides by any stride."""
        width, height = self.centre or self.stretched or (0, 0)
        return Input((BATCH, 3, height or Axis("height", 97, 135), width or Axis("width", 131, 75)))

    def fit(self, image: Any) -> tuple[Any, Any]:
        """The image for a detector, and its placement."""
        if self.stretched and self.centre not in (None, self.stretched):
            raise ModelError("a detector's image processor must not cut out the centre")
        if self.stretched and not self.antialias:
            return stretch(image, size=self.stretched)
        return self._resampled(image)

    def pixels(self, image: Any) -> Any:
        """The image for a network that says nothing of places."""
        scaled, _ = self._resampled(image)
        if not (self.stretched and self.centre) or self.centre == self.stretched:
            return scaled
        spare = [whole - kept for whole, kept in zip(self.stretched, self.centre, strict=True)]
        left, top = (round(n / 2) if self.centering == "round" else n // 2 for n in spare)
        return crop(scaled, rect=(left, top, *self.centre))

    def _resampled(self, image: Any) -> tuple[Any, Any]:
        return resample(
            image,
            size=self.stretched or self.centre,
            shortest=self.shortest,
            longest=self.longest,
            filter=self.filter,
            centering=self.centering,
        )


def of_transformers(repository: Repository) -> Preparation:
    name = _processor(repository)
    given = {key: value for key, value in repository.preprocessor.items() if value is not None}
    said = {**PROCESSORS[name], **given}
    if not said.get("do_resize", True):
        raise ValueError("its image processor does not resize. Set `do_resize` and `size` in it")
    if said.get("do_pad") and said.get("pad_size"):
        raise ValueError("its image processor pads to `pad_size`, and Skerry does not")
    if (channels := repository.config.get("num_channels", 3)) != 3:
        raise ValueError(f"it takes images of {channels} channels, and tasks give 3")
    size, shortest, longest = said["size"], None, None
    if isinstance(size, int) and not said.get("default_to_square", True):
        shortest, longest = size, said.get("max_size")
    elif isinstance(size, dict) and size.get("shortest_edge"):
        shortest, longest = size["shortest_edge"], size.get("longest_edge")
    stretched = None if shortest else _size(size)
    centre = _size(said["crop_size"]) if said.get("do_center_crop") else None
    if name == "ConvNext" and shortest and shortest >= 384:
        stretched, shortest = (shortest, shortest), None
    elif name == "ConvNext" and shortest:
        centre, shortest = (shortest, shortest), int(shortest / said["crop_pct"])
    elif name == "PoolFormer":
        stretched, shortest = None, int((shortest or _size(size)[0]) / said["crop_pct"])
    elif name == "Levit" and shortest:
        shortest = int(256 / 224 * shortest)
    elif name == "RfDetr" and shortest:
        raise ValueError("its image processor must have a `size` with `height` and `width`")
    filter = _FILTERS[said.get("resample", 3)]
    numbers = _numbers(name, said)
    return Preparation(
        numbers, filter, stretched, shortest, longest, centre, antialias=name != "RfDetr"
    )


def of_timm(said: Mapping[str, Any]) -> Preparation:
    """`said` is a `pretrained_cfg`. This is the transform that timm's model cards use."""
    channels, height, width = said.get("input_size") or (3, 224, 224)
    if channels != 3:
        raise ValueError(f"it takes images of {channels} channels, and tasks give 3")
    mode, fraction = said.get("crop_mode") or "center", said.get("crop_pct") or 0.875
    scaled = int(width / fraction), int(height / fraction)
    if mode != "squash" and (mode != "center" or width != height):
        raise ValueError(f"Skerry lacks the crop_mode {quote(mode)} for {width} x {height} pixels")
    mean, std = (
        said.get("mean") or _IMAGENET["image_mean"],
        said.get("std") or _IMAGENET["image_std"],
    )
    return Preparation(
        {"color": "rgb", "scale": 1 / 255, "mean": mean, "std": std},
        said.get("interpolation") or "bicubic",
        stretched=scaled if mode == "squash" else None,
        shortest=None if mode == "squash" else scaled[0],
        centre=(width, height),
        centering="round",
    )


def _processor(repository: Repository) -> str:
    if not (said := repository.preprocessor):
        raise ModelError(
            f"{repository.name} has no preprocessor_config.json, which says how to prepare images. "
            "Save its image processor beside it, with `save_pretrained`"
        )
    kind = repository.config.get("model_type", "")
    named = said.get("image_processor_type") or said.get("feature_extractor_type")
    name = (named or _BORROWED.get(kind, kind)).replace("_", "").lower()
    name = name.partition("imageprocessor")[0].removesuffix("featureextractor")
    if found := next((known for known in PROCESSORS if known.lower() == name), None):
        return found
    raise ModelError(
        f"{repository.name} prepares images with {quote(named or kind)}, whose rules Skerry does "
        f"not know. It knows those of {', '.join(PROCESSORS)}. For any other, export the model to "
        "ONNX and build a graph around it"
    )


def _size(size: Any) -> Size:
    if isinstance(size, dict):
        return size["width"], size["height"]
    height, width = (size, size) if isinstance(size, int) else size
    return width, height


def _numbers(name: str, said: Mapping[str, Any]) -> dict[str, Any]:
    scale = said.get("rescale_factor", 1 / 255) if said.get("do_rescale", True) else 1
    if name == "MobileViT":
        return {
            "color": "bgr" if said.get("do_flip_channel_order", True) else "rgb",
            "scale": scale,
        }
    mean, std = np.zeros(3), np.ones(3)
    if said.get("do_normalize", True):
        mean, std = mean + said["image_mean"], std * said["image_std"]
    if name == "EfficientNet":
        mean += bool(said.get("rescale_offset") and said.get("do_rescale", True))
        std *= said["image_std"] if said["include_top"] else 1
    return {"color": "rgb", "scale": scale, "mean": mean.tolist(), "std": std.tolist()}
