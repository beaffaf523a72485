"""Sends the messages that tell of jobs' ends, signed as Standard Webhooks lays down."""

import base64
import hmac
import logging
import secrets
import ssl
import threading
import time
from functools import cached_property

import httpx

from skerry.access.policy import AccessPolicy
from skerry.access.projects import DEFAULT
from skerry.access.url_secrets import has_stand_in
from skerry.access.urls import fault
from skerry.errors import PolicyError, UnavailableError, UsageError
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.jobs import deliveries
from skerry.storage.jobs.deliveries import Attempt

log = logging.getLogger(__name__)

AT_ONCE = 8  # So that one slow receiver does not hold up the others.
TIMEOUT_SECONDS = 10
REDIRECTS = 3
_ENCODED = "whsec_"


class Sender:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database, self._key = database, _signing_key(settings)
        self._sending: list[threading.Thread] = []
        logging.getLogger("httpx").setLevel(logging.WARNING)  # Below that, it logs each URL.

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Reading the certificates takes longer than sending a message."""
        return httpx.create_ssl_context()

    def send_due(self) -> None:
        """Start sending what is due, and return at once."""
        self._sending = [thread for thread in self._sending if thread.is_alive()]
        while len(self._sending) < AT_ONCE and (attempt := deliveries.claim(self._database)):
            self._sending.append(threading.Thread(target=self.send, args=[attempt], daemon=True))
            self._sending[-1].start()

    def send(self, attempt: Attempt) -> None:
        error, final = None, False
        try:
            status = self._post(attempt)
            if not httpx.codes.is_success(status):
                error, final = f"the receiver answered {status}", status == httpx.codes.GONE
        except PolicyError as refusal:
            error, final = str(refusal), True
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as problem:
            error = f"cannot reach the receiver: {fault(problem)}"
        if error:  # Never with the URL, whose path is often the secret.
            log.warning("the webhook failed: %s", error, extra={"job": attempt.job_id})
        try:
            deliveries.settle(self._database, attempt, error, final=final)
        except UnavailableError as problem:
            log.warning("the webhook will be sent again: %s", problem)

    def _post(self, attempt: Attempt) -> int:
        if has_stand_in(attempt.url):
            raise PolicyError("the webhook's URL is kept only for a while after the job's end")
        policy = None if attempt.policy is None else AccessPolicy.model_validate(attempt.policy)
        stamp, body = str(int(time.time())), attempt.body.encode()
        key = _key_of(attempt.project, self._key)
        signature = hmac.digest(key, f"{attempt.id}.{stamp}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": attempt.id,
            "webhook-timestamp": stamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        with httpx.Client(timeout=TIMEOUT_SECONDS, verify=self._tls) as client:
            request = client.build_request("POST", attempt.url, content=body, headers=headers)
            for _ in range(REDIRECTS + 1):
                if policy and (refusal := policy.refusal(str(request.url))):
                    raise PolicyError(f"cannot call {request.url.host}: {refusal}")
                response = client.send(request, stream=True)
                response.close()  # Unread, since it could be of any size.
                # The other redirects would turn the POST into a GET, and lose the message.
                if response.status_code not in (307, 308) or response.next_request is None:
                    break
                request = response.next_request
        return response.status_code


def secret_of(settings: Settings, project: str) -> str:
    """What a project's receivers verify its messages with."""
    return _encoded(_key_of(project, _signing_key(settings)))


def _key_of(project: str, service_key: bytes) -> bytes:
    """Whoever can verify a message can also sign one, so no two projects share a key."""
    if project == DEFAULT:
        return service_key
    # A signed message starts with its id, so no signature is ever a project's key.
    return hmac.digest(service_key, f"project {project}".encode(), "sha256")


def _encoded(key: bytes) -> str:
    return _ENCODED + base64.b64encode(key).decode()


def _new_secret() -> str:
    return _encoded(secrets.token_bytes(32))


def _signing_key(settings: Settings) -> bytes:
    """From SKERRY_WEBHOOK_SECRET, or else from the state folder, where it is made on first use."""
    secret, origin = settings.webhook_secret, "SKERRY_WEBHOOK_SECRET"
    if secret is None:
        path = settings.home / "webhook-secret"
        secret, origin = settings.secret_in(path, _new_secret), str(path)
    if not secret.startswith(_ENCODED):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix(_ENCODED), validate=True)
    except ValueError:
        raise UsageError(f"{origin}: what follows {_ENCODED} must be Base64") from None
