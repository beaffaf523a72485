"""The program of a decoding process: it answers requests until its parent ends."""

import json
import math
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageOps

from skerry.errors import SkerryError, cause, full_disk
from skerry.scheduler.render import drawing
from skerry.scheduler.render.requests import (
    Annotated,
    Mask,
    OutputImage,
    PixelAspect,
    Request,
    WithSound,
)
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.worker.interface.items import NewVersion, UnshowableError, with_square_pixels
from skerry.worker.interface.originals import Originals, fitted, resized, visible
from skerry.worker.interface.pictures import Pictures, add_sound

IDLE_SECONDS = 60  # Then the open files are let go, with their memory.
_LONGEST_JPEG = 65500


class Renderer:
    def __init__(self, store: ArtifactStore) -> None:
        self._store = store
        self.originals = Originals()
        self._pictures = Pictures(store)

    def render(self, request: Request) -> bytes:
        if isinstance(request, Mask):
            array = drawing.load_mask(request, self._store)
            size = fitted(array.shape[::-1], request.side)
            image = drawing.colored_mask(array, request.name, size)
            return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGBA2BGRA))[1].tobytes()
        if isinstance(request, PixelAspect):
            return str(self.originals.pixel_aspect(request.source)).encode()
        if isinstance(request, NewVersion):
            return json.dumps(self._pictures.write(request)).encode()
        if isinstance(request, WithSound):
            add_sound(request.source, request.silent, request.out, request.start)
            return b""
        if isinstance(request, Annotated):
            return self._annotated(request)
        return _jpeg(self.originals.read(request), 85)

    def _output_image(self, output: OutputImage, side: int | None) -> Any:
        """In 8-bit RGB, as `Originals.read` gives a source."""
        stored = output.value.get("planes", [output.value])
        image, *chroma = map(self._stored, stored)
        if chroma:
            image = cv2.cvtColorTwoPlane(image, chroma[0], cv2.COLOR_YUV2BGR_NV12)
        elif image.ndim == 3 and image.shape[2] > 4:  # Planar.
            image = np.ascontiguousarray(np.moveaxis(image, 0, 2))
        size = with_square_pixels(image.shape[1::-1], output.pixel_aspect)
        return resized(visible(image, stretch=False), fitted(size, side))

    def _stored(self, value: dict[str, Any]) -> Any:
        if "index" in value:
            return self._pictures.frame(value)
        return drawing.stored_array(value, self._store)

    def _annotated(self, request: Annotated) -> bytes:
        if request.output is None:
            image = Image.fromarray(self.originals.read(request.source))
        else:
            image = Image.fromarray(self._output_image(request.output, request.source.side))
        canvas = request.canvas
        # A frame of an odd size gets a line of padding, and stays sharp.
        if canvas and not all(0 <= c - s <= 1 for c, s in zip(canvas, image.size, strict=True)):
            scale = min(canvas[0] / image.width, canvas[1] / image.height)
            image = image.resize(
                (round(image.width * scale) or 1, round(image.height * scale) or 1)
            )
        overlays = (
            drawing.colored_mask(drawing.load_mask(mask, self._store), mask.name, image.size)
            for mask in request.masks
        )
        drawing.annotate(image, request.detections, overlays, request.source.size, request.scene)
        if canvas is None:
            return _jpeg(np.asarray(image), 92)
        left, top = (canvas[0] - image.width) // 2, (canvas[1] - image.height) // 2
        border = left, top, canvas[0] - image.width - left, canvas[1] - image.height - top
        return ImageOps.expand(image, border).tobytes()


def _jpeg(image: Any, quality: int) -> bytes:
    image = np.ascontiguousarray(resized(image, fitted(image.shape[1::-1], _LONGEST_JPEG)))
    return bytes(simplejpeg.encode_jpeg(image, quality, "RGB", "444"))


def serve(line: Connection, seconds: float) -> None:
    renderer = Renderer(ArtifactStore(os.environ["SKERRY_ARTIFACTS"]))
    line.send(None)
    while True:
        if not line.poll(IDLE_SECONDS):
            renderer.originals.close()
        request = line.recv()
        # The parent keeps the time. Should it die, this ends even a decoder that holds the GIL.
        signal.alarm(math.ceil(seconds) + 5)
        answer: bytes | SkerryError
        try:
            answer = renderer.render(request)
        except SkerryError as error:
            answer = error
        except Exception as error:  # OpenCV, Pillow and NumPy each have their own.
            answer = full_disk(error) or UnshowableError(f"cannot draw the image: {cause(error)}")
        signal.alarm(0)
        line.send(answer)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cv2.setNumThreads(1)
    try:
        serve(Connection(int(sys.argv[1])), float(sys.argv[2]))
    except (EOFError, ConnectionError):
        os._exit(0)


if __name__ == "__main__":
    main()
