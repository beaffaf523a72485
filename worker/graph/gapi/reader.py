"""Finds out how a blob must be read, by trying each release's way and keeping those that fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from skerry.errors import GraphError
from skerry.worker.graph.gapi.cursor import MisreadError
from skerry.worker.graph.gapi.records import RELEASES, Blob, Parser, Plain, Ref, Release
from skerry.worker.graph.gapi.table import rule_for
from skerry.worker.graph.gapi.translate import blaming, translate
from skerry.worker.graph.ir.graph import IR, verified
from skerry.worker.graph.serde import json_format

Elements = Mapping[Ref, frozenset[str]]


@dataclass(frozen=True)
class _Reading:
    release: Release
    blob: Blob
    elements: Elements  # What each array and opaque may hold, where anything is known.


def loads(raw: bytes) -> IR:
    """Rebuild a graph. It is flagged `deserialized`, and its nodes have no shape rules yet."""
    if len(raw) > json_format.MAX_BYTES:
        raise GraphError(f"the graph is larger than {json_format.MAX_BYTES // 2**20} MB")
    first, *others = readings = _readings(raw)
    for other in others:
        if other.blob is not first.blob and _values(other.blob) != _values(first.blob):
            raise GraphError(
                f"this G-API blob is ambiguous: it is one graph if OpenCV {first.release.name} "
                f"wrote it, and another if {other.release.name} did. Pass the plain arguments of "
                "your own ops as graph inputs, or build the graph with skerry.ops."
            )
    releases = " or ".join(reading.release.name for reading in readings)
    notes = [f"read a G-API blob of OpenCV {releases}"]
    elements = {}
    for index, ref in enumerate(first.blob.inputs):
        held = sorted({kind for reading in readings for kind in reading.elements.get(ref, ())})
        elements[ref] = held[0] if len(held) == 1 else "unknown"
        if len(held) > 1:
            notes.append(f"in{index} is ambiguous: it holds {' or '.join(held)}, so it takes any")
    graph = translate(first.blob, elements).after("load_graph", *notes)
    json_format.check_names(graph)
    return verified(graph)


def _readings(raw: bytes) -> list[_Reading]:
    readings: list[_Reading] = []
    misreads: list[MisreadError] = []
    misfits: list[str] = []
    for release, outcome in _outcomes(raw):
        if isinstance(outcome, MisreadError):
            misreads.append(outcome)
        elif isinstance(outcome, str):
            misfits.append(outcome)
        else:
            blob, demands = outcome
            if release.has_constants == (blob.constants is not None):
                try:
                    readings.append(_Reading(release, blob, _elements(blob, demands, release)))
                except GraphError as error:
                    misfits.append(str(error))
    if readings:
        return readings
    if misfits:
        raise GraphError(f"this G-API blob is damaged: {misfits[0]}")
    furthest = max(misreads, key=lambda misread: misread.offset)
    raise GraphError(
        f"cannot read this G-API blob: at byte {furthest.offset:,} of {len(raw):,}, {furthest}. "
        "Skerry reads the whole output of cv::gapi::serialize(computation), from OpenCV 4.4 to 5.0."
    )


_Outcome = tuple[Blob, Elements] | MisreadError | str


def _outcomes(raw: bytes) -> Iterator[tuple[Release, _Outcome]]:
    """Each release's reading. Most agree on most blobs, and then the bytes are read once."""
    tried: list[tuple[Parser, _Outcome]] = []
    for release in RELEASES:
        outcome = next((outcome for parser, outcome in tried if parser.speaks_for(release)), None)
        if outcome is None:
            parser = Parser(raw, release)
            outcome = _outcome(parser)
            tried.append((parser, outcome))
        yield release, outcome


def _outcome(parser: Parser) -> _Outcome:
    try:
        blob = parser.blob()
    except MisreadError as error:
        return error.with_traceback(None)  # The traceback would keep every record alive.
    try:
        return blob, _demands(blob)
    except GraphError as error:
        return str(error)


def _demands(blob: Blob) -> Elements:
    """What the signatures of G-API's own ops say that arrays and opaques hold."""
    demands: dict[Ref, frozenset[str]] = {}
    for record in blob.ops:
        if rule := rule_for(record.id):
            with blaming(record):
                for ref, wanted in rule.demands(record):
                    demands[ref] = demands.get(ref, wanted) & wanted
                    if not demands[ref]:
                        raise GraphError(f"it and another op disagree on what {ref} holds")
    return demands


def _elements(blob: Blob, demands: Elements, release: Release) -> Elements:
    elements = dict(demands)
    for ref, _, code in blob.data:
        if code:
            kind = release.kind(code)
            if kind is None or kind not in demands.get(ref, (kind,)):
                raise GraphError(f"{ref} cannot hold elements of kind {code}")
            elements[ref] = frozenset([kind])
    return elements


def _values(blob: Blob) -> list[Any]:
    """What reaches the graph. A point and a size, say, are the same pair of numbers there.

    Values are compared as text, in which a NaN equals itself.
    """
    ops = [
        (op.id, [repr(a.value) if isinstance(a, Plain) else a for a in op.arguments])
        for op in blob.ops
    ]
    constants = [(at, fixed.element, repr(fixed.value)) for at, fixed in blob.constants or ()]
    return [ops, blob.inputs, blob.outputs, constants]
