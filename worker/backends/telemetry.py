"""Keeps the inference runtimes from phoning home."""

import os
import sys
from importlib import import_module
from typing import Any

_CONVERTER = "openvino.tools.ovc"


def import_silenced(runtime: str) -> Any:
    """Import a runtime with its telemetry off.

    Both runtimes report usage and write to the home folder by default. Only these variables stop
    that, and only if set before the import; DO_NOT_TRACK and `disable_telemetry_events` do not.
    """
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if runtime == "openvino" and runtime not in sys.modules:
        return _openvino_without_converter()
    return import_module(runtime)


def _openvino_without_converter() -> Any:
    """The converter brings the telemetry client, and is half of the import. It loads when used."""

    def on_demand(name: str) -> Any:
        if name not in ("convert_model", "tools"):
            raise AttributeError(f"module 'openvino' has no attribute {name!r}")
        converter = import_module(_CONVERTER)
        return sys.modules["openvino.tools"] if name == "tools" else converter.convert_model

    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        openvino = import_module("openvino")
    finally:
        sys.modules.pop(_CONVERTER, None)
    vars(openvino).setdefault("__getattr__", on_demand)
    return openvino
