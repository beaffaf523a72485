"""How a device is named: a kind, and perhaps which one of that kind, as in `opencl:1`."""

import re
from typing import NamedTuple

from skerry._internal.validation import quote, suggest
from skerry.errors import UsageError

KINDS = ("cpu", "opencl", "cuda", "intel-gpu", "npu")
_WHICH_GPU = "; say cuda for NVIDIA's, intel-gpu for Intel's, or opencl for image ops on any"


class Device(NamedTuple):
    kind: str
    number: int = 0

    def __str__(self) -> str:
        return self.kind if self.kind in ("cpu", "npu") else f"{self.kind}:{self.number}"


def parse_device(text: str) -> Device:
    kind, colon, number = str(text).strip().lower().partition(":")
    if kind not in KINDS:
        hint = _WHICH_GPU if kind == "gpu" else suggest(kind, KINDS)  # The nearest would be npu.
        raise UsageError(f"unknown device {quote(text)}{hint}")
    if colon and (kind in ("cpu", "npu") or not re.fullmatch("[0-9]{1,3}", number)):
        forms = "cpu, opencl:N, cuda:N, intel-gpu:N or npu"
        raise UsageError(f"a device is {forms}, got {quote(text)}")
    return Device(kind, int(number or 0))
