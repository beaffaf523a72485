"""The token that the HTTP API asks for."""

import secrets

from filelock import FileLock

from skerry.files import replacing
from skerry.settings import Settings


def service_token(settings: Settings) -> str:
    """SKERRY_TOKEN, or else the one in the state folder, which is made on first use."""
    if settings.token:
        return settings.token
    with FileLock(settings.folder() / "token.lock"):
        if not settings.token_file.exists() or not settings.token_file.read_text().strip():
            with replacing(settings.token_file, mode=0o600) as file:
                file.write(secrets.token_urlsafe(32).encode())
        return settings.token_file.read_text().strip()
