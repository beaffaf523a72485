"""Runs any task on parts of an image: within boxes, on tiles, or both."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from skerry.worker.graph.ops.networks.regions import each_region, gather, merge_tiles, tiles

Find = Callable[[Any], Mapping[str, Any]]


def in_regions(
    image: Any, find: Find, *, within: Any = None, tile: int | None = None
) -> dict[str, Any]:
    """What `find` makes of the image, or of each box `within` it, as flat lists in its pixels.

    `find` takes a placeholder, and gives outputs by name. To be tiled, it needs `boxes`, `scores`
    and `labels`. Within boxes, the results gain `parent`, and those that have no `boxes` of their
    own, such as a classifier's, each get their region's.
    """
    if tile is not None:
        find = partial(_on_tiles, find=find, side=tile)
    if within is None:
        return dict(find(image))
    part, region, box = each_region(image, within)
    found = {"boxes": box, **find(part)}
    parent, *gathered = gather(region, *found.values())
    return dict(zip(found, gathered, strict=True)) | {"parent": parent}


def _on_tiles(image: Any, find: Find, side: int) -> dict[str, Any]:
    regions = tiles(image, side=side)
    found = in_regions(image, find, within=regions)
    names = list(dict.fromkeys(["parent", "boxes", "scores", "labels", *found]))
    merged = merge_tiles(regions, *(found[name] for name in names))
    return dict(zip(names[1:], merged, strict=True))
