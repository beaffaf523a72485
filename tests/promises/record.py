"""Records a release. Run it with the release's interpreter, from the root of this checkout:

    python -P tests/promises/record.py COMMIT

It does what a user does, on SQLite and on PostgreSQL, and keeps the files, the databases and the
release's answers. `{root}` stands for the folder in which that happened.
"""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
from numpy import float32
from onnx import helper

import skerry
from skerry import ops

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # `skerry` is already the release.

from tests.promises.stored import RELEASES, answers_of
from tests.promises.surface import surface
from tests.support.models import channel_means, save_model
from tests.support.paths import SAMPLES
from tests.support.postgres import Postgres, find_programs
from tests.support.processes import Service
from tests.support.processes import skerry as command

PHOTOS = ("plain.jpg", "plain.png", "orientation_6.jpg", "cut_short.jpg", "notes.txt")
JOB_FILES = {
    "classify.yaml": """\
graph: classify.json
inputs: [list.csv]
path-column: file
Priority: 3
networks:
  classifier: {model: means.onnx, color: rgb, scale: 1/255, precision: f32, backend: onnxruntime}
""",
    "detect.yaml": """\
graph: detect.json
inputs: [photos/, clip.mp4]
exclude: ["orientation*"]
video: {every: 10, end: "0:01"}
networks: {detector: {model: boxes.onnx, precision: f32}}
""",
    "filters.yaml": """\
graph: filters.json
inputs: ["photos/*.png"]
values: {gain: 0.5}
roles: {mask: mask}
""",
}


def write_graphs(folder):
    image = skerry.Image("image")
    scores, classes = ops.top_k(ops.softmax(ops.infer("classifier", image)), k=2)
    names = ops.lookup(classes, labels=["red", "green", "blue"])
    skerry.Graph([image], {"names": names, "scores": scores}).save(folder / "classify.json")

    fitted, placement = ops.stretch(image, size=(8, 8))
    found = ops.decode_boxes(placement, *ops.infer("detector", fitted, outputs=2), units="fraction")
    boxes, scores, classes = ops.nms(*found)
    outputs = {
        "boxes": boxes,
        "scores": scores,
        "names": ops.lookup(classes, labels=["ant", "bee"]),
    }
    skerry.Graph([image], outputs).save(folder / "detect.json")

    gain, gray = skerry.Scalar("gain"), ops.convert_color(image, to="gray")
    outputs = {
        "small": ops.resize(image, size=(12, 8)),
        "mask": ops.threshold(gray, 100, 255),
        "slope": ops.mean(ops.sobel(gray, dx=0, dy=1)),
        "dimmed": ops.mean(image * gain),
        "thirds": ops.mean(image / 3),
    }
    skerry.Graph([image, gain], outputs).save(folder / "filters.json")


def write_files(folder):
    for place in ("photos", "cams/2026-03-01"):
        (folder / place).mkdir(parents=True)
        for name in PHOTOS:
            shutil.copyfile(SAMPLES / "images" / name, folder / place / name)
    shutil.copyfile(SAMPLES / "videos" / "plain.mp4", folder / "clip.mp4")
    (folder / "list.csv").write_text(
        "file,camera\nphotos/plain.jpg,north\nphotos/plain.png,Süd\nphotos/cut_short.jpg,north\n"
    )
    channel_means(folder / "means.onnx")
    nodes = [
        helper.make_node("ReduceMin", ["image"], ["least"], keepdims=0),
        helper.make_node("Sub", ["least", "least"], ["zero"]),
        helper.make_node("Add", ["zero", "corners"], ["boxes"]),
        helper.make_node("Add", ["zero", "chances"], ["scores"]),
    ]
    save_model(
        folder / "boxes.onnx",
        nodes,
        {"image": ("float32", (1, 3, 8, 8))},
        {"boxes": ("float32", (1, 2, 4)), "scores": ("float32", (1, 2, 2))},
        {
            "corners": float32([[[0, 0, 0.5, 0.5], [0.5, 0.25, 1, 1]]]),
            "chances": float32([[[0.875, 0], [0, 0.625]]]),
        },
    )
    write_graphs(folder)
    for name, text in JOB_FILES.items():
        (folder / name).write_text(text)
    for path in folder.rglob("*"):
        os.utime(path, (1772323200, 1772323200))


def use(root, database_url):
    """Gives the token that was made, and the answers to it."""
    (root / "home").mkdir()
    os.chdir(root / "files")
    os.environ.update(
        SKERRY_HOME=str(root / "home"),
        SKERRY_DATABASE_URL=database_url,
        SKERRY_MEDIA_ROOTS=str(root / "files"),
    )
    command("run", "filters.yaml")
    command("run", "classify.yaml", status=3)
    token = command("token", "create", "ci").stdout.strip()
    with Service(root / "home", env={"SKERRY_MEDIA_ROOTS": str(root / "files")}) as service:
        command("submit", "detect.yaml", "--wait", "--key", "order-1", status=3)
        command("submit", "classify.yaml", "--wait", status=3)  # It reuses rows.
        command("submit", "detect.yaml", "photos/plain.jpg", "--wait", "--upload", "always")
        command("dataset", "add", "cams", "cams/{date}/", "--exclude", "cut*")
        nightly = ("--dataset", "cams", "--cron", "0 2 * * *", "--tz", "Europe/Berlin")
        command("schedule", "add", "nightly", "detect.yaml", *nightly)
        command("schedule", "pause", "nightly")
        command("schedule", "run-now", "nightly", "--day", "2026-03-01", "--wait")
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=service.url, headers=headers, trust_env=False) as http:
            found = {"token": token, "answers": answers_of(http, database_url)}, surface(http)
        service.process.terminate()
        service.process.wait()
    return found


def dump(database_url):
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
            return "\n".join(connection.iterdump())
    options = ["--inserts", "--no-owner", "--no-privileges"]
    text = subprocess.check_output([find_programs() / "pg_dump", *options, database_url], text=True)
    return re.sub(r"^(\\|--).*\n", "", text, flags=re.MULTILINE)


def record(packed, kind, database_url_in):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "root"
        shutil.copytree(packed / "files", root / "files")
        database_url = database_url_in(root)
        found, names = use(root, database_url)
        shutil.copytree(root / "home" / "artifacts", packed / kind / "artifacts")
        for name, text in {"dump.sql": dump(database_url), "found.json": json.dumps(found)}.items():
            text = text.replace(str(root), "{root}")
            text = re.sub(rf"\b{re.escape(socket.gethostname())}\b", "host", text)
            (packed / kind / name).write_text(text)
        os.chdir(packed)
    return names


def main(commit):
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        packed = Path(folder)
        write_files(packed / "files")
        record(packed, "sqlite", lambda root: f"sqlite:///{root}/home/skerry.db")
        names = record(packed, "postgresql", lambda _: postgres.new_database())
        (RELEASES / commit).mkdir(parents=True, exist_ok=True)
        (RELEASES / commit / "surface.txt").write_text("\n".join(sorted(names)) + "\n")
        with tarfile.open(RELEASES / commit / "stored.tar.xz", "w:xz") as archive:
            archive.add(packed, ".")


if __name__ == "__main__":
    main(sys.argv[1])
