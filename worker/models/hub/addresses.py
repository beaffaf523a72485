"""Addresses such as `hf://owner/repo@revision/file`, and their places in the cache."""

import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import quote as escape
from urllib.parse import unquote

from skerry._internal.validation import quote
from skerry.access.policy import current_policy
from skerry.access.urls import redacted
from skerry.errors import ModelError
from skerry.worker.models.cache import cache_folder

# A revision's slashes are written as %2F, but for those of the hub's own references.
_ADDRESS = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?+(?P<repo>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))?(?:/(?P<file>.*))?",
    re.ASCII,
)
_LONGEST_NAME = 200  # A name becomes that of a folder.


@dataclass(frozen=True)
class Address:
    repo: str
    kind: str = "model"
    revision: str = "main"
    file: str = ""  # Empty for the whole repository.

    @classmethod
    def parse(cls, model: str) -> Self:
        match = _ADDRESS.fullmatch(model)
        parts = unquote(model).replace("@", "/").split("/")
        if match is None or ".." in parts or "?" in model or len(match["repo"]) > _LONGEST_NAME:
            raise ModelError(
                "a model is a path or hf://owner/repo[@revision][/file], got "
                + quote(redacted(model))
            )
        revision = unquote(match["revision"] or "main")
        if revision.startswith(("/", ".")) or len(escape(revision, safe="")) > _LONGEST_NAME:
            raise ModelError(f"{quote(revision)} is not the name of a revision")
        file = str(PurePosixPath("/", match["file"] or "")).lstrip("/")
        return cls(match["repo"], match["kind"] or "model", revision, file)

    def __str__(self) -> str:
        revision = "" if self.revision == "main" else f"@{escape(self.revision, safe='')}"
        return f"hf://{self.prefix}{self.repo}{revision}{self.file and '/'}{self.file}"

    @property
    def prefix(self) -> str:
        return "" if self.kind == "model" else f"{self.kind}s/"

    @property
    def is_pinned(self) -> bool:
        return is_commit(self.revision)

    def of_file(self, name: str) -> Self:
        return replace(self, file=name)

    def require_allowed(self) -> None:
        """What is cached is no more open to a job than what is not."""
        if (policy := current_policy()) and (reason := policy.refusal(str(self))):
            raise ModelError(reason)

    @property
    def _folder_name(self) -> str:
        return f"{self.kind}s--{self.repo.replace('/', '--')}"

    def folder(self) -> Path:
        """It has a folder of files for each commit, and a listing for each revision."""
        return cache_folder("hub", self._folder_name)

    def shared_folder(self) -> Path:
        """Where Hugging Face's own libraries keep the repository. Skerry only reads there."""
        from huggingface_hub import constants

        return Path(constants.HF_HUB_CACHE, self._folder_name)


def is_commit(revision: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}", revision))
