"""The photos and videos. All are made from scikit-image's sample photos."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import skimage.data

DISTINCT, FOLDER_SIZE, PART = 4000, 1000, 100
RATE, GROUP = 30, 120  # Frames in a second, and from one keyframe to the next.


def write_photos(root: Path, count: int, first: int) -> None:
    """A hundred crops of about 500x375, each of its own size, and their copies."""
    cv2.setNumThreads(1)
    names = ("astronaut", "coffee", "chelsea", "rocket")
    photos = [getattr(skimage.data, name)()[..., ::-1] for name in names]
    random = np.random.default_rng(first)
    for number in range(first, min(first + PART, count)):
        photo = photos[number % len(photos)]
        top, left = (random.integers(side // 4) for side in photo.shape[:2])
        size = (int(random.integers(470, 531)), int(random.integers(350, 401)))
        image = cv2.resize(photo[top:, left:], size, interpolation=cv2.INTER_CUBIC)
        data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
        for copy in range(number, count, DISTINCT):
            folder = root / f"{copy // FOLDER_SIZE:04}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{copy:07}.jpg").write_bytes(data)


def read_folder(folder: Path) -> None:
    """A virtual machine may drop idle files from memory. Each contender should find them there."""
    for file in folder.iterdir():
        file.read_bytes()


def write_video(path: Path, size: tuple[int, int], frames: int) -> None:
    """A pan with a sensor's noise, in H.264 with B-frames: 8 Mbit/s at 1080p. One group repeats."""
    width, height = size
    scene = cv2.resize(skimage.data.coffee()[..., ::-1], (width + 2 * GROUP, height + GROUP))
    noise = np.random.default_rng(0).integers(0, 16, (height + 97, width, 3), np.uint8)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(
            "libx264", RATE, {"preset": "veryfast"}, width=width, height=height
        )
        stream.bit_rate, stream.gop_size = 8_000_000 * width * height // (1920 * 1080), GROUP
        stream.thread_type = "FRAME"
        packets = []
        for n in range(GROUP):
            view, top = scene[n : n + height, 2 * n : 2 * n + width], n * 37 % 97
            frame = av.VideoFrame.from_ndarray(cv2.add(view, noise[top : top + height]), "bgr24")
            frame.pts, frame.time_base = n, Fraction(1, RATE)
            packets += stream.encode(frame)
        packets += stream.encode()
        for start in range(0, frames, GROUP):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base = stream, Fraction(1, RATE)
                copy.pts, copy.dts, copy.duration = packet.pts + start, packet.dts + start, 1
                copy.is_keyframe = packet.is_keyframe
                file.mux(copy)
