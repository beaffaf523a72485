"""The tasks' default models as transformers runs them, with a thread for each core."""

import json
import os
from pathlib import Path
from typing import Any

DETR, SIGLIP = "facebook/detr-resnet-50", "google/siglip-base-patch16-224"


def download(model: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))


def _transformers() -> Any:
    import torch
    import transformers

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def detr_pipeline() -> Any:
    """Its checkpoint's backbone needs timm, or else renaming."""
    from skerry.worker.models.families.common.timm_weights import read_weights, resnet_key

    transformers, folder = _transformers(), download(DETR)
    settings = json.loads((folder / "config.json").read_text())
    del settings["backbone"]
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    model = transformers.DetrForObjectDetection.from_pretrained(
        None,
        config=transformers.DetrConfig(**settings, backbone_config=backbone),
        state_dict={resnet_key(key): each for key, each in read_weights(folder).items()},
    )
    processor = transformers.DetrImageProcessorPil.from_pretrained(folder)
    return transformers.pipeline("object-detection", model, image_processor=processor, device=-1)


def siglip_pipeline() -> Any:
    transformers, folder = _transformers(), download(SIGLIP)
    model = transformers.SiglipVisionModel.from_pretrained(folder)
    processor = transformers.SiglipImageProcessorPil.from_pretrained(folder)
    return transformers.pipeline(
        "image-feature-extraction", model, image_processor=processor, device=-1, pool=True
    )
