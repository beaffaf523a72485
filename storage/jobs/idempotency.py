"""Keys that make it safe to submit a job again, when the first answer may have been lost."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from skerry._internal.validation import quote
from skerry.errors import ConflictError
from skerry.schema.job import JobSpec
from skerry.storage.tables import JobRow


@dataclass(frozen=True)
class Key:
    text: str
    request: str  # The digest of the job that came with it.

    @classmethod
    def of(cls, text: str, spec: JobSpec, fingerprint: str | None = None) -> "Key":
        """A client that has uploaded the job's files gives the `fingerprint` from before that."""
        return cls(text, fingerprint or spec.fingerprint())

    def holder(self, connection: Connection) -> str | None:
        """The id of the job that was submitted with this key, if there is one."""
        query = select(JobRow.id, JobRow.request_digest).where(JobRow.idempotency_key == self.text)
        first = connection.execute(query).first()
        if first is not None and first.request_digest != self.request:
            raise ConflictError(
                f"the idempotency key {quote(self.text)} belongs to job {first.id}, "
                "which differs from this one. Use a new key for a new job."
            )
        return None if first is None else str(first.id)
