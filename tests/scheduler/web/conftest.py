import os

import cv2
import numpy as np
import pytest
from onnx import helper
from playwright.sync_api import expect

import skerry
from skerry import ops
from skerry.schema.records import JobState
from skerry.storage import tokens
from skerry.storage.db.database import Database
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs
from tests.support import stored_jobs
from tests.support.browser import chromium, find_chromium
from tests.support.models import save_model
from tests.support.videos import write_video

PATIENCE_MS = 1000 * int(os.environ.get("SKERRY_TEST_PATIENCE", "90"))  # It ends a broken test.


# While Playwright runs, this thread counts as having an event loop, which would upset other tests.
@pytest.fixture(scope="package")
def browser():
    if find_chromium() is None:
        pytest.skip("Chromium is not on PATH; on Debian, `make test` installs it")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, service):
    """Whatever a test does, the page must ask no other host, and its scripts must not fail."""
    context = browser.new_context(viewport={"width": 1200, "height": 800}, base_url=service.url)
    context.set_default_timeout(PATIENCE_MS)
    opened = context.new_page()
    addresses, errors = [], []

    def note(message):
        # Chromium also logs each refused request, which some tests are about.
        refused = "Failed to load resource" in message.text and opened.expects_refusals
        if message.type == "error" and not refused:
            errors.append(message.text)

    opened.expects_refusals = False
    context.on("request", lambda request: addresses.append(request.url))
    opened.on("console", note)
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    context.close()
    own = (f"{service.url}/", f"blob:{service.url}/", "data:")
    assert [address for address in addresses if not address.startswith(own)] == []
    assert [address for address in addresses if service.token in address.partition("#")[0]] == []
    assert errors == []


@pytest.fixture(scope="session")
def client(_shared_service):
    return skerry.Client(_shared_service.url, _shared_service.token)


@pytest.fixture(scope="session")
def database(_shared_service):
    """The shared service's, to store rows that no real job need compute."""
    return Database(f"sqlite:///{_shared_service.home / 'skerry.db'}")


@pytest.fixture(scope="session")
def reader(database):
    """A read-only token."""
    return tokens.create(database, "page-reader", role="read")


@pytest.fixture
def visit(page, service):
    """Open an address, such as `job=ID&tab=graph`, as the owner or with another `token`."""
    return lambda address="", token=None: page.goto(f"/#token={token or service.token}&{address}")


@pytest.fixture
def stored(database, page):
    """Gives `stored_jobs.store`. Its jobs are deleted afterwards, as they have no real graph."""
    made = []

    def store(*arguments, **options):
        made.append(stored_jobs.store(database, *arguments, **options))
        return made[-1]

    yield store
    page.context.close()  # Or what it still asks for would be refused.
    for job in made:
        jobs.end(database, job, JobState.CANCELLED)
        deletion.delete_job(database, job)


@pytest.fixture(scope="session")
def job(client, colors):
    """The `colors` job, once it has ended: four pictures, a broken file and a skipped one."""
    return client.wait(client.submit({**colors, "name": "<b>colors</b>"}).id)


@pytest.fixture(scope="session")
def colors(tmp_path_factory):
    """A job that puts one box on each picture, labelled and scored by its strongest channel."""
    folder = tmp_path_factory.mktemp("colors")
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Reshape", ["means", "shape"], ["scores"]),
        helper.make_node("Identity", ["corners"], ["boxes"]),
    ]
    model = save_model(
        folder / "model.onnx",
        nodes,
        {"image": ("float32", (1, 3, 8, 8))},
        {"scores": ("float32", (1, 1, 3)), "boxes": ("float32", (1, 1, 4))},
        {"shape": [1, 1, 3], "corners": np.float32([[[0.25, 0.5, 0.75, 0.75]]])},
    )
    image = skerry.Image("image")
    small, placement = ops.stretch(image, size=(8, 8))
    found, corners = ops.infer("net", small, outputs=("scores", "boxes"))
    boxes, scores, classes = ops.decode_boxes(
        placement, corners, found, units="fraction", threshold=0.1
    )
    labels = ops.lookup(classes, labels=("blue", "<i>green</i>", "red"))
    mask = ops.threshold(ops.convert_color(image, to="gray"), 10)
    outputs = {"boxes": boxes, "scores": scores, "labels": labels, "mask": mask}
    skerry.Graph([image], outputs).save(folder / "graph.json")

    media = folder / "media"
    media.mkdir()
    pictures = {
        "<img src=x onerror=alert(1)>.png": (0, 204, 0),
        "blue.png": (204, 0, 0),
        "bright red.png": (0, 0, 230),
        "dark red.png": (0, 0, 102),
    }
    for name, color in pictures.items():
        cv2.imwrite(str(media / name), np.full((200, 120, 3), color, np.uint8))
    (media / "empty.jpg").touch()
    (media / "notes.txt").touch()
    write_video(folder / "clip.mp4", frames=20)
    return {
        "graph": str(folder / "graph.json"),
        "inputs": [str(media)],
        "networks": {
            "net": {"model": model, "backend": "onnxruntime", "color": "bgr", "scale": "1/255"}
        },
        "roles": {name: name for name in outputs},
    }
