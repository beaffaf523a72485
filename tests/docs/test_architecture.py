"""What the manual says of the source is so: its folders, files, passes and leases."""

import re
from collections import defaultdict

import pytest

from tests.docs.test_examples import BLOCK, PAGES, ROOT, name_of, prose_of

PAGE = ROOT / "docs/explanation/architecture.md"
PACKAGES = ["skerry", "scheduler", "worker", "storage"]
PATH = re.compile(rf"`((?:{'|'.join(PACKAGES)}|tests|deploy|docs|benchmarks)/[\w./-]*)`")


def drawn_folders():
    """The folders in each box of the drawing. A box inside another is a folder of that one."""
    (drawing,) = [code for info, code in BLOCK.findall(PAGE.read_text()) if info == "text"]
    inside, boxes = defaultdict(set), [ROOT]
    for line in drawing.splitlines():
        names = re.findall(r"(\w+)/", line)
        inside[boxes[-1]].update(names)
        if "┌" in line:
            boxes.append(boxes[-1] / names[0])
        elif "└" in line:
            boxes.pop()
    return inside


def folders_in(folder):
    """Git may leave a removed folder behind, with nothing but `__pycache__` in it."""
    real = [path for path in folder.iterdir() if path.is_dir() and not path.is_symlink()]
    return {path.name for path in real if any(path.glob("*.py")) or any(path.glob("*.js"))}


def rows_under(heading):
    section = prose_of(PAGE).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")]
    return [[re.findall(r"`([^`]+)`", cell) for cell in row] for row in rows]


def test_the_drawing_shows_exactly_the_folders_of_the_source():
    drawn = drawn_folders()

    assert drawn.pop(ROOT) == set(PACKAGES)
    assert drawn == {box: folders_in(box) for box in drawn}


def test_the_passes_are_listed_in_the_order_in_which_they_run():
    source = (ROOT / "worker/graph/compiler.py").read_text()
    tuples = source[source.index("PREPARE:") : source.index("def run_passes")]

    listed = [name for row in rows_under("From graph to executable") for name in row[0]]

    assert listed == re.findall(r"^    (?:lambda .*?: )?(\w+)", tuples, re.MULTILINE)


def test_each_step_of_a_lease_is_called_from_where_the_page_says():
    leases = (ROOT / "storage/queue/leases.py").read_text()
    calls = [(by[0], path) for _, by, paths, _ in rows_under("Leases") for path in paths]

    assert calls
    for function, path in calls:
        assert f"def {function}(" in leases
        assert re.search(rf"\b{function}\(", (ROOT / path).read_text()), (function, path)


@pytest.mark.parametrize("page", [p for p in PAGES if PATH.search(prose_of(p))], ids=name_of)
def test_the_source_paths_that_a_page_names_exist(page):
    assert [path for path in PATH.findall(prose_of(page)) if not (ROOT / path).exists()] == []
