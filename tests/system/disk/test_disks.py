"""Runs `cases.py` in a mount namespace of its own, where it can have small file systems."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

_UNSHARED = ["unshare", "--map-root-user", "--mount"]


def test_full_and_read_only_disks(tmp_path):
    trial = [*_UNSHARED, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    cases = [Path(__file__).with_name("cases.py"), f"--basetemp={tmp_path / 'cases'}"]

    done = subprocess.run(
        [*_UNSHARED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *cases],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )

    assert done.returncode == 0, done.stdout + done.stderr
