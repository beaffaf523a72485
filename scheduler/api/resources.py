"""What the routes work with."""

from dataclasses import dataclass, field
from typing import Self

from skerry.access.policy import AccessPolicy
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.tasks.registry import default_models


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    artifacts: ArtifactStore
    policy: AccessPolicy  # The owner's. A job's images are shown within it, whoever asks.
    viewer_token: str | None = field(default=None, repr=False)

    @property
    def local(self) -> bool:
        """Whether this is `skerry view`, which takes only its own token and changes nothing."""
        return self.viewer_token is not None

    @property
    def guest_policy(self) -> AccessPolicy:
        """For the tokens that the owner hands out, which get no folder that nobody named."""
        roots = self.policy.roots if self.settings.media_roots else ()
        return self.policy.model_copy(update={"roots": roots, "guest": True})

    @classmethod
    def open(cls, settings: Settings) -> Self:
        artifacts = ArtifactStore(settings.artifact_root())
        policy = settings.policy().model_copy(update={"defaults": tuple(default_models())})
        return cls(settings, Database(settings.database()), artifacts, policy)
