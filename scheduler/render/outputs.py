"""Finds the output that an annotated export shows in the place of the source.

A graph that makes a new version of its source may do so to hide something, such as faces. So the
source is exported only where the graph has made none.
"""

from typing import Any, NamedTuple

from skerry._internal.validation import quote
from skerry.errors import SkerryError, UsageError
from skerry.schema.records import ResultFilter
from skerry.storage.blobs import graphs
from skerry.storage.export.selection import Row, Selection
from skerry.storage.results import result_rows
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.compiler import kinds_of
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.ir.values import Image, Value
from skerry.worker.graph.passes.roles import Lineage, lineage_of


class PictureOutput(NamedTuple):
    name: str
    takes_overlays: bool  # Whether the source's boxes and masks fit it.


def picture_output(selection: Selection) -> PictureOutput | None:
    """The job's image of the source's size or, failing that, one that is more than a resized copy.

    Raises:
        UsageError: There are several, and the wrong one could show what the other hides.
    """
    job = selection.job
    graph, kinds = _graph_of(selection)
    rows = result_rows.page(selection.database, job.id, None, 1, ResultFilter(status="ok"))[
        "results"
    ]
    row: Row = rows[0] if rows else {}
    outputs = row.get("outputs") or {}
    whole, others = [], []
    for name in dict.fromkeys([*outputs, *(graph.outputs if graph else ())]):
        if job.roles.get(name) == "mask":
            continue
        value, made = outputs.get(name), graph.outputs.get(name) if graph else None
        lineage = lineage_of(graph, made) if graph and made else Lineage()
        size, kind = size_of(value), kinds.get(made or "")
        if size and size == (row["width"], row["height"]):
            whole.append(PictureOutput(name, not lineage.moved))
        elif value is None and made and isinstance(kind, Image | VideoFrame | None):
            # With no row to go by, whatever may be an image counts as one.
            if kind is not None or not rows:
                others.append(PictureOutput(name, not lineage.moved))
        elif size and _is_image(value, kind) and lineage.altered and not lineage.mask:
            others.append(PictureOutput(name, not (lineage.moved or lineage.plugin)))
    found = whole or others
    if len(found) > 1 and rows:
        raise UsageError(
            f"format: the job has several images that could be the one to show: "
            f"{', '.join(quote(each.name) for each in found)}. Keep one among the graph's "
            "outputs, or give the others the role mask, as in `roles: {NAME: mask}`"
        )
    return found[0] if found else None


def size_of(value: Any) -> tuple[int, int] | None:
    """The width and height of an output, as its row has it, that has the shape of an image."""
    match value:
        case {"format": str(), "planes": [first, *_]}:
            return size_of(first)
        case {"artifact": str(), "shape": [int(height), int(width)]}:
            return width, height
        case {"artifact": str(), "shape": [int(height), int(width), 1 | 2 | 3 | 4]}:
            return width, height
        case {"artifact": str(), "shape": [3 | 4, int(height), int(width)]}:  # Planar.
            return width, height
    return None


def _is_image(value: Any, kind: Value | None) -> bool:
    """A table of numbers has two axes too."""
    return isinstance(kind, Image) or "planes" in value or value["artifact"].endswith(".png")


def _graph_of(selection: Selection) -> tuple[IR | None, dict[str, Value]]:
    """With the kinds of the values that no missing plugin makes."""
    graph = None
    try:
        graph = ir_of(load_graph(graphs.document(selection.database, selection.job.graph)))
        return graph, kinds_of(graph, {})
    except SkerryError:
        return graph, {}
