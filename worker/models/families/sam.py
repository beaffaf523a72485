"""Segment Anything and its pruned forms, such as SlimSAM: a mask for each box of any detector."""

from collections.abc import Mapping, Sequence
from typing import Any

from skerry.schema.job import Network
from skerry.worker.graph.ops.networks import tensors
from skerry.worker.graph.ops.networks.detection import letterbox
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.prompts import (
    box_prompts,
    decode_prompted_mask,
    match_masks,
    prompt_windows,
)
from skerry.worker.graph.ops.networks.regions import each_region, gather
from skerry.worker.graph.ops.networks.resampling import resample
from skerry.worker.models.family import Family, Input, Request, Wrapper
from skerry.worker.models.repository import Repository

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Sam(Family):
    title = "SAM"

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        return repository.config.get("model_type") == "sam"

    @property
    def tasks(self) -> Sequence[str]:
        return ("masks",)

    @property
    def _vision(self) -> dict[str, Any]:
        usual = {"image_size": 1024, "patch_size": 16, "output_channels": 256}
        return usual | dict(self.repository.config.get("vision_config") or {})

    def networks(self, request: Request) -> Mapping[str, Network]:
        said = self.repository.preprocessor
        encoder = self.network(
            "encoder",
            color="rgb",
            scale=said.get("rescale_factor", 1 / 255),
            mean=said.get("image_mean", _MEAN),
            std=said.get("image_std", _STD),
        )
        return {"encoder": encoder, "decoder": self.network("decoder")}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        side, boxes = self._vision["image_size"], request.options["boxes"]
        windows, window_of = prompt_windows(image, boxes, side=side)
        part, region, _ = each_region(image, windows)
        scaled, placement = resample(part, longest=side)
        square, _ = letterbox(scaled, size=(side, side), align="top_left")
        features = infer(tags["encoder"], square, tensors.slice(placement, axis=0, start=2, stop=3))
        prompts, indices = box_prompts(region, placement, boxes, window_of)
        logits: Any = infer(tags["decoder"], features, prompts)  # type: ignore[arg-type]
        found = decode_prompted_mask(placement, logits, side=side)
        return {"masks": match_masks(boxes, *gather(region, indices, found)[1:])}

    def published(self, part: str) -> None:
        """The usual exports take points, and no boxes."""

    def wrappers(self) -> Mapping[str, Wrapper]:
        vision = self._vision
        side, cells = vision["image_size"], vision["image_size"] // vision["patch_size"]
        # One image fills any device, and each more costs a gigabyte of attention.
        pixels = {"pixels": Input((1, 3, side, side)), "size": Input((1, 2), "int32", (1, side))}
        prompt = {
            "features": Input((1, vision["output_channels"], cells, cells)),
            "box": Input((1, 1, 4), between=(0, side)),
        }
        return {
            "encoder": Wrapper("SamModel", _encode, pixels, ["encoded"]),
            "decoder": Wrapper("SamModel", _decode, prompt, ["logits"]),
        }


def _encode(model: Any, pixels: Any, size: Any) -> Any:
    """SAM pads with zeros after normalizing, which no 8-bit colour gives."""
    steps = size.new_ones(model.config.vision_config.image_size).cumsum(0)
    inside = (steps <= size[:, 0, None, None, None]) & (
        steps[:, None] <= size[:, 1, None, None, None]
    )
    return (model.get_image_embeddings(pixels * inside),)


def _decode(model: Any, features: Any, box: Any) -> Any:
    """A box leaves no doubt which object is meant, so one mask is asked for."""
    return (model(image_embeddings=features, input_boxes=box, multimask_output=False).pred_masks,)
