"""What commands need of a terminal: writing to it, and hearing that they should stop."""

import json
import signal
from collections.abc import Callable
from typing import Any

from skerry.terminal import console as console
from skerry.terminal import plain as plain
from skerry.terminal import say as say


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2))


def on_stop_signals(handler: Callable[..., Any]) -> None:
    """Handle Ctrl-C, SIGTERM and a closing terminal alike, unless `nohup` said otherwise."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)
