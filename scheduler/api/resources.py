"""What the routes work with."""

from dataclasses import dataclass
from typing import Self

from skerry.reach import Reach
from skerry.settings import Settings
from skerry.storage.artifacts import ArtifactStore
from skerry.storage.database import Database


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    artifacts: ArtifactStore
    reach: Reach

    @classmethod
    def open(cls, settings: Settings) -> Self:
        artifacts = ArtifactStore(settings.artifact_root())
        return cls(settings, Database(settings.database()), artifacts, settings.reach())
