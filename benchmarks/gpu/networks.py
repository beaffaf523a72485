"""ResNet-50 and DETR with random weights, as the hub's repositories hold them, and their scripts.

Each function is for a process of its own, which gives the card back when it ends.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers
from PIL import Image

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BOXES = 6  # That DETR is to find in a frame, as in a street scene.
TINY = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 32], "depths": [1] * 4}
torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def frames_of(video: Path) -> Iterator[np.ndarray]:
    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        yield frame


def prepared(folder: Path, photos: list[Path]) -> torch.Tensor:
    processor = transformers.ConvNextImageProcessorPil.from_pretrained(folder)
    return processor([Image.open(photo) for photo in photos], return_tensors="pt").pixel_values


def save_resnet(folder: Path, photos: list[Path], tiny: bool) -> None:
    """Its norms are fitted to the photos. Else it would give nearly the same scores for all."""
    torch.manual_seed(0)
    how = {"size": {"shortest_edge": 224}, "crop_pct": 0.875, "resample": 3}
    transformers.ConvNextImageProcessorPil(**how, image_mean=MEAN, image_std=STD).save_pretrained(
        folder
    )
    config = transformers.ResNetConfig(num_labels=1000, **TINY if tiny else {})
    model = transformers.ResNetForImageClassification(config)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.1 if name.endswith("layer.2.normalization") else 1)
    model.classifier[1].weight.normal_(0, 0.3)
    model.to(DEVICE).train()(prepared(folder, photos).to(DEVICE))
    model.eval().save_pretrained(folder)


def save_detr(folder: Path, video: Path, tiny: bool) -> float:
    """Returns the threshold that a few of its queries reach."""
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(out_features=["stage4"], **TINY if tiny else {})
    layers = {"encoder_layers": 1, "decoder_layers": 1} if tiny else {}
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91, **layers)
    model = transformers.DetrForObjectDetection(config).eval()
    for name, weight in model.named_buffers():  # Or the numbers would outgrow f16.
        if name.endswith("normalization.weight"):
            weight.fill_(0.5)
    model.model.query_position_embeddings.weight.normal_(0, 3)
    for weight in (w for w in model.model.decoder.parameters() if w.ndim == 2):
        weight.normal_(0, weight.shape[1] ** -0.5)
    model.class_labels_classifier.weight.normal_(0, 0.15)
    size = {"shortest_edge": 96, "longest_edge": 160} if tiny else None
    processor = transformers.DetrImageProcessorPil(**{"size": size} if size else {})
    for each in (model, processor):
        each.save_pretrained(folder)
    pixels = processor(next(frames_of(video))[..., ::-1].copy(), return_tensors="pt").pixel_values
    scores = model.to(DEVICE)(pixels.to(DEVICE)).logits[0].softmax(1)[:, :-1].amax(1)
    return float(scores.topk(BOXES).values[-1])


def rate(step: Callable[[], int], seconds: float, warm: int = 3) -> float:
    """`step` returns how many items it has started."""
    wait = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    for _ in range(warm):
        step()
    wait()
    count, started = 0, time.perf_counter()
    while time.perf_counter() < started + seconds:
        count += step()
    wait()
    return count / (time.perf_counter() - started)


def in_half(model: torch.nn.Module) -> torch.nn.Module:
    dtype = torch.float16 if DEVICE == "cuda" else torch.float32
    return model.to(DEVICE, dtype).to(memory_format=torch.channels_last)


def alone(model: torch.nn.Module, *shape: int) -> float:
    pixels = torch.randn(shape, device=DEVICE).to(model.dtype, memory_format=torch.channels_last)
    return rate(lambda: len(model(pixels).logits), 1)


def classify(model: torch.nn.Module, images: torch.Tensor) -> int:
    """From bytes, which is the quickest way to the card."""
    mean, std = (torch.tensor(n, device=DEVICE)[:, None, None] for n in (MEAN, STD))
    pixels = (images.to(DEVICE, non_blocking=True) / 255 - mean) / std
    logits = model(pixels.to(model.dtype, memory_format=torch.channels_last)).logits
    return len(logits.softmax(1).topk(5).values)


def loader_rate(model: torch.nn.Module, photos: Path, cores: list[int], batch: int) -> float:
    """PyTorch's DataLoader, after as many batches as its workers can have made ahead."""
    import torchvision
    from torchvision.transforms import v2

    os.sched_setaffinity(0, cores)
    steps = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.ToImage(), v2.ToPureTensor()])
    workers, data = max(len(cores) - 1, 1), torchvision.datasets.ImageFolder(photos, steps)
    # This process was spawned, and so would they be: one by one, each importing transformers.
    how = {"num_workers": workers, "pin_memory": True, "multiprocessing_context": "fork"}
    batches = iter(torch.utils.data.DataLoader(data, batch, **how))

    def round_of_workers() -> int:
        return sum(classify(model, images) for images, _ in islice(batches, workers))

    return rate(round_of_workers, 2, warm=2)


def video_loop_rate(model: torch.nn.Module, video: Path, cores: list[int]) -> float:
    """OpenCV decodes and resizes, and the network takes batches."""
    os.sched_setaffinity(0, cores)
    cv2.setNumThreads(len(cores))
    frames = frames_of(video)

    def step() -> int:
        small = [cv2.resize(f, (455, 256))[16:240, 115:339, ::-1] for f in islice(frames, 32)]
        return (
            classify(model, torch.from_numpy(np.stack(small)).permute(0, 3, 1, 2)) if small else 0
        )

    return rate(step, 2, warm=2)


def detr_loop_rate(folder: Path, model: torch.nn.Module, video: Path, threshold: float) -> float:
    """The loop of the model's card: one frame at a time, in f32."""
    processor, frames = transformers.AutoImageProcessor.from_pretrained(folder), frames_of(video)

    def step() -> int:
        image = Image.fromarray(cv2.cvtColor(next(frames), cv2.COLOR_BGR2RGB))
        found = model(**processor(images=image, return_tensors="pt").to(DEVICE))
        (boxes,) = processor.post_process_object_detection(found, threshold, [image.size[::-1]])
        json.dumps({name: each.tolist() for name, each in boxes.items()})
        return 1

    return rate(step, 2)


def rewritten(folder: Path, *shape: int) -> float:
    """The network alone as Skerry runs it: folded, fused and recorded."""
    import skerry
    from skerry import ops

    image = skerry.Image("image")
    network = skerry.Network(folder, part="model", backend="torch", precision="auto")
    graph = skerry.Graph([image], {"logits": ops.infer("net", image, outputs=["logits"])})
    engine = skerry.compile(graph, DEVICE, {"net": network})._target.models["net"].engine
    with engine.accelerator.computing():
        pixels = torch.randn(shape, device=DEVICE).contiguous(memory_format=torch.channels_last)
        return rate(lambda: len(engine.function(pixels)[0]), 1, warm=5)


def yardsticks(scratch: Path, threshold: float, cores: list[int], tiny: bool) -> dict[str, float]:
    """Items a second."""
    resnet = transformers.ResNetForImageClassification.from_pretrained(scratch / "resnet")
    detr = transformers.DetrForObjectDetection.from_pretrained(scratch / "detr").to(DEVICE)
    photos, frames = (
        ((2, 3, 224, 224), (2, 3, 90, 160)) if tiny else ((256, 3, 224, 224), (32, 3, 750, 1333))
    )
    rates = {
        "DETR loop": detr_loop_rate(scratch / "detr", detr, scratch / "720p.mp4", threshold),
        "DETR": alone(in_half(detr), *frames),
        "ResNet": alone(resnet := in_half(resnet), *photos),
        "DETR rewritten": rewritten(scratch / "detr", *frames),
        "ResNet rewritten": rewritten(scratch / "resnet", *photos),
    }
    if not tiny:  # It needs torchvision.
        rates["loader"] = loader_rate(resnet, scratch / "photos", cores, photos[0])
        rates["loader on 4"] = loader_rate(resnet, scratch / "photos", cores[:4], photos[0])
    return rates | {"video loop": video_loop_rate(resnet, scratch / "1080p.mp4", cores[:4])}


def own_scores(folder: Path, photos: list[Path]) -> np.ndarray:
    """Those of transformers itself, in f32."""
    torch.backends.cudnn.allow_tf32 = False
    model = transformers.ResNetForImageClassification.from_pretrained(folder).to(DEVICE)
    return model(prepared(folder, photos).to(DEVICE)).logits.softmax(1).cpu().numpy()
