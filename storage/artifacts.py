"""Outputs too large for a row, kept as files."""

import hashlib
from pathlib import Path

from skerry.errors import UnavailableError, cause
from skerry.files import replacing


class ArtifactStore:
    """Names each file by its content, so an abandoned attempt cannot replace a committed one."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, data: bytes, suffix: str) -> str:
        digest = hashlib.sha256(data).hexdigest()
        path = self.root / digest[:2] / f"{digest}{suffix}"
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(data)
        except OSError as error:
            raise UnavailableError(f"cannot store an artifact at {path}: {cause(error)}") from None
        return str(path)
