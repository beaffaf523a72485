"""Seeded media, made from the examples' photos on first use and kept."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.service import EXAMPLES

RATE = 25  # Frames a second.


@cache
def _photos() -> dict[str, np.ndarray]:
    return {path.stem: cv2.imread(str(path)) for path in sorted((EXAMPLES / "photos").iterdir())}


def _crop(number: int, size: tuple[int, int]) -> np.ndarray:
    random = np.random.default_rng([0, number])
    photo = list(_photos().values())[number % len(_photos())]
    top, left = (random.integers(side // 4) for side in photo.shape[:2])
    return cv2.resize(photo[top:, left:], size, interpolation=cv2.INTER_CUBIC)


def _save(path: Path, picture: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1])


def _grainy(number: int, size: tuple[int, int]) -> np.ndarray:
    """An enlarged photo is so smooth that it would decode much faster than a camera's."""
    picture = _crop(number, size)
    grain = np.random.default_rng([1, number]).integers(0, 12, picture.shape[:2], np.uint8)
    return cv2.add(picture, cv2.merge([grain] * 3))


def _small(path: Path, number: int) -> None:
    width, height = np.random.default_rng([2, number]).integers((470, 350), (531, 401)).tolist()
    _save(path, _crop(number, (width, height)))


def _clip(frames: int, path: Path, number: int) -> None:
    """720p H.264, in which two faces drift across a photo."""
    ground, face = _grainy(number * 5 + 2, (1280, 720)), _photos()["astronaut"][:300, 80:380]
    face = cv2.resize(face, (420, 420))
    with av.open(path, "w", format="mp4") as file:
        stream = file.add_stream("libx264", rate=RATE, options={"preset": "veryfast"})
        stream.width, stream.height = 1280, 720
        stream.codec_context.colorspace = 6  # BT.601. Readers guess differently if it is unsaid.
        for index in range(frames):
            picture, shift = ground.copy(), 3 * index + number % 50
            picture[60:480, 40 + shift : 460 + shift] = face
            picture[100 + shift : 520 + shift, 760:1180] = face[:, ::-1]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="bgr24")))
        file.mux(stream.encode())


# For each, its suffix, how many differ, and what makes one.
KINDS: dict[str, tuple[str, int, Callable[[Path, int], None]]] = {
    "small": ("jpg", 2000, _small),
    "12mp": ("jpg", 20, lambda path, number: _save(path, _grainy(number, (4000, 3000)))),
    "4k": ("jpg", 3, lambda path, number: _save(path, _grainy(number, (3840, 2160)))),
    "clips": ("mp4", 8, partial(_clip, RATE)),
    "short clips": ("mp4", 4, partial(_clip, 8)),
    "one frame": ("mp4", 4, partial(_clip, 1)),
}


def file(store: Path, kind: str, number: int) -> Path:
    suffix, distinct, make = KINDS[kind]
    number %= distinct
    path = store / kind / f"{number:06}.{suffix}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        make(draft, number)
        draft.replace(path)
    return path


def fill(folder: Path, store: Path, kind: str, count: int) -> Path:
    """Link the first files of a kind into the folder, and bring them into the page cache."""
    for number in range(count):
        path = file(store, kind, number)
        (folder / f"{number:06}{path.suffix}").hardlink_to(path)
        path.read_bytes()
    os.sync()  # Else new files would be written out during someone's turn.
    return folder
