"""The routes that show the workers and their queues."""

from contextlib import suppress
from functools import cache

from fastapi import APIRouter

from skerry.errors import SkerryError
from skerry.scheduler.api.resources import Resources
from skerry.schema.records import Queue, Worker
from skerry.storage.jobs import workers
from skerry.storage.monitoring import queues
from skerry.worker.process import broker


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["fleet"])
    connect = cache(broker.create_app)

    @router.get("/workers")
    def list_workers() -> list[Worker]:
        """The workers that are alive, by name."""
        return workers.alive(resources.database)

    @router.get("/queues")
    def list_queues() -> list[Queue]:
        """Each queue that has an unfinished job or a live worker."""
        found = queues.overview(resources.database)
        with suppress(SkerryError):  # The rest is most wanted just when Redis is away.
            app = connect(resources.settings.broker())
            for queue in found:
                queue.messages = broker.queue_length(app, queue.name)
        return found

    return router
