"""The gradient chain three ways, on pictures in memory, with one thread on one core."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.peers.contenders import turns

Chain = Callable[[np.ndarray], np.ndarray]


def skerry_chain(height: int, width: int) -> Chain:
    import skerry
    from benchmarks.peers import gradient

    run = skerry.compile(gradient.build(), threads=1)
    return lambda image: run(image)["gradient"]


def opencv_chain(height: int, width: int) -> Chain:
    gray, smooth, result = (np.empty((height, width), np.uint8) for _ in range(3))
    across, down = (np.empty((height, width), np.float32) for _ in range(2))

    def run(image: np.ndarray) -> np.ndarray:
        cv2.cvtColor(image, cv2.COLOR_BGR2GRAY, dst=gray)
        cv2.GaussianBlur(gray, (5, 5), 0, dst=smooth)
        cv2.Sobel(smooth, cv2.CV_32F, 1, 0, dst=across)
        cv2.Sobel(smooth, cv2.CV_32F, 0, 1, dst=down)
        cv2.multiply(across, across, dst=across)
        cv2.multiply(down, down, dst=down)
        cv2.add(across, down, dst=across)
        cv2.sqrt(across, dst=across)
        return cv2.convertScaleAbs(across, dst=result)

    return run


def gapi_chain(height: int, width: int) -> Chain:
    gapi, image = cv2.gapi, cv2.GMat()
    smooth = gapi.gaussianBlur(gapi.BGR2Gray(image), (5, 5), 0)
    across, down = gapi.Sobel(smooth, cv2.CV_32F, 1, 0), gapi.Sobel(smooth, cv2.CV_32F, 0, 1)
    length = gapi.sqrt(gapi.add(gapi.mul(across, across), gapi.mul(down, down)))
    graph = cv2.GComputation(cv2.GIn(image), cv2.GOut(gapi.convertTo(length, cv2.CV_8U)))
    return lambda image: graph.apply(cv2.gin(image))


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    options = turns.options()
    chains = {"skerry": skerry_chain, "opencv": opencv_chain, "gapi": gapi_chain}
    images = {str(path): cv2.imread(str(path)) for path in Path(options["pictures"]).iterdir()}
    run = chains[options["chain"]](*next(iter(images.values())).shape[:2])

    def row_of(path: str) -> str:
        digest = hashlib.sha256(run(images[path]).tobytes()).hexdigest()
        return json.dumps({"source": path, "frame": 0, "outputs": digest})

    for image in images.values():
        run(image)
    print("{}", flush=True)
    for line in sys.stdin:
        items, began = 0, time.time()
        while time.time() - began < options["seconds"]:
            for image in images.values():
                run(image)
            items += len(images)
        answer = {"asked": began, "began": began, "ended": time.time(), "items": items}
        Path(json.loads(line)["out"], "rows.jsonl").write_text("\n".join(map(row_of, images)))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
