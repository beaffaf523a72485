"""The README and every page under docs/: their examples run, and their links lead somewhere.

A page's blocks run in order, in one process, in a folder that has `photos/`, `model.onnx` and the
G-API blob `classify.bin`:

    ```python           must not raise
    ```sql              must return rows, from the database that earlier blocks filled
    ```sh test          must exit with 0
    ```yaml file=NAME   is saved under that name, whatever its language

A page whose examples use `Client(`, `skerry submit` or a schedule gets a service. If they use
`curl` too, its address and token are in SKERRY_URL and SKERRY_TOKEN.
"""

import os
import re
import subprocess
import sys
import sysconfig

import cv2
import numpy as np
import pytest

from tests.support import gapi
from tests.support.models import channel_means
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# The examples get a process of their own, since one that declares an op changes the registry.
PRELUDE = """
import os, pathlib, sqlite3, subprocess
names = {"__name__": "example"}
def query(sql):
    return sqlite3.connect(os.environ["SKERRY_HOME"] + "/skerry.db").execute(sql).fetchall()
"""


def name_of(page):
    return str(page.relative_to(ROOT))


def steps_of(page):
    """A statement for each block that runs."""
    text, steps = page.read_text(), []
    for block in BLOCK.finditer(text):
        info, code = block[1].split(), block[2]
        if info == ["python"]:
            padded = "\n" * text.count("\n", 0, block.start(2)) + code  # For true line numbers.
            steps.append(f"exec(compile({padded!r}, {str(page)!r}, 'exec'), names)")
        elif info == ["sql"]:
            steps.append(f"assert query({code!r}), 'no rows from ' + {code!r}")
        elif info == ["sh", "test"]:
            steps.append(f"subprocess.run(['sh', '-ec', {code!r}], check=True)")
        elif info and info[-1].startswith("file="):
            steps.append(f"pathlib.Path({info[-1].removeprefix('file=')!r}).write_text({code!r})")
    return steps


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def links_of(page):
    links = re.findall(r"\]\(([^)\s]+)\)", prose_of(page))
    return [link for link in links if not re.match(r"[a-z]+:", link)]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "reader"
    (folder / "photos").mkdir(parents=True)
    colors = {"red.jpg": (0, 0, 255), "green.jpg": (0, 255, 0), "blue.png": (255, 0, 0)}
    for name, color in colors.items():
        cv2.imwrite(str(folder / "photos" / name), np.full((48, 64, 3), color, np.uint8))
    channel_means(folder / "model.onnx")
    (folder / "classify.bin").write_bytes(gapi.cases()["infer_mean_scale"].blob)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page)], ids=name_of)
def test_the_examples_of_a_page_run(page, folder, request):
    script = "\n".join([PRELUDE, *steps_of(page)])
    policy = {}
    if "Client(" in script or re.search("skerry (submit|schedule)", script):
        service = request.getfixturevalue("service")
        if "curl " in script:
            policy = {"SKERRY_URL": service.url, "SKERRY_TOKEN": service.token, "no_proxy": "*"}
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": path, **policy},
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if links_of(page)], ids=name_of)
def test_the_relative_links_of_a_page_resolve(page):
    broken = []
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        has_headings = anchor and target.suffix == ".md"
        if not target.exists() or (has_headings and anchor not in anchors_of(target)):
            broken.append(link)

    assert broken == []


@pytest.mark.parametrize("start", [ROOT / "README.md", ROOT / "docs/index.md"], ids=name_of)
def test_a_table_of_contents_leads_to_every_page(start):
    linked = {(start.parent / link.partition("#")[0]).resolve() for link in links_of(start)}

    assert {page.resolve() for page in PAGES[1:] if page != start} <= linked
