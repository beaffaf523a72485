"""`text` with PP-OCR's real weights.

Where the hub does not serve them, SKERRY_TEST_OCR may name a folder that has the two ONNX files as
the `rapidocr` wheel does. They then stand in for the default repositories.
"""

import os
import textwrap
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import skerry
from skerry.errors import SkerryError
from skerry.worker.models.formats.headers import read_header
from tests.support.pages import publish_defaults
from tests.support.truth import truth

pytestmark = pytest.mark.big

PROSE = (
    "The harbour office opens at 7:30 on weekdays, and boats over 12 metres must report by radio "
    "before they pass the outer light. Fees are due within 14 days; a berth costs $38.50 a night, "
    "with water and power included. In winter, the north quay is closed (see notice 2041-B), "
    "because storms from the west throw gravel across it. Visitors may borrow a key to the showers "
    "from Mrs. Quigley, who also keeps the list of lost property. Dogs are welcome, but not in the "
    "fish market. Questions? Call 555-0196, or write to the clerk at 88 Juniper Street. "
)


@pytest.fixture
def read(request, monkeypatch):
    monkeypatch.delenv("SKERRY_MODEL_CACHE")
    if folder := os.environ.get("SKERRY_TEST_OCR"):
        monkeypatch.setenv("SKERRY_MODEL_CACHE", str(request.getfixturevalue("tmp_path") / "cache"))
        files = [Path(folder, f"PP-OCRv6_{kind}_small.onnx") for kind in ("det", "rec")]
        alphabet = read_header(files[1]).metadata["character"].split("\n")
        publish_defaults(request.getfixturevalue("hub"), *files, alphabet)
    image = skerry.Image("image")
    try:
        found = skerry.tasks.text(image)
    except SkerryError as error:
        if folder:
            raise
        pytest.skip(f"SKERRY_TEST_OCR names no folder of models, and {error}")
    return skerry.compile(skerry.Graph([image], dict(found)))


def test_at_least_11_of_the_21_legible_words_in_street_scenes_are_read(read):
    right, total = 0, 0
    for photo in truth("text").glob("*.jpg"):
        found = read(cv2.imread(str(photo)))
        for row in photo.with_name(f"gt_{photo.stem}.txt").read_text("utf-8-sig").splitlines():
            *corners, word = row.split(",", 8)
            centre = np.float32(corners).reshape(4, 2).mean(axis=0).tolist()
            total += word != "###"
            right += any(
                f" {word} " in f" {text} "
                and cv2.pointPolygonTest(np.float32(polygon), centre, measureDist=False) >= 0
                for text, polygon in zip(found["labels"], found["polygons"], strict=True)
            )

    print(f"{right} of {total} words")
    assert total == 21
    assert right >= 11


def scan(columns, degrees):
    """A4 at 200 dots an inch, blurred, noisy and compressed, with its lines in reading order."""
    page, font = Image.new("L", (1654, 2339), 245), ImageFont.load_default(30)
    lines = textwrap.wrap(PROSE * 5, 92 // columns - 2 * (columns > 1))
    each = -(-len(lines) // columns)
    for index, line in enumerate(lines):
        corner = 140 + 720 * (index // each), 200 + 44 * (index % each)
        ImageDraw.Draw(page).text(corner, line, fill=25, font=font)
    pixels = np.float32(page.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=245))
    pixels = cv2.GaussianBlur(pixels, (0, 0), 0.7) + np.random.default_rng(0).normal(
        0, 4, pixels.shape
    )
    return cv2.imdecode(cv2.imencode(".jpg", np.uint8(pixels.clip(0, 255)))[1], 1), "\n".join(lines)


def edits(a, b):
    """Levenshtein's distance."""
    others, row = np.array(list(b)), np.arange(len(b) + 1)
    steps = row.copy()
    for index, letter in enumerate(a, 1):
        row = np.append(index, np.minimum(row[1:] + 1, row[:-1] + (others != letter)))
        row = np.minimum.accumulate(row - steps) + steps
    return row[-1]


@pytest.mark.parametrize(("columns", "degrees"), [(1, 0), (2, 1.5), (2, 180), (1, 90)])
def test_a_scanned_page_has_under_one_percent_of_its_characters_wrong(read, columns, degrees):
    image, text = scan(columns, degrees)

    wrong = edits("\n".join(read(image)["labels"]), text)

    print(f"{wrong} of {len(text)} characters")
    assert wrong < len(text) / 100
