"""G-API's drawing primitives as the drawings that the `draw` op takes."""

from typing import Any

from skerry.errors import GraphError
from skerry.worker.graph.gapi.rules import named

_ITALIC = 16


def primitive(record: dict[str, Any]) -> dict[str, Any]:
    drawing = dict(record)
    if "color" in drawing:
        drawing["color"] = [min(max(level, 0.0), 255.0) for level in drawing["color"]]
        drawing["line_type"] = named("line type", drawing["line_type"])
        if drawing["thickness"] < 0 and drawing["kind"] in ("rect", "circle"):
            drawing["filled"] = True
        drawing["thickness"] = max(drawing["thickness"], 1)
    match drawing["kind"]:
        case "text":
            font = drawing["font"]
            drawing.update(font=named("font", font & ~_ITALIC), italic=bool(font & _ITALIC))
        case "polygon":  # G-API fills every polygon, whatever its thickness.
            drawing.update(filled=True, thickness=1)
        case "mosaic":
            del drawing["decimation"]
        case "image":
            pixels, alpha = drawing["pixels"], drawing["alpha"]
            if pixels.dtype != "uint8" or pixels.shape != (*alpha.shape, 3):
                raise GraphError("an image to draw must be uint8 BGR, with an alpha of its size")
            drawing.update(pixels=pixels.array(), alpha=alpha.array())
    return drawing
