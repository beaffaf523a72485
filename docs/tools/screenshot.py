"""Make docs/page.webp: draw some images, find the shapes in them, and photograph the web page.

Run it as `python -m docs.tools.screenshot`, with Chromium on PATH. The service that it starts loads
this same file as a plugin, for the op that finds the shapes.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np

import skerry
from skerry import ops

WIDTH, HEIGHT = 640, 480
CORNERS = {"triangle": 3, "square": 4, "hexagon": 6, "star": 10, "disc": 60}
GROUNDS = [(196, 208, 216), (92, 84, 76), (176, 184, 170), (214, 208, 200), (70, 76, 86)]  # BGR
PAINTS = [(70, 92, 214), (60, 170, 226), (168, 132, 44), (96, 158, 74), (176, 92, 124)]


def outline(kind: str, center, radius: float, turn: float) -> np.ndarray:
    angles = turn + np.linspace(0, 2 * np.pi, CORNERS[kind], endpoint=False)
    radii = radius * np.resize([1, 0.5] if kind == "star" else [1], len(angles))
    return np.array(center) + np.stack([np.cos(angles), np.sin(angles)], 1) * radii[:, None]


def draw(random: np.random.Generator) -> np.ndarray:
    """A few painted tiles, with shadows, on a mottled ground."""
    grain = sum(
        cv2.resize(random.normal(0, depth, cells), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
        for cells, depth in [((3, 4), 7), ((random.choice([8, 60]), 14), 4), ((240, 320), 4)]
    )[..., None]
    canvas = np.full((HEIGHT, WIDTH, 3), random.choice(GROUNDS), np.float64)
    places = [(130, 160), (335, 140), (520, 190), (200, 360), (430, 365)]
    for place in random.permutation(places)[: random.integers(2, 5)]:
        kind = random.choice(list(CORNERS), p=[0.22, 0.16, 0.1, 0.2, 0.32])
        center, radius = place + random.uniform(-16, 16, 2), random.uniform(52, 86)
        points = outline(kind, center, radius, random.uniform(0, 7))
        points += random.normal(0, random.uniform(0, 0.6 if kind == "disc" else 6), points.shape)
        cover = np.zeros((HEIGHT, WIDTH), np.uint8)
        cv2.fillPoly(cover, [points.astype(np.int32)], 255, cv2.LINE_AA)
        alpha = cover[..., None] / 255
        canvas *= 1 - 0.35 * cv2.GaussianBlur(np.roll(alpha, (9, 6), (0, 1)), (0, 0), 7)[..., None]
        canvas += alpha * (random.choice(PAINTS) - canvas)
    return (canvas + grain).clip(0, 255).astype(np.uint8)


@skerry.op("screenshot.find_shapes")
def find_shapes(
    image: skerry.Image,
) -> tuple[
    Annotated[skerry.Array, "rect"],
    Annotated[skerry.Array, "float"],
    Annotated[skerry.Array, "string"],
]:
    """The box of each colourful patch, its overlap with the likeliest shape, and that shape."""
    return skerry.Array(of="rect"), skerry.Array(of="float"), skerry.Array(of="string")


@skerry.kernel(find_shapes)
def _find_shapes(image):
    colourful = (np.ptp(image, axis=2) > 55).astype(np.uint8)
    boxes, scores, labels = [], [], []
    for contour in cv2.findContours(colourful, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = box = cv2.boundingRect(contour)
        patch = colourful[y : y + height, x : x + width]
        center, radius = cv2.minEnclosingCircle(contour - (x, y))
        fits = []
        for kind in CORNERS:
            for turn in np.linspace(0, 2.1, 24):
                points = outline(kind, center, radius, turn).astype(np.int32)
                ideal = cv2.fillPoly(np.zeros_like(patch), [points], 1)
                fits.append((float((ideal & patch).sum() / (ideal | patch).sum()), kind))
        score, label = max(fits)
        boxes.append(box)
        scores.append(score)
        labels.append(label)
    return boxes, scores, labels


def submit(client: skerry.Client, folder: Path):
    random = np.random.default_rng(4)
    folder.mkdir()
    for number in range(120):
        cv2.imwrite(str(folder / f"tray-{number + 1:03}.jpg"), draw(random))
    (folder / "tray-121.jpg").touch()
    image = skerry.Image("image")
    roles = {name: name for name in ("boxes", "scores", "labels")}
    outputs = dict(zip(roles, find_shapes(ops.median_blur(image, size=3)), strict=True))
    graph = folder.with_suffix(".json")
    skerry.Graph([image], outputs).save(graph)
    return client.submit({"graph": str(graph), "name": "shapes", "roles": roles}, folder)


def main() -> None:
    from tests.support.browser import chromium
    from tests.support.processes import Service

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "work")
        folder.mkdir()
        with Service(folder / "home", "--plugin", __file__) as service, chromium() as browser:
            client = skerry.Client(service.url, service.token)
            job = client.wait(submit(client, folder / "trays").id)
            size = {"width": 1280, "height": 800}
            page = browser.new_page(viewport=size, device_scale_factor=1.5)
            page.goto(f"{service.url}/#token={service.token}&job={job.id}&min_score=0.75")
            page.locator(".histogram .kept").first.wait_for()
            for number in range(12):
                page.locator(".tile").nth(number).locator(".ready").wait_for()
            shot = cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR)
    cv2.imwrite(str(Path(__file__).parents[1] / "page.webp"), shot, [cv2.IMWRITE_WEBP_QUALITY, 82])


if __name__ == "__main__":
    main()
