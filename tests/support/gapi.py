"""Cases that C++ G-API wrote and ran: how to load one, run it and compare its results.

`ARCHIVE` has a folder for each case, with `case.json`, the `.npy` files that it
names and, unless C++ cannot serialize the graph, `graph.bin`.
"""

import io
import json
import tarfile
from dataclasses import dataclass
from functools import cache

import numpy as np

import skerry
from skerry import ops
from tests.support.paths import ROOT

ARCHIVE = ROOT / "tests/worker/graph/gapi/cases.tar.xz"


@dataclass(frozen=True)
class Tolerance:
    """How far integers and floats may be off, and what share of the elements may be further."""

    integers: int = 0
    floats: float = 1e-4
    outliers: float = 0.0


EXACT = Tolerance()

# The CPU's differences from C++ 4.13. docs/reference/gapi.md gives each to users.
TOLERANCES = {
    # OpenCV 5 samples at the exact position; 4 rounds it to 1/32 of a pixel.
    "op_warpAffine": Tolerance(integers=3),
    "op_warpPerspective": Tolerance(integers=3),
    "op_remap": Tolerance(integers=3),
    # With a constant border on uint8, C++ rounds some sums the other way.
    "edge_gaussian_constant_border": Tolerance(integers=1),
    "edge_sepfilter_constant_border_col_row": Tolerance(integers=1),
    # C++ lets OpenVINO resize a whole image; we use cv2.resize for every runtime.
    "infer_whole_resized": Tolerance(floats=0.007),
}

# Cases whose results from C++ we do not aim at. test_differences.py says what we give instead.
EXCEPTIONS = {
    "edge_blur_constant_border_5x3": "C++ shifts the picture",
    "edge_filter2D_constant_border_anchor": "C++ pads as if the anchor were the centre",
    "edge_render_const_prims": "OpenCV 5 has other letters",
    "op_kmeans2D": "C++ hands back the initial labels",
    "op_kmeans3D": "C++ hands back the initial labels",
}


@cache
def files():
    with tarfile.open(ARCHIVE) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


@dataclass(frozen=True)
class Case:
    name: str
    folder: str
    facts: dict

    @property
    def blob(self):
        return files()[f"{self.folder}/graph.bin"]

    @property
    def inputs(self):
        return [self.value(entry) for entry in self.facts["inputs"]]

    @property
    def expected(self):
        return [self.value(entry) for entry in self.facts["outputs"]]

    def value(self, entry):
        if "file" in entry:
            return self._array(entry["file"])
        if "files" not in entry:
            return entry["value"]
        arrays = [self._array(name) for name in entry["files"]]
        return skerry.Frame(entry["format"], arrays) if entry["kind"] == "frame" else arrays

    def _array(self, name):
        return np.load(io.BytesIO(files()[f"{self.folder}/{name}"]))

    def graph(self):
        """The loaded blob or, where C++ cannot write one, the same graph from our ops."""
        if self.name not in BUILDERS:
            return skerry.load_graph(self.blob)
        inputs = [_placeholder(f"in{i}", entry) for i, entry in enumerate(self.facts["inputs"])]
        results = BUILDERS[self.name](*inputs)
        results = results if isinstance(results, tuple) else (results,)
        return skerry.Graph(inputs, {f"out{i}": result for i, result in enumerate(results)})

    def networks(self, folder, **options):
        """The case's networks by tag, with their models written to `folder`."""
        networks = {}
        for tag, entry in self.facts.get("networks", {}).items():
            model = folder / entry["model"]
            model.write_bytes(files()[f"models/{entry['model']}"])
            given = {key: entry[key] for key in ("inputs", "outputs", "mean") if key in entry}
            std = entry.get("scale", 1.0)  # G-API's scale divides.
            networks[tag] = skerry.Network(model, std=std, **given, **options)
        return networks

    def run(self, graph=None, *, device="cpu", networks=None):
        compiled = skerry.compile(graph or self.graph(), device, networks, threads=1)
        return list(compiled(*self.inputs).values())

    def check(self, results, tolerance=None):
        tolerance = tolerance or TOLERANCES.get(self.name, EXACT)
        for index, (result, expected) in enumerate(zip(results, self.expected, strict=True)):
            assert_close(result, expected, tolerance, f"{self.name}, out{index}")


@cache
def cases():
    found = {}
    for path, data in files().items():
        folder, _, file = path.rpartition("/")
        if file == "case.json":
            facts = json.loads(data)
            found[facts["name"]] = Case(facts["name"], folder, facts)
    return found


def comparable(*, inference):
    """The names of the cases whose results from C++ we must match, with networks or without."""
    return [
        name
        for name, case in cases().items()
        if case.facts.get("outputs")
        and name not in EXCEPTIONS
        and ("networks" in case.facts) == inference
    ]


def assert_close(result, expected, tolerance=EXACT, where="result"):
    """Arrays must also agree in shape and dtype. A float's tolerance is absolute."""
    if isinstance(expected, skerry.Frame):
        assert result.format == expected.format, where
        result, expected = result.planes, expected.planes
    if isinstance(expected, list | tuple):
        assert len(result) == len(expected), f"{where}: {result} is not {expected}"
        for index, (ours, theirs) in enumerate(zip(result, expected, strict=True)):
            assert_close(ours, theirs, tolerance, f"{where}[{index}]")
        return
    if isinstance(expected, np.ndarray) and isinstance(result, list):  # The labels of k-means.
        result = np.array(result, expected.dtype).reshape(-1, 1)
    if isinstance(expected, np.ndarray):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype), where
    result, expected = np.asarray(result), np.asarray(expected)
    assert result.shape == expected.shape, where
    limit = tolerance.floats if expected.dtype.kind == "f" else tolerance.integers
    off = ~np.isclose(result.astype(float), expected, rtol=0, atol=limit, equal_nan=True)
    assert off.sum() <= tolerance.outliers * off.size, (
        f"{where}: {off.sum()} of {off.size} are off by more than {limit}, "
        f"up to {np.abs(result.astype(float) - expected).max()}"
    )


def _placeholder(name, entry):
    if entry["kind"] == "mat":
        return skerry.Image(name)
    if entry["kind"] == "opaque":
        return skerry.Opaque(name, of=entry["elem"])
    if entry["elem"] == "unknown":  # Point2d, Point3i or Point3d.
        return skerry.Array(name, of=f"point{len(entry['value'][0])}f")
    return skerry.Array(name, of=entry["elem"])


def _contours(*inputs):
    return ops.find_contours(*inputs, mode="external", method="simple")


def _two_means(*inputs):
    return ops.kmeans(*inputs, k=2, iterations=10)


BUILDERS = {
    "op_erode3x3": lambda image: ops.erode(image),
    "op_dilate3x3": lambda image: ops.dilate(image),
    "op_morphologyEx": lambda image: ops.morphology(image, operation="open", size=3),
    "op_findContours": lambda *inputs: _contours(*inputs)[0],
    "op_findContoursNoOffset": lambda image: _contours(image)[0],
    "op_findContoursH": _contours,
    "op_findContoursHNoOffset": _contours,
    **{
        f"op_fitLine{axes}{form}": lambda points: ops.fit_line(points, distance="l2")
        for axes in ("2D", "3D")
        for form in ("Mat", "Vector32S", "Vector32F", "Vector64F")
    },
    "op_goodFeaturesToTrack_default_mask": lambda image: ops.good_features(
        image, max_corners=15, quality=0.05, min_distance=4
    ),
    **{f"op_kmeans{form}": _two_means for form in ("2D", "3D", "ND", "NDNoInit")},
    "op_parseYolo": lambda output, size: ops.parse_yolo(output, size, threshold=0.5, overlap=0.3),
}
