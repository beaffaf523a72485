"""The devices that a graph can be compiled for."""

from typing import get_args

from skerry.errors import UsageError
from skerry.spec import Device
from skerry.validation import quote, suggest


def check_device(device: str) -> None:
    if device not in get_args(Device):
        raise UsageError(f"unknown device {quote(device)}{suggest(device, get_args(Device))}")
