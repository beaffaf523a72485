"""The tests' own machinery: forked commands, and the choice of fast tests."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import warm
from tests.support.photos import mean_graph, write_images
from tests.support.processes import SKERRY, alive, skerry, wait_until

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def run_with(tmp_path, monkeypatch):
    """The arguments of a job whose plugin runs the given code."""
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "photos", 1)
    mean_graph().save("mean.json")

    def arguments(code):
        Path("probe.py").write_text(f"import atexit, os, sys, time\n{code}")
        return ["run", "mean.json", "photos", "--plugin", "probe.py"]

    return arguments


@needs_fork
def test_a_forked_command_sees_and_ends_as_a_fresh_one(run_with):
    arguments = run_with(
        "import psutil\n"
        "print(os.getcwd(), sys.path[0], sys.argv[1:], os.environ['WORD'], input())\n"
        "print([c.cmdline() == psutil.Process().cmdline() for c in psutil.Process().children()])\n"
        "atexit.register(print, 'at exit', file=sys.stderr)\n"
        "raise ValueError('enough')"
    )
    options = {"env": os.environ | {"WORD": "é"}, "input": "typed", "text": True}

    forked, fresh = (
        subprocess.run([*program, *arguments, "--processes=1"], capture_output=True, **options)
        for program in (warm.command(), SKERRY)
    )

    assert "é typed\n[True]\n" in fresh.stdout  # Its worker was forked too.
    assert fresh.stderr.endswith("at exit\n")
    assert (forked.stdout, forked.stderr) == (fresh.stdout, fresh.stderr)
    assert forked.returncode == fresh.returncode != 0


def test_a_command_that_a_signal_ends_has_its_status(run_with):
    skerry(*run_with("os.abort()"), status=-signal.SIGABRT)


@needs_fork
def test_a_forked_command_ends_with_its_client(run_with):
    arguments = run_with("print(os.getpid(), flush=True); time.sleep(600)")

    with subprocess.Popen([*warm.command(), *arguments], stdout=subprocess.PIPE) as client:
        command = psutil.Process(int(client.stdout.readline()))
        client.kill()

    wait_until(lambda: not alive(command), "the command to end")


def test_a_variable_that_python_reads_at_its_start_takes_effect():
    done = skerry("--version", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})

    assert "import time:" in done.stderr


@pytest.fixture
def version():
    return lambda: skerry("--version")


def test_a_test_is_external_through_the_helpers_of_its_fixtures(version, request):
    assert request.node.get_closest_marker("external")


def test_a_test_is_external_on_postgresql_and_not_on_sqlite(database_url, request):
    is_external = request.node.get_closest_marker("external") is not None

    assert is_external == database_url.startswith("postgresql")
