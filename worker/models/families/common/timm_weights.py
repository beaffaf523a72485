"""Loads the weights of timm's networks, whether or not timm and torchvision are installed.

timm requires torchvision, whose builds each suit one build of PyTorch, so that installing it may
replace a CPU build with gigabytes of CUDA. Its plain ResNets are therefore loaded into
transformers' own, and for its other networks it is imported without torchvision.
"""

import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from skerry.errors import ModelError

_BASIC = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512]}
# timm's names for the networks that transformers' ResNetConfig describes with these settings.
RESNETS: dict[str, dict[str, Any]] = {
    "resnet18": {"depths": [2, 2, 2, 2], **_BASIC},
    "resnet34": {"depths": [3, 4, 6, 3], **_BASIC},
    "resnet50": {"depths": [3, 4, 6, 3]},
    "resnet101": {"depths": [3, 4, 23, 3]},
    "resnet152": {"depths": [3, 8, 36, 3]},
}
_LAYERS = {"conv": "convolution", "bn": "normalization"}
_RESNET_KEY = re.compile(r"(?:layer(\d)\.(\d+)\.)?(?:(conv|bn)(\d)|downsample\.(\d))(\.\w+)$")
_OF_TORCHVISION = ("", ".datasets", ".ops", ".ops.misc", ".transforms", ".transforms.functional")


def read_weights(folder: Path) -> dict[str, Any]:
    from safetensors.torch import load_file

    files = sorted(folder.glob("*.safetensors"))
    return {key: tensor for file in files for key, tensor in load_file(file).items()}


def resnet_key(key: str, prefix: str = "") -> str:
    """transformers' name for a weight of timm's ResNet, with `prefix` put before its own part."""

    def rename(match: re.Match[str]) -> str:
        stage, block, kind, number, shortcut, rest = match.groups()
        if stage is None:
            return f"{prefix}embedder.embedder.{_LAYERS[kind]}{rest}"
        place = "shortcut" if shortcut else f"layer.{int(number) - 1}"
        layer = _LAYERS[kind or ("conv", "bn")[int(shortcut)]]
        return f"{prefix}encoder.stages.{int(stage) - 1}.layers.{block}.{place}.{layer}{rest}"

    return _RESNET_KEY.sub(rename, key)


def require_timm(what: str) -> None:
    if importlib.util.find_spec("timm") is None:
        raise ModelError(f"converting {what} needs timm. Run: pip install --no-deps timm")


class _Absent(type):
    """A class of torchvision. timm names several on import, and its networks use none."""

    def __getattr__(cls, name: str) -> Any:
        return _absent(name)


def _absent(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Absent(name, (), {})


def import_timm(what: str) -> Any:
    require_timm(what)
    try:
        importlib.import_module("torchvision")
    except (ImportError, OSError, RuntimeError, AttributeError):  # Absent, or for another PyTorch.
        importlib.import_module("torch._dynamo")  # It must not take the stand-ins for real.
        stand_ins = {f"torchvision{name}": ModuleType(name) for name in _OF_TORCHVISION}
        for name, module in stand_ins.items():
            vars(module)["__getattr__"] = _absent
            sys.modules[name] = module
        try:
            return importlib.import_module("timm")
        finally:
            for name in stand_ins:
                del sys.modules[name]
    return importlib.import_module("timm")
