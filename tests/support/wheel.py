"""Builds the wheel as a fresh clone would."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions

from tests.support.paths import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_checkout(to):
    """Without what git ignores: a stale egg-info would put files in that a clone's build lacks."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if os.path.lexists(ROOT / name):
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, to / name, follow_symlinks=False)


def build_wheel(tmp_path_factory):
    source, dist = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("dist")
    copy_checkout(source)
    # With a setuptools that pyproject.toml accepts at hand, the build needs no network.
    recent = any(
        int(found.version.split(".")[0]) >= 77 for found in distributions(name="setuptools")
    )
    options = ["--no-isolation"] if recent else []
    # By default, `build` makes the sdist first and the wheel from that.
    run(sys.executable, "-m", "build", *options, "--outdir", dist, source, cwd=dist)
    (built,) = dist.glob("*.whl")
    return built
