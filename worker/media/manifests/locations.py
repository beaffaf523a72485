"""Where a manifest's relative paths start from."""

import posixpath
import re
from functools import cached_property
from urllib.parse import urljoin

from skerry.access.policy import exists
from skerry.access.urls import is_remote, is_web, scheme_of
from skerry.errors import JobError
from skerry.schema.uploads import is_upload
from skerry.worker.media.sources.fetching import locate
from skerry.worker.media.sources.names import name_of

_IN_NO_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # JSON can write these.


class Base:
    def __init__(self, manifest: str) -> None:
        self._manifest = manifest
        self.folder = "." if is_remote(manifest) else posixpath.dirname(manifest)

    @cached_property
    def _address(self) -> str:
        """As in a browser, links start from where a redirect leads."""
        return locate(self._manifest)[0]

    def spelt(self, written: str) -> str:
        written = _IN_NO_NAME.sub("\ufffd", written)
        if "\\" not in written or scheme_of(written):
            return written
        is_name = not is_remote(self._manifest) and exists(posixpath.join(self.folder, written))
        return written if is_name else written.replace("\\", "/")  # As Windows writes it.

    def resolve(self, written: str) -> str:
        """A URL, or a path that is absolute or starts from `folder`."""
        manifest = self._manifest
        if scheme_of(written) or not is_remote(manifest):
            return written
        if is_web(manifest):
            return urljoin(self._address, written.replace("#", "%23").replace(":", "%3A"))
        if written.startswith("/"):
            return written
        if is_upload(manifest):
            raise JobError(
                f"inputs: the uploaded manifest {name_of(manifest)} has no folder to find "
                f"{written} in. Upload that file too, and name it by its upload:// source"
            )
        # A key may hold `//` and `/./`, so only a leading `./` and each `..` are steps.
        parts = manifest.split("/")[:-1]
        for part in written.removeprefix("./").split("/"):
            if part != "..":
                parts.append(part)
            elif len(parts) > 3:
                parts.pop()
        return "/".join(parts)
