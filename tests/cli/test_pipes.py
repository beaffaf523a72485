"""Results on standard output, in a pipe or appended to a file."""

import os
import subprocess
import sys

import pytest

from tests.support.photos import mean_graph, means_of, write_images
from tests.support.processes import json_lines

SKERRY = [sys.executable, "-m", "skerry"]
RUN = [*SKERRY, "run", "mean.json", "photos", "--processes=1"]


@pytest.fixture
def means(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mean_graph().save("mean.json")
    return write_images(tmp_path / "photos", 2)


def test_rows_alone_are_appended_to_the_file_that_is_standard_output(means, tmp_path):
    (everything := tmp_path / "all.jsonl").write_text('{"earlier": true}\n')

    with everything.open("ab") as stdout:
        command = [*RUN, "--out=/dev/stdout", "--format=jsonl"]
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=True)

    earlier, *rows = json_lines(everything.read_text())
    assert (earlier, means_of(rows)) == ({"earlier": True}, means)
    assert "00001.png" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        [*RUN, "--out=/dev/stdout", "--format=csv"],
        RUN,
        [*SKERRY, "graph", "convert", "mean.json"],
        [*SKERRY, "--help"],
    ],
    ids=["export", "table", "graph", "help"],
)
def test_a_reader_that_has_left_does_not_fail_the_command(command, means):
    reader, writer = os.pipe()
    os.close(reader)

    done = subprocess.run(command, stdout=writer, stderr=writer, check=False)

    os.close(writer)
    assert done.returncode == 0
