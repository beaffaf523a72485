"""The bytes of uploaded media, by digest, under the artifact root that workers share.

Each project has a folder, so a digest opens nothing that another has sent, wherever it is named.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

from skerry._internal.files import private_folder
from skerry.access.policy import current_policy
from skerry.access.projects import DEFAULT, current_project
from skerry.access.urls import fault, filesystem, is_remote, redacted, retried
from skerry.errors import UnavailableError
from skerry.storage.blobs.artifacts import ArtifactStore, remove


class UploadStore:
    def __init__(self, artifacts: ArtifactStore, project: str | None = None) -> None:
        """With no project, it follows the policy of the job at hand, or else whoever is acting."""
        self._project = project
        self.artifacts = artifacts
        self._root = f"{artifacts.root}/uploads"
        self._remote = is_remote(self._root)

    @property
    def drafts(self) -> Path:
        """Where files wait while they arrive: if possible, a rename away from their place."""
        return Path(tempfile.gettempdir()) if self._remote else Path(self._root, "drafts")

    def place(self, draft: Path, digest: str) -> None:
        try:
            if self._remote:
                system, path = filesystem(self._location(digest))
                retried(lambda: system.put_file(str(draft), path))
            else:
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                target = Path(self._location(digest))
                private_folder(Path(self._root))
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)
        except Exception as error:  # Each of fsspec's backends has errors of its own.
            raise self._unavailable("store", error) from None

    def open(self, digest: str) -> BinaryIO:
        if not self._remote:
            return Path(self._location(digest)).open("rb")
        system, path = filesystem(self._location(digest))
        return cast(BinaryIO, system.open(path, "rb", block_size=8 << 20))

    def lost(self, digest: str) -> bool:
        """An object store is trusted to have kept its files, since asking costs a request each."""
        return not (self._remote or Path(self._location(digest)).is_file())

    def remove(self, digest: str) -> None:
        try:
            remove(self._location(digest))
        except Exception as error:
            raise self._unavailable("remove", error) from None

    def remove_drafts(self, before: float) -> None:
        """Those that a killed API left behind."""
        for draft in () if self._remote else self.drafts.glob("*.part"):
            with suppress(OSError):
                if draft.stat().st_mtime < before:
                    draft.unlink()

    def _location(self, digest: str) -> str:
        name = digest.removeprefix("sha256:")
        policy = current_policy()
        project = self._project or (policy.project if policy else current_project())
        folder = self._root if project == DEFAULT else f"{self._root}/projects/{project}"
        return f"{folder}/{name[:2]}/{name}"

    def _unavailable(self, verb: str, error: Exception) -> UnavailableError:
        where = redacted(self._root)
        return UnavailableError(f"cannot {verb} an upload at {where}: {fault(error)}")
