"""G-API's ways of saying "the default" or "this other thing" with a number, in our words.

Each function rewrites a draft whose parameters are still as the C++ call gave them.
"""

import sys

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.worker.graph.gapi.rules import Draft, constant, named
from skerry.worker.graph.ir.graph import Constant
from skerry.worker.graph.ir.values import Scalar

_META = {
    "org.opencv.gapi.meta.seq_id": "frame_index",
    "org.opencv.gapi.meta.timestamp": "frame_time",
}


def factor_as_scalar(draft: Draft) -> None:
    draft.inputs.append(constant(draft.params.pop("factor"), Scalar()))


def threshold_method(draft: Draft) -> None:
    flags = draft.params.pop("type")
    draft.params.update(method=named("method", flags & ~7), mode=named("mode", flags & 7))


def normalize_range(draft: Draft) -> None:
    alpha, beta = draft.params.pop("alpha"), draft.params.pop("beta")
    spans = draft.params["norm"] == "minmax"
    draft.params["low"], draft.params["high"] = sorted((alpha, beta)) if spans else (0.0, alpha)


def flip_direction(draft: Draft) -> None:
    code = draft.params.pop("code")
    draft.params["direction"] = "horizontal" if code > 0 else "both" if code < 0 else "vertical"


def size_or_factor(draft: Draft) -> None:
    factor = draft.params.pop("fx"), draft.params.pop("fy")
    if 0 in draft.params["size"]:
        draft.params.update(size=None, factor=factor)


def border(draft: Draft) -> None:
    """The value counts only on a constant border. The largest double marks morphology's default."""
    params = draft.params
    if params["border"] != "constant" or params["border_value"] == (sys.float_info.max,) * 4:
        del params["border_value"]


def warp(draft: Draft) -> None:
    border(draft)
    flags = draft.params.pop("flags")
    draft.params.update(interpolation=named("sampling", flags & ~16), inverse=bool(flags & 16))
    if 0 in draft.params["size"]:
        del draft.params["size"]


def window(draft: Draft) -> None:
    """A coordinate of -1 in the anchor is the kernel's centre, and only delta[0] is used."""
    border(draft)
    params = draft.params
    if "delta" in params:
        params["delta"] = params["delta"][0]
    if params["anchor"] == (-1, -1):
        del params["anchor"]
        return
    kernels = [edge.data for edge in draft.inputs[1:] if isinstance(edge, Constant)]
    if len(kernels) == 2:
        size = kernels[0].size, kernels[1].size
    else:
        size = kernels[0].shape[1::-1] if kernels else params.get("size", (3, 3))
    places = zip(params["anchor"], size, strict=True)
    params["anchor"] = tuple(side // 2 if place == -1 else place for place, side in places)


def gaussian(draft: Draft) -> None:
    border(draft)
    params = draft.params
    params["size"] = tuple(max(side, 0) for side in params["size"])
    params["sigma"] = max(params.pop("sigma_x"), 0.0), max(params.pop("sigma_y"), 0.0)


def derivative(draft: Draft) -> None:
    border(draft)
    if draft.params["size"] <= 0:
        draft.params["size"] = "scharr"


def bilateral(draft: Draft) -> None:
    for name in ("diameter", "sigma_color", "sigma_space"):
        draft.params[name] = max(draft.params[name], 0)


def gray_weights(draft: Draft) -> None:
    draft.params["weights"] = tuple(map(draft.params.pop, ("red", "green", "blue")))


def corners(draft: Draft) -> None:
    draft.params["method"] = "harris" if draft.params.pop("harris") else "shi_tomasi"
    if draft.params["max_corners"] <= 0:
        del draft.params["max_corners"]


def any_label(draft: Draft) -> None:
    if draft.params["label"] == -1:
        del draft.params["label"]


def spare_labels(draft: Draft) -> None:
    draft.spare_results = 1


def meta_key(draft: Draft) -> None:
    if draft.record.tag not in _META:
        raise GraphError(f"a frame has seq_id and timestamp, but no {quote(draft.record.tag)}")
    draft.op = _META[draft.record.tag]


def network(draft: Draft) -> None:
    draft.params.update(network=draft.record.tag, outputs=len(draft.record.results))


def network_on_regions(draft: Draft) -> None:
    """G-API takes the regions first, and we take the image first."""
    network(draft)
    if len(draft.inputs) != 2:
        raise GraphError(
            f"it feeds regions of {len(draft.inputs) - 1} images to one network, and Skerry cuts "
            "regions from one. Use infer2, which takes an array for each of the network's inputs."
        )
    draft.inputs.reverse()
