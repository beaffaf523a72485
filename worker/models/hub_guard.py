"""Holds the Hugging Face library, which follows redirects by itself, to a job's access policy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from skerry.access.policy import current_policy
from skerry.errors import ModelError

_DOWNLOAD_HOSTS = ("*.hf.co", "*.huggingface.co")  # Where the hub sends requests for large files.


@contextmanager
def guarding_hub(model: str) -> Iterator[None]:
    from huggingface_hub import constants, get_session

    if (policy := current_policy()) is None:
        yield
        return
    if reason := policy.refusal(model):
        raise ModelError(reason)
    hub = urlsplit(constants.ENDPOINT).netloc.rpartition("@")[2].lower()
    widened = policy.model_copy(update={"hosts": (*policy.hosts, hub, *_DOWNLOAD_HOSTS)})

    def check(request: Any) -> None:
        if reason := widened.refusal(str(request.url)):
            raise ModelError(f"the hub redirects out of reach: {reason}")

    hooks = get_session().event_hooks["request"]
    hooks.append(check)
    # Xet's downloader makes requests of its own, which no hook sees.
    without_xet, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = without_xet
        hooks.remove(check)
