"""How long an app waits for one photo: on an idle service, and beside a batch on every core.

Each request is `POST /v1/jobs?wait=` with a form, and a photo that the service has not seen. Its
computing is the row's own time for decoding and running. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import queue
import random
import sys
import tempfile
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import httpx
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import skerry
from benchmarks.service import service
from skerry.schema.settings import Settings

MOST_OVERHEAD_MS, MOST_BESIDE_MS = 60, 300


def write_model(path: Path) -> None:
    """A classifier of 11 MB with random weights, which takes one core some tens of milliseconds."""
    generator, widths = np.random.default_rng(0), (3, 64, 128, 256, 512, 256)
    nodes, weights = [], []
    for n, shape in enumerate(zip(widths[1:], widths, strict=False)):
        values = generator.normal(0, 0.03, (*shape, 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"w{n}"))
        nodes.append(
            helper.make_node(
                "Conv", [f"x{n}", f"w{n}"], [f"x{n + 1}"], strides=[2, 2], pads=[1] * 4
            )
        )
    nodes.append(helper.make_node("ReduceMean", ["x5"], ["scores"], axes=[2, 3], keepdims=0))
    image = helper.make_tensor_value_info("x0", TensorProto.FLOAT, (1, 3, 224, 224))
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, (1, 256))
    graph = helper.make_graph(nodes, "net", [image], [scores], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    names = {number: f"class {number}" for number in range(256)}
    helper.set_model_props(model, {"task": "classify", "imgsz": "[224, 224]", "names": str(names)})
    onnx.save(model, path)


def photo(number: int) -> bytes:
    coarse = np.random.default_rng(number).integers(0, 256, (60, 80, 3), np.uint8)
    return cv2.imencode(".jpg", cv2.resize(coarse, (1280, 960)))[1].tobytes()


class App:
    def __init__(self, keys: dict[str, str]) -> None:
        settings = Settings.load()
        headers = {"Authorization": f"Bearer {settings.token_file.read_text()}"}
        self.http = httpx.Client(
            base_url=settings.service_url(), headers=headers, timeout=120, trust_env=False
        )
        self.keys, self.sent = keys, 0

    def ask(self, **more: str) -> tuple[float, float]:
        """The milliseconds of the request, and of its computing."""
        self.sent += 1
        files = {"file": ("photo.jpg", photo(self.sent))}
        time.sleep(random.uniform(0.02, 0.1))  # So that requests meet every phase of the batch.
        started = time.perf_counter()
        answer = self.http.post("/v1/jobs?wait=60", data=self.keys | more, files=files)
        took = time.perf_counter() - started
        if (job := answer.json()).get("state") != "succeeded" or job["counts"]["reused"]:
            sys.exit(answer.text)
        timings = job["results"][0]["metadata"]
        return took * 1000, timings["decode_ms"] + timings["run_ms"]

    def measure(self, title: str, count: int, **more: str) -> tuple[float, float]:
        """Returns the median overhead, and the 95th percentile of the whole."""
        whole, computing = np.transpose([self.ask(**more) for _ in range(count)])
        overhead, slow = np.median(whole - computing), np.percentile(whole, 95)
        print(
            f"{title:28} median {np.median(whole):4.0f} ms, of which {np.median(computing):3.0f} "
            f"computing and {overhead:3.0f} more; 95th percentile {slow:4.0f} ms"
        )
        return overhead, slow

    def webhook_delay(self, count: int) -> float:
        """The median milliseconds from a job's end to its message."""
        delays: queue.SimpleQueue[float] = queue.SimpleQueue()

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                told = json.loads(self.rfile.read(int(self.headers["content-length"])))
                ended = datetime.fromisoformat(told["timestamp"])
                delays.put((time.time() - ended.timestamp()) * 1000)
                self.send_response_only(204)
                self.end_headers()

        with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            for _ in range(count):
                self.ask(webhook=f"http://127.0.0.1:{server.server_port}/")
            found = [delays.get(timeout=60) for _ in range(count)]
            server.shutdown()
        return float(np.median(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=60, help="For each of the three cases.")
    parser.add_argument("--task", help="A task with its default model, in place of the made one.")
    arguments = parser.parse_args()
    count = arguments.requests
    with tempfile.TemporaryDirectory() as scratch:
        media = Path(scratch, "media")
        (media / "batch").mkdir(parents=True)
        write_model(model := media / "net.onnx")
        for core in range(os.cpu_count()):
            (first := media / f"batch/{core}.jpg").write_bytes(photo(0))
            for number in range(1000 + 80 * count):
                os.link(first, media / f"batch/{core}-{number}.jpg")
        os.environ.update(
            SKERRY_HOME=f"{scratch}/home",
            SKERRY_MEDIA_ROOTS=str(media),
            SKERRY_ALLOWED_HOSTS="127.0.0.1",
        )
        keys = {"task": arguments.task or "classify"}
        keys |= {} if arguments.task else {"model": str(model)}
        with service(), skerry.Client() as client:
            app = App(keys)
            for _ in range(max(count // 6, 1)):  # Until each process has loaded the model.
                app.ask()
            overhead, _ = app.measure("idle", count)
            print(f"{'webhook':28} median {app.webhook_delay(max(count // 6, 1)):4.0f} ms later")
            batch = client.submit(keys, media / "batch")
            while client.job(batch).counts.ok < 2 * count:
                time.sleep(0.2)
            _, beside = app.measure("beside a batch", count)
            _, above = app.measure("the same, at priority 10", count, priority="10")
            if client.job(batch).state != "running":
                sys.exit("The batch ended too early.")
    if overhead > MOST_OVERHEAD_MS or max(beside, above) >= MOST_BESIDE_MS:
        sys.exit(
            f"Missed: {MOST_OVERHEAD_MS} ms more when idle, {MOST_BESIDE_MS} ms beside a batch."
        )


if __name__ == "__main__":
    main()
