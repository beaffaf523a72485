"""The reference says what the code does."""

import re

import pytest

import skerry
from docs.tools import generate, python_api
from docs.tools import ops as op_reference
from skerry import ops
from skerry.schema.settings import Settings
from skerry.storage.tables import Base
from tests.support.paths import ROOT


def text_of(name):
    return (ROOT / "docs/reference" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [page.name for page in generate.PAGES])
def test_the_generated_parts_of_a_page_are_up_to_date(name):
    fresh = text_of(name) == generate.regenerated(text_of(name))

    assert fresh, f"docs/reference/{name} is stale. Run `make docs`."


def test_every_generated_part_is_on_one_page():
    found = [part[2] for page in generate.PAGES for part in generate.PART.finditer(text_of(page))]

    assert sorted(found) == sorted(generate.PARTS)


def test_every_public_name_is_in_the_python_reference():
    shown = re.findall(r"^(?:### |\| `)(\w+)", text_of("python.md"), re.MULTILINE)

    assert set(skerry.__all__) - set(shown) <= {"ops", "tasks", "SkerryError"}


def test_the_settings_are_those_of_the_code():
    named = re.findall(r"`SKERRY_([A-Z_]+)`", text_of("jobs.md").partition("## Settings")[2])

    assert {name.lower() for name in named} == set(Settings.model_fields)


def test_every_table_is_described():
    tables = text_of("storage.md").partition("## Tables")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE))

    assert set(re.findall(r"`(\w+)`", first_cells)) == set(Base.metadata.tables)


def test_an_op_gives_the_signature_the_choices_and_the_result():
    entry = "\n".join(op_reference.section_of(ops.center_crop.op))
    resize = "\n".join(op_reference.section_of(ops.resize.op))

    assert "`center_crop(image, *, fraction=1.0)`" in entry
    assert "| `fraction` | parameter | number > 0 and ≤ 1 |" in entry
    assert "| result | image |" in entry
    assert '`"nearest"`, `"linear"`' in resize


def test_the_sections_of_a_docstring_become_lists_and_blocks():
    docstring = """Open a job.

    Args:
        job: Its id, or: enough
            of the start.

    Returns:
        The job.

    Example:
        >>> load("3f9a")
    """

    assert python_api.description(docstring).split("\n\n") == [
        "Open a job.",
        "- `job`: Its id, or: enough of the start.",
        "**Returns:** The job.",
        '```pycon\n>>> load("3f9a")\n```',
    ]
