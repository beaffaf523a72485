"""Sends a job and its files as one form, and reads the answer."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import IO, Any

import httpx

from skerry.client.connection import Connection
from skerry.client.job_keys import Location
from skerry.errors import UsageError, cause
from skerry.schema.records import Answer

Media = Location | bytes


def ask(
    connection: Connection,
    job: dict[str, Any],
    media: Media | Sequence[Media],
    wait: float,
    headers: dict[str, str],
) -> Answer:
    parts: list[tuple[str, tuple[str, IO[bytes] | bytes]]] = [
        ("job", ("job.json", json.dumps(job, default=date.isoformat).encode()))
    ]
    with ExitStack() as stack:
        listed = [media] if isinstance(media, str | bytes | os.PathLike) else media
        for number, each in enumerate(listed):
            if isinstance(each, bytes):  # Images are told by their content, whatever the suffix.
                parts.append(("file", (f"{number}.jpg", each)))
                continue
            try:
                parts.append(
                    ("file", (Path(each).name, stack.enter_context(Path(each).open("rb"))))
                )
            except OSError as error:
                raise UsageError(f"cannot read {each}: {cause(error)}") from None
        timeout = httpx.Timeout(60, read=60 + wait)
        answer = connection.request(
            "POST", "/v1/jobs", params={"wait": wait}, files=parts, headers=headers, timeout=timeout
        )
    return Answer.model_validate(answer)
