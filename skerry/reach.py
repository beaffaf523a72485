"""The paths and hosts that a job which came through the API may reach."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from skerry.validation import Strict


class Reach(Strict):
    roots: tuple[str, ...]  # With their links resolved.
    hidden: tuple[str, ...]  # Folders under the roots that are closed all the same.
    hosts: tuple[str, ...]

    def refusal(self, location: str) -> str | None:
        """Why an absolute path or a URL is out of reach, if it is."""
        if "://" in location:
            if urlsplit(location).hostname not in self.hosts:
                return "its host is not in SKERRY_ALLOWED_HOSTS"
            return None
        real = Path(os.path.realpath(location))
        if any(map(real.is_relative_to, self.roots)) and not any(
            map(real.is_relative_to, self.hidden)
        ):
            return None
        return "it is outside SKERRY_MEDIA_ROOTS"
