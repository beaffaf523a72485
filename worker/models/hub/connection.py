"""Requests to the hub, held to a job's access policy, and what their failures mean to a user.

The hub's own library names the endpoint and the token. It makes no request, as it neither resumes
a download after Ctrl-C nor shows every redirect to a policy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from skerry._internal.validation import quote
from skerry._internal.version import __version__
from skerry.access.policy import current_policy
from skerry.access.urls import redacted
from skerry.errors import ModelError, cause
from skerry.worker.models.hub.addresses import Address

if TYPE_CHECKING:
    import httpx

_DOWNLOAD_HOSTS = ("*.hf.co", "*.huggingface.co")  # Where the hub sends requests for large files.
_CONNECT_SECONDS = 10
_LEAST_READ_SECONDS = 30


class UnreachableError(ModelError):
    """The hub gave no answer about the model. It may give one later, or to another machine."""


@contextmanager
def connected(address: Address) -> Iterator["httpx.Client"]:
    import httpx
    from huggingface_hub import constants, get_token

    if constants.HF_HUB_OFFLINE:
        raise _unreachable(address, "HF_HUB_OFFLINE is set")
    policy = current_policy()
    hub = urlsplit(constants.ENDPOINT).netloc.rpartition("@")[2].lower()

    def check(request: httpx.Request) -> None:
        if policy:
            widened = policy.model_copy(update={"hosts": (*policy.hosts, hub, *_DOWNLOAD_HOSTS)})
            if reason := widened.refusal(str(request.url)):
                raise ModelError(f"the hub redirects out of reach: {reason}")

    headers = {"User-Agent": f"skerry/{__version__}", "Accept-Encoding": "identity"}
    if token := get_token():  # httpx leaves it out of a redirect to another host.
        headers["Authorization"] = f"Bearer {token}"
    patience = max(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LEAST_READ_SECONDS)
    try:
        with httpx.Client(
            base_url=constants.ENDPOINT,
            headers=headers,
            follow_redirects=True,
            timeout=httpx.Timeout(patience, connect=_CONNECT_SECONDS),
            event_hooks={"request": [check]},
        ) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = redacted(str(error)) and cause(Exception(redacted(str(error))))
        raise _unreachable(address, reason or type(error).__name__) from None


def require_success(response: "httpx.Response", address: Address) -> None:
    if response.is_success:
        return
    status, code = response.status_code, response.headers.get("X-Error-Code")
    if code == "GatedRepo":
        raise ModelError(
            f"{address.repo} is gated. Accept its terms at https://huggingface.co/{address.prefix}"
            f"{address.repo}, then run `hf auth login` or set HF_TOKEN"
        )
    if code == "RevisionNotFound":
        raise ModelError(
            f"{address.repo} has no revision {quote(address.revision)}. Name a branch, a tag or a "
            "commit after the @, or leave it out"
        )
    if status in (401, 404):  # The hub does not tell a private repository from none.
        what = f"file {address.file} in" if address.file else "model"
        raise ModelError(
            f"the hub has no {what} {address.repo}. Check the spelling. If it is private, run "
            "`hf auth login` or set HF_TOKEN. If it is on this machine, give its path"
        )
    if status == 403:
        raise ModelError(
            f"the hub, or a proxy before it, refuses {address.repo} (403). Check the spelling "
            "and that HF_TOKEN may read it, or download it elsewhere and give its folder with "
            "--model or --net"
        )
    raise _unreachable(address, f"it answers {status}")


def _unreachable(address: Address, reason: str) -> UnreachableError:
    what = f"{address.file} of {address.repo}" if address.file else address.repo
    return UnreachableError(
        f"{what} is not on this machine, and the hub cannot be reached: {reason}. Where it can, "
        f"run `skerry models fetch {address.of_file('')}`; or give a folder or a file"
    )
