"""An op through which a test decides how far each worker gets."""

import os
import sys
import time
from pathlib import Path

import skerry


@skerry.op("test.gate")
def gate(image: skerry.Image) -> skerry.Image:
    """Hold a picture until the length of the worker's file `gate` passes its first byte."""
    return image


@skerry.kernel(gate)
def _gate(image):
    home = Path(os.environ["SKERRY_HOME"])
    (home / "arrived").touch()
    time.sleep(0.1)  # Slow items make small chunks.
    while (home / "gate").stat().st_size <= image[0, 0, 0]:
        time.sleep(0.02)
    return image


def submit():
    """Queue a network behind the gate. The arguments are a database, a folder and a model."""
    from skerry.scheduler.jobs import submission
    from skerry.schema.job import JobSpec
    from skerry.storage.db.database import Database
    from skerry.worker.process.broker import queue_of

    url, photos, model = sys.argv[1:]
    image = skerry.Image("image")
    graph = Path(model).with_name("graph.json")
    skerry.Graph([image], {"means": skerry.ops.infer("net", gate(image))}).save(graph)
    networks = {"net": {"model": model, "backend": "onnxruntime"}}
    spec = JobSpec.parse({"graph": str(graph), "inputs": [photos], "networks": networks})
    submission.submit(Database(url), spec, queue=queue_of("cpu"))
