"""The labelled data that the checks on real models need."""

import os
from pathlib import Path

import pytest


def truth(name):
    if "SKERRY_TEST_TRUTH" not in os.environ:
        pytest.skip("SKERRY_TEST_TRUTH does not name the folder of labelled data")
    return Path(os.environ["SKERRY_TEST_TRUTH"], name)
