"""The service's logs: one line for each event, as text or JSON, and never a secret.

Pass fields as `log.info("chunk done", extra={"job": ..., "chunk": ...})`.
"""

import json
import logging
import re
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from skerry.access.urls import redacted
from skerry.schema.settings import Settings

# Only these are written, since libraries hang objects of their own on a record.
FIELDS = ("job", "chunk", "schedule", "state", "ok", "failed", "reused", "seconds", "error")
# These would add lines for each task and each download, beside our one for each chunk.
_TALKATIVE = ("celery.worker.strategy", "celery.app.trace", "httpx", "tornado.access", "alembic")
_CREDENTIALS = re.compile(
    r"(\b(?:Bearer|Basic) |(?i:password|signature|token|\bsig)=|\bskerry_(?=[0-9a-f]{32}))"
    r"[^\s'\"&]+"
)
_SHORTEST_SECRET = 9  # A shorter one may be a word, such as `postgres`, and blank out much else.


class Formatter(logging.Formatter):
    def __init__(self, part: str, *, as_json: bool, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        self.part, self.as_json = part, as_json
        self.secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._scrubbed(_message(record))
        fields = {name: getattr(record, name, None) for name in FIELDS}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        fields = {
            name: value if isinstance(value, int | float) else self._scrubbed(str(value))
            for name, value in fields.items()
            if value is not None
        }
        if self.as_json:
            head = {"time": time, "level": record.levelname.lower(), "part": self.part}
            return json.dumps({**head, "logger": record.name, "message": message, **fields})
        traceback = str(fields.pop("traceback", ""))
        pairs = [f"{name}={_quoted(value)}" for name, value in fields.items()]
        first = " ".join([time, record.levelname, self.part, message, *pairs])
        # Behind the bar, no line of an exception's text can pass for an event.
        rest = [f"  | {line}" for line in traceback.split("\n")] if traceback else []
        return "\n".join(map(printable, [first, *rest]))

    def _scrubbed(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "...")
        return scrubbed(text)


def scrubbed(text: str) -> str:
    """The text without the passwords and signatures of URLs, and without credentials."""
    return _CREDENTIALS.sub(r"\1...", redacted(text))


def _message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except (TypeError, ValueError, KeyError):  # Logging itself would print the arguments raw.
        return f"{record.msg} {record.args}"


def _quoted(value: object) -> str:
    text = str(value)
    return text if re.fullmatch(r"[\w.:-]+", text) else json.dumps(text, ensure_ascii=False)


def printable(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def configure(settings: Settings, part: str) -> None:
    """Send everything that this process logs, warns of or fails with to standard error."""
    handler = logging.StreamHandler()
    as_json = settings.log_format == "json"
    handler.setFormatter(Formatter(part, as_json=as_json, secrets=_secrets(settings)))
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    if settings.log_level != "debug":
        for name in _TALKATIVE:
            logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    for name in ("botocore", "aiobotocore", "s3fs", "httpcore"):  # They debug with signed headers.
        logging.getLogger(name).setLevel(max(logging.INFO, logging.root.level))
    sys.excepthook = _log_crash
    threading.excepthook = lambda crash: _log_crash(*crash[:3])


def _log_crash(*exception: Any) -> None:
    if exception[0] is not SystemExit:
        logging.getLogger(__name__).critical("unexpected error", exc_info=exception)


def _secrets(settings: Settings) -> list[str]:
    found = [settings.token, settings.flower_password]
    for path in (settings.token_file, settings.flower_password_file):
        with suppress(OSError, ValueError):
            found.append(path.read_text().strip())
    for url in (settings.database_url, settings.broker_url, settings.artifacts):
        with suppress(ValueError):
            password = urlsplit(url or "").password or ""
            found += [password, unquote(password)]
    return [secret for secret in found if secret]
