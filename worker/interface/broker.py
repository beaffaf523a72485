"""The scheduler's side of the broker: it wakes workers, and looks at their queues."""

from skerry.worker.process import broker
from skerry.worker.process.broker import CLAIMED as CLAIMED
from skerry.worker.process.broker import address as address
from skerry.worker.process.broker import check as check
from skerry.worker.process.broker import queue_of as queue_of


class Broker:
    """It connects when it is first used. A call raises UnavailableError if Redis is away."""

    def __init__(self, url: str) -> None:
        self.celery = broker.create_app(url)

    def queue_length(self, queue: str) -> int:
        return broker.queue_length(self.celery, queue)

    def top_up(self, queue: str, messages: int, job_id: str, graph_digest: str) -> None:
        """Send what the queue lacks of so many messages. Each wakes one worker."""
        for _ in range(messages - self.queue_length(queue)):
            broker.send(self.celery, queue, job_id, graph_digest)
