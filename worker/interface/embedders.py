"""Which network gives a job its embeddings. It loads no runtime."""

from contextlib import suppress

from skerry.access.policy import confined
from skerry.errors import SkerryError
from skerry.schema.records import Job
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.models.repository import Repository

# What may stand between a network and its embedding, and leave the vector's direction as it is.
_KEEPING = ("l2_normalize", "reshape", "squeeze", "copy", "gather")


def tag_of(database: Database, job: Job, output: str) -> str | None:
    """None if the output is not a network's own."""
    if not job.networks:
        return None
    graph = ir_of(load_graph(graphs.document(database, job.graph)))
    makers = {value: node for node in graph.nodes for value in node.outputs}
    node = makers.get(graph.outputs[output])
    while node and node.op in _KEEPING:
        node = makers.get(str(node.inputs[0]))
    return node.params.get("network") if node else None


def kind_of(database: Database, job: Job, output: str) -> str | None:
    """Such as "siglip", if the model's config can be read here and says so."""
    if tag := tag_of(database, job, output):
        with suppress(SkerryError), confined(jobs.policy_of(database, job.id)):
            return str(Repository(job.networks[tag].model).config.get("model_type"))
    return None
