"""Fuzzes the graph readers. Anything but a GraphError is a finding.

    python -m tests.system.fuzz.readers json --seconds 600 --seed 1

A case depends only on the seed, its number and the corpus. Findings are saved under `--findings`.
"""

import argparse
import functools
import itertools
import random
import resource
import signal
import sys
import tarfile
import time
import traceback
from collections import Counter
from pathlib import Path

import skerry
from skerry.worker.graph import compiler
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.passes.networks.binding import tags_of
from skerry.worker.graph.passes.shapes import restore_ops
from tests.support.paths import ROOT
from tests.support.random_graphs import random_graph
from tests.system.fuzz.mutations import mutate_blob, mutate_bytes, mutate_document

READERS = {"json": mutate_document, "blob": mutate_blob}
_CPU_SECONDS_A_CASE = 3
_MEMORY = 2 * 2**30


def _loaded(raw):
    try:
        return skerry.load_graph(raw)
    except skerry.GraphError:
        return None


def _blobs():
    for path in sorted(ROOT.glob("tests/worker/graph/gapi/*.tar.xz")):
        with tarfile.open(path) as archive:
            yield from (archive.extractfile(e).read() for e in archive if e.name.endswith(".bin"))


@functools.cache
def corpus(reader):
    blobs = list(_blobs())
    if reader == "blob":
        return blobs
    files = [
        ROOT / "tests/worker/graph/version_1.json",
        *sorted(ROOT.glob("examples/*/graph.json")),
    ]
    graphs = [random_graph(seed, calls=5)[0] for seed in range(60)]
    graphs += filter(None, map(_loaded, blobs))
    return [path.read_bytes() for path in files] * 5 + [g.to_json().encode() for g in graphs]


def make_case(reader, seed, number):
    rng = random.Random(f"{seed}:{number}")
    raw, other = rng.choice(corpus(reader)), rng.choice(corpus(reader))
    mutate = mutate_bytes if rng.random() < 0.25 else READERS[reader]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        raw = mutate(rng, raw, other)
    return raw


def try_case(raw):
    """How far the bytes get: "refused", "loaded" or "checked". A finding is an exception."""
    graph = _loaded(raw)
    if graph is None:
        return "refused"
    saved = graph.to_json()
    again = skerry.load_graph(saved.encode())
    assert again.digest == graph.digest, "saving and loading changed the digest"
    ir, outcome = ir_of(graph), "loaded"
    images = [name for name, kind in ir.inputs.items() if isinstance(kind, Image)]
    # Rules run only on described inputs, and differently where the sizes are unknown.
    for picture in (
        Image(channels=3, dtype="uint8"),
        Image(width=32, height=24, channels=3, dtype="uint8"),
        Image(width=32, height=24, channels=1, dtype="uint8"),
    ):
        try:
            compiler.check(ir, tags_of(restore_ops(ir)), dict.fromkeys(images, picture))
            outcome = "checked"
        except skerry.GraphError as error:
            if "its shape rule failed" in str(error):  # A crash, though it is reported politely.
                raise
    return outcome


class TooSlow(BaseException):
    """Not an Exception, so that no handler in the code under test takes it."""


def _stop_case(*_):
    raise TooSlow


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--findings", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    corpus(options.reader)
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    signal.signal(signal.SIGPROF, _stop_case)
    counts, places = Counter(), set()
    end = time.monotonic() + options.seconds
    for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        raw = make_case(options.reader, options.seed, number)
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_A_CASE)
        try:
            counts[try_case(raw)] += 1
        except (Exception, TooSlow) as error:
            counts["findings"] += 1
            frame = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
            if (place := f"{frame.filename}:{frame.lineno}") not in places:
                places.add(place)
                options.findings.mkdir(parents=True, exist_ok=True)
                path = options.findings / f"{options.reader}-{options.seed}-{number}"
                path.write_bytes(raw)
                print(f"{path}: {error!a:.300} at {place}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{options.reader}: {counts.total()} cases, {dict(counts)}, {len(places)} faults")
    sys.exit(bool(places))


if __name__ == "__main__":
    main()
