"""The lines and zones at which a stored graph counts."""

from collections.abc import Sequence

from skerry.errors import SkerryError
from skerry.schema.clips import Place
from skerry.schema.places import in_pixels
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.worker.graph.builder import ir_of, load_graph


def places_of(database: Database, digest: str) -> list[Place]:
    """As the graph has them: in pixels, or in fractions."""
    try:
        graph = ir_of(load_graph(graphs.document(database, digest)))
    except SkerryError:
        return []
    return [
        Place(name=node.params["name"], points=points, anchor=node.params.get("anchor", "center"))
        for node in graph.nodes
        if node.op in ("line_events", "zone_events")
        and (points := node.params.get("line") or node.params.get("zone"))
    ]


def placed(places: Sequence[Place], size: tuple[int, int]) -> list[Place]:
    """In the pixels of a frame of this width and height."""
    return [each.model_copy(update={"points": in_pixels(each.points, size)}) for each in places]
