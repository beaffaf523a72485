"""Keeps the inference runtimes from phoning home."""

import os
from importlib import import_module
from typing import Any


def import_silenced(runtime: str) -> Any:
    """Import a runtime with its telemetry off.

    Both runtimes report usage and write to the home folder by default. Only these variables stop
    that, and only if set before the import; DO_NOT_TRACK and `disable_telemetry_events` do not.
    """
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return import_module(runtime)
