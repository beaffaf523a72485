"""The images and masks of a service's jobs, with a cache."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import replace
from fractions import Fraction
from time import monotonic

from skerry._internal.validation import quote, suggest
from skerry.access.policy import AccessPolicy, confined
from skerry.access.projects import current_project
from skerry.errors import NotFoundError, UsageError
from skerry.scheduler.render.processes import DecoderLostError, Pool
from skerry.scheduler.render.requests import Annotated, Mask, OutputImage, Request
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import origins
from skerry.worker.interface.inputs import local_fingerprint
from skerry.worker.interface.items import Reading, SourceImage
from skerry.worker.interface.outputs import size_of

PROCESSES = 3
SECONDS = 60  # The first frame of a video costs a pass over the whole file.
CACHE_BYTES = 64 << 20
SHUNNED_SECONDS = 300  # For a file that cost a process, or each of its frames would cost another.
_ENTRY_BYTES = 1024  # About what a key takes.


class Gallery:
    def __init__(self, database: Database, artifact_root: str) -> None:
        self._database = database
        self._pool = Pool(artifact_root, PROCESSES, SECONDS)
        self._lock = threading.Lock()
        self._cache: OrderedDict[Hashable, bytes] = OrderedDict()
        self._cached_bytes = 0
        self._shunned: dict[Hashable, tuple[float, str]] = {}

    def picture(
        self,
        job_id: str,
        source: str,
        frame: int,
        side: int | None,
        policy: AccessPolicy | None,
        output: str | None = None,
    ) -> bytes:
        """The source's image or, in its place, an output with the role `picture`."""
        job = jobs.get(self._database, job_id)
        job_id = job.id
        row = origins.item(self._database, job_id, source, frame)
        origin = origins.of_source(self._database, job_id, source)
        reading = Reading.of(self._database, job_id, policy)
        request = replace(SourceImage.of(origin, reading, frame, row.width, row.height), side=side)
        with confined(reading.policy):
            file = current_project(), origin.address, local_fingerprint(origin.address)
        key = job_id, file, frame, side, output
        if output is None:
            return self._made(request, key, file, source)
        if job.roles.get(output) != "picture":
            raise UsageError(f"output: {quote(output)} does not have the role picture")
        if not size_of(value := (row.outputs or {}).get(output)):
            raise NotFoundError(f"output: the row has no image {quote(output)}")
        shown = Annotated(request, [], [], output=OutputImage(output, value, Fraction(1)))
        return self._made(shown, key, (file, output), source)

    def mask(self, job_id: str, source: str, frame: int, output: str, side: int | None) -> bytes:
        job = jobs.get(self._database, job_id)
        outputs = origins.item(self._database, job.id, source, frame).outputs or {}
        if outputs.get(output) is None:
            raise NotFoundError(
                f"output: the row has no output {quote(output)}{suggest(output, outputs)}"
            )
        if not isinstance(outputs[output], list | dict):
            raise UsageError(f"output: {quote(output)} is not a mask")
        item = job.id, source, frame, output
        request = Mask(output, outputs[output], side)
        return self._made(request, (item, side), item, f"the output {quote(output)}")

    def forget(self) -> None:
        """Drop every image that is kept, since one may have been erased."""
        with self._lock:
            self._cache.clear()
            self._cached_bytes = 0

    def close(self) -> None:
        self._pool.close()

    def _made(self, request: Request, key: Hashable, file: Hashable, name: str) -> bytes:
        if data := self._known(key, file):
            return data
        with self._pool.child_for(file) as child:
            if data := self._known(key, file):  # From the request that this one waited for.
                return data
            try:
                made: bytes = child.ask(request, name)
            except DecoderLostError as error:
                self._shun(file, str(error))
                raise
            self._keep(key, made)
        return made

    def _known(self, key: Hashable, file: Hashable) -> bytes | None:
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
            until, reason = self._shunned.get(file, (0, ""))
        if monotonic() < until:
            raise DecoderLostError(reason)
        return None

    def _shun(self, file: Hashable, reason: str) -> None:
        now = monotonic()
        with self._lock:
            self._shunned = {key: entry for key, entry in self._shunned.items() if entry[0] > now}
            self._shunned[file] = now + SHUNNED_SECONDS, reason

    def _keep(self, key: Hashable, data: bytes) -> None:
        with self._lock:
            if len(data) > CACHE_BYTES // 8 or key in self._cache:
                return
            self._cache[key] = data
            self._cached_bytes += len(data) + _ENTRY_BYTES
            while self._cached_bytes > CACHE_BYTES:
                self._cached_bytes -= len(self._cache.popitem(last=False)[1]) + _ENTRY_BYTES
