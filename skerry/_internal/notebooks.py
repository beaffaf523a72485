"""Showing HTML in Jupyter and its like, where this process is their kernel."""

import sys
from typing import Any


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def display(html: str) -> Any:
    """Returns a handle for `update`."""
    return sys.modules["IPython"].display.display({"text/html": html}, raw=True, display_id=True)


def update(handle: Any, html: str) -> None:
    handle.update({"text/html": html}, raw=True)
