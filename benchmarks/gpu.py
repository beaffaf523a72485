"""Does `skerry run` keep a GPU busier than PyTorch's DataLoader does?

Classifies generated JPEGs with a ResNet-50 of random weights at f16, and checks the logits against
the CPU's. It needs an NVIDIA GPU, `skerry[torch]` and scikit-image. Run it as
`python benchmarks/gpu.py`.
"""

import argparse
import json
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import torch
import torchvision
from torchvision.transforms import v2

import skerry
from skerry import ops

TARGET_RATIO = 2.5
DISTINCT, FOLDER_SIZE, CHECKED, BATCH = 4000, 1000, 256, 256
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# The most by which logits may differ from those of f32 on the CPU: the root mean square of the
# difference, as a share of how much they vary from one picture to the next.
TOLERANCES = {("f32", "exact"): 0.0001, ("f16", "exact"): 0.01, ("f16", "fast"): 0.1}


def write_part(root: Path, count: int, first: int) -> None:
    """A hundred crops of real photos, each of its own size, and their copies."""
    cv2.setNumThreads(1)
    names = ("astronaut", "coffee", "chelsea", "rocket")
    photos = [getattr(skimage.data, name)()[..., ::-1] for name in names]
    random = np.random.default_rng(first)
    for number in range(first, first + 100):
        photo = photos[number % len(photos)]
        top, left = (random.integers(side // 4) for side in photo.shape[:2])
        size = (int(random.integers(470, 531)), int(random.integers(350, 401)))
        picture = cv2.resize(photo[top:, left:], size, interpolation=cv2.INTER_CUBIC)
        data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
        for copy in range(number, count, DISTINCT):
            folder = root / f"{copy // FOLDER_SIZE:04}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{copy:07}.jpg").write_bytes(data)


def read_all(root: Path) -> None:
    """A virtual machine may drop idle files from memory. Each contender should find them there."""
    with multiprocessing.Pool() as pool:
        pool.map(read_folder, list(root.iterdir()))


def read_folder(folder: Path) -> None:
    for file in folder.iterdir():
        file.read_bytes()


def datasets(root: Path) -> dict[str, torchvision.datasets.ImageFolder]:
    """By decoder: the usual one, and a quicker. Both keep to 8 bits on the host."""
    steps = [v2.Resize(256), v2.CenterCrop(224), v2.ToImage(), v2.ToPureTensor()]
    folder = partial(torchvision.datasets.ImageFolder, root, v2.Compose(steps))
    return {"Pillow": folder(), "torchvision": folder(loader=torchvision.io.decode_image)}


def normalized(pictures: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    mean, std = (torch.tensor(n, device=pictures.device)[:, None, None] for n in (MEAN, STD))
    return ((pictures / 255 - mean) / std).to(dtype, memory_format=torch.channels_last)


def random_resnet(pictures: torch.Tensor) -> torch.nn.Module:
    """Its norms are fitted to the pictures. Else it would give nearly the same logits for all."""
    torch.manual_seed(0)
    model = torchvision.models.resnet50()
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.data.fill_(0.1 if name.endswith("bn3") else 1)
    model(normalized(pictures, torch.float32))
    return model.eval()


def steady_rate(model: torch.nn.Module, batches, prepare, count: int) -> float:
    """After as many batches as the loader's workers can have made ahead."""
    warm = 2 * len(os.sched_getaffinity(0))
    for number, batch in enumerate(batches):
        if number == warm:
            torch.cuda.synchronize()
            started = time.perf_counter()
        if number == warm + count:
            break
        model(prepare(batch)).softmax(1).topk(5)
    torch.cuda.synchronize()
    return count * BATCH / (time.perf_counter() - started)


def measure_pytorch(scratch: Path) -> tuple[dict[str, float], float]:
    """Exports the model too. Returns the rates of each DataLoader, and of the network alone."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    data = datasets(scratch / "photos")
    model = random_resnet(torch.stack([data["Pillow"][number][0] for number in range(32)]))
    free = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(model, (torch.zeros(2, 3, 224, 224),), dynamic_shapes=free)
    torch.export.save(program, scratch / "resnet50.pt2")
    model = model.cuda().half().to(memory_format=torch.channels_last)
    fixed = normalized(torch.zeros(BATCH, 3, 224, 224, device="cuda"), torch.float16)
    alone = steady_rate(model, [fixed] * 1000, lambda batch: batch, 100)
    read_all(scratch / "photos")
    workers = max(len(os.sched_getaffinity(0)) - 1, 1)
    loader = partial(
        torch.utils.data.DataLoader, batch_size=BATCH, num_workers=workers, pin_memory=True
    )

    def sent(batch):
        return normalized(batch[0].cuda(non_blocking=True), torch.float16)

    return {n: steady_rate(model, loader(d), sent, 6 * workers) for n, d in data.items()}, alone


def run_skerry(scratch: Path, inputs, *options: str, logits=False, **job) -> sqlite3.Connection:
    """Runs the command on a state folder of its own, and opens its database."""
    image = skerry.Image("image")
    found = ops.infer("net", ops.resize(ops.center_crop(image, fraction=0.875), size=(224, 224)))
    scores, classes = ops.top_k(ops.softmax(found), k=5)
    outputs = {"logits": found} if logits else {"classes": classes, "scores": scores}
    skerry.Graph([image], outputs).save(scratch / "graph.json")
    network = {"model": "resnet50.pt2", "color": "rgb", "scale": 1 / 255, "mean": MEAN, "std": STD}
    network["precision"] = job.pop("precision")
    job |= {"graph": "graph.json", "inputs": list(map(str, inputs)), "networks": {"net": network}}
    (scratch / "job.json").write_text(json.dumps(job))
    home = tempfile.mkdtemp(dir=scratch)
    env = {name: value for name, value in os.environ.items() if not name.startswith("SKERRY_")}
    command = [sys.executable, "-m", "skerry", "run", scratch / "job.json", *options]
    done = subprocess.run(command, env=env | {"SKERRY_HOME": home}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"skerry run ended with {done.returncode}:\n{done.stderr[-3000:]}")
    return sqlite3.connect(Path(home, "skerry.db"))


def measure_skerry(scratch: Path, count: int, options: list[str]) -> float:
    """Prints the details, and returns the rate from the first committed row to the last."""
    read_all(scratch / "photos")
    started = time.perf_counter()
    job = {"device": "cuda", "precision": "f16", "decode": "fast"}
    with closing(run_skerry(scratch, [scratch / "photos"], *options, **job)) as database:
        whole = time.perf_counter() - started
        decoders = Counter(d for (d,) in database.execute("SELECT decoder FROM results"))
        first, processes = database.execute(
            "SELECT min(finished_at), count(DISTINCT worker) FROM chunks"
        ).fetchone()
        last, ok = database.execute("SELECT finished_at, ok FROM jobs").fetchone()
    if not ok == decoders.total() == count:
        sys.exit(f"only {ok} of {count} items succeeded")
    seconds = (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()
    print(
        f"skerry run: {processes} processes, {decoders['nvjpeg'] / count:.0%} decoded by nvJPEG, "
        f"{whole:.1f} s in all ({count / whole:,.0f} a second), of which {whole - seconds:.1f} s "
        "to start and stop"
    )
    return count / seconds


def check_logits(scratch: Path) -> bool:
    photos = sorted((scratch / "photos/0000").iterdir())[:CHECKED]

    def logits(**job: str) -> np.ndarray:
        few = ["--processes", "1"] if job["device"] == "cuda" else []
        with closing(run_skerry(scratch, photos, *few, logits=True, **job)) as made:
            rows = made.execute("SELECT outputs FROM results ORDER BY source")
            return np.array([json.loads(outputs)["logits"][0] for (outputs,) in rows])

    expected, within = logits(device="cpu", precision="f32"), []
    for (precision, decode), limit in TOLERANCES.items():
        got = logits(device="cuda", precision=precision, decode=decode)
        share = np.sqrt(np.square(got - expected).mean() / expected.var(0).mean())
        print(
            f"logits at {precision}, decode: {decode}, differ from the CPU's by {share:.2g} of "
            f"their spread (limit {limit}), and at most by {np.abs(got - expected).max():.2g}"
        )
        within.append(share <= limit)
    return all(within)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=150_000, help="at least 40,000")
    parser.add_argument("--processes", help="for skerry run, in place of its own choice")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with multiprocessing.Pool() as pool:
            pool.map(
                partial(write_part, scratch / "photos", options.images), range(0, DISTINCT, 100)
            )
        os.sync()  # Writing them out must not slow anyone's turn.
        loaders, alone = measure_pytorch(scratch)
        baseline = loaders["Pillow"]
        torch.cuda.empty_cache()
        cores = len(os.sched_getaffinity(0))
        print(f"{torch.cuda.get_device_name()}, {cores} cores, PyTorch {torch.__version__}")
        more = ["--processes", options.processes] if options.processes else []
        rate = measure_skerry(scratch, options.images, more)
        rates = {f"DataLoader, {name}": value for name, value in loaders.items()}
        for name, value in (rates | {"network alone": alone, "Skerry": rate}).items():
            print(f"{name:24} {value:8,.0f} images a second, {value / baseline:.2f}x")
        agrees = check_logits(scratch)
    if rate < TARGET_RATIO * baseline or not agrees:
        sys.exit(f"Missed: {TARGET_RATIO}x the usual DataLoader, with logits within their limits")


if __name__ == "__main__":
    main()
