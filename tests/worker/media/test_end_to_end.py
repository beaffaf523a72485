"""Every sample, through `skerry.read_media` and through a job."""

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops
from tests.support.processes import json_lines
from tests.support.processes import skerry as command
from tests.support.samples import EXPECTED, SAMPLES, quadrants
from tests.support.videos import number_in


def check(entry, items):
    """`items` are (index, time, image)."""
    indices, times, images = zip(*items, strict=True)
    colors = entry.get("pages_bgr") or [entry["quadrants_bgr"]] * entry.get("frame_count", 1)
    assert list(indices) == list(range(len(colors)))
    sizes = entry.get("sizes") or [[entry["width"], entry["height"]]] * len(images)
    assert [[image.shape[1], image.shape[0]] for image in images] == sizes
    for image, expected in zip(images, colors, strict=True):
        np.testing.assert_allclose(quadrants(image), expected, atol=entry["tolerance"])
    if entry["expect"] == "video":
        assert list(map(number_in, images)) == entry["values"]
        np.testing.assert_allclose(times, entry["timestamps"], atol=entry["timestamp_tolerance"])


def named(*expectations):
    return [name for name, entry in EXPECTED.items() if entry["expect"] in expectations]


@pytest.mark.parametrize("name", named("image", "video"))
def test_read_media_reads(name):
    items = skerry.read_media(SAMPLES / name)

    check(EXPECTED[name], [(item.index, item.time, item.image) for item in items])


@pytest.mark.parametrize("name", named("fail"))
def test_read_media_names_the_file_that_it_cannot_read(name):
    with pytest.raises(skerry.MediaError, match=name):
        list(skerry.read_media(SAMPLES / name))


def test_a_job_gives_every_sample_its_rows(tmp_path):
    image = skerry.Image("image")
    skerry.Graph([image], {"picture": ops.copy(image)}).save(tmp_path / "graph.json")
    folders = (SAMPLES / "images", SAMPLES / "videos")

    command("run", tmp_path / "graph.json", *folders, "--out", tmp_path / "out.jsonl", status=3)

    rows = defaultdict(list)
    for row in json_lines((tmp_path / "out.jsonl").read_text(encoding="utf-8")):
        rows[str(Path(row["source"]).relative_to(SAMPLES))].append(row)
    assert sorted(rows) == sorted(named("image", "video", "fail"))
    for name in named("image", "video"):
        pictures = [cv2.imread(row["outputs"]["picture"]["artifact"]) for row in rows[name]]
        stamps = [(row["frame"], row["time"]) for row in rows[name]]
        check(EXPECTED[name], [(*s, picture) for s, picture in zip(stamps, pictures, strict=True)])
    for name in named("fail"):
        failure, *kept = rows[name]
        assert (failure["frame"], failure["status"]) == (-1, "failed")
        assert name in failure["error"]
        assert [row["frame"] for row in kept] == list(range(len(kept)))
    assert len(rows["videos/cut_short.mp4"]) > 1
    (job,) = json.loads(command("jobs", "--json").stdout)
    skipped = json_lines(command("results", job["id"], "--skipped", "--json").stdout)
    assert sorted(row["source"] for row in skipped) == sorted(
        str(SAMPLES / n) for n in named("skip")
    )
    assert job["counts"]["skipped"] == len(skipped)
