"""What every row shares: the contenders' setup, and rounds of turns."""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.peers import agreement, data, environments, players
from benchmarks.peers.agreement import DisagreementError, Same
from benchmarks.peers.figures import Row, in_turn
from benchmarks.peers.players import ContenderError, Job, Peer
from benchmarks.service import EXAMPLES, service

TURN_SECONDS = 2.2
CLASSIFIER = EXAMPLES / "classify/resnet18.onnx"
PROGRAMS = {"script": "script", "tuned": "tuned", "daft": "dataframe"}


@dataclass(frozen=True)
class Entry:
    player: Peer | Job
    same: Same | None  # None if it gives no results.
    inexact: bool = False  # Then its agreement is reported, and not required.


@dataclass
class Referee:
    cache: Path
    scratch: Path
    rounds: int
    scale: float
    detector: Path | None
    bf16: bool
    stack: ExitStack
    cores: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))

    @cached_property
    def up(self) -> psutil.Process:
        up = self.stack.enter_context(service())
        self.stack.callback(players.thaw, up)
        return up

    def command(self, environment: str, program: str = "", **options: Any) -> list[str]:
        shared = {
            "classifier": CLASSIFIER,
            "detector": self.detector,
            "labels": EXAMPLES / "classify/graph.json",
            "cache": self.cache / "compiled",
            "precision": "f32",
        }
        python = environments.python(self.cache, environment)
        return players.command(python, program or PROGRAMS[environment], shared | options)

    def peer(self, environment: str, program: str = "", **options: Any) -> Peer:
        return Peer(self.command(environment, program, **options), self.scratch)

    def job(self, example: str, precision: str = "f32", **keys: Any) -> Job:
        folder = Path(__file__).with_name("cascade") if example == "faces" else EXAMPLES / example
        document = yaml.safe_load((folder / "job.yaml").read_text())
        document["graph"] = str(folder / "graph.json")
        networks = document.get("networks", {})
        if "classifier" in networks:
            networks["classifier"] |= {"model": str(CLASSIFIER), "precision": precision}
        if "detector" in networks:
            networks["detector"]["model"] = str(self.detector)
        return Job(self.up, document | keys)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def files(self, kind: str, count: int) -> Path:
        return data.fill(self.folder(), self.cache / "data", kind, count)

    def a_turn_of(self, kind: str, player: Peer | Job, sample: int) -> Path:
        """As many files as the player runs in a turn, judged by `sample` files for each core."""
        files = self.files(kind, sample * self.cores)
        player.turn(files)  # The first is slower.
        turn = player.turn(files)
        each = sample * TURN_SECONDS * self.scale / (turn.ended - turn.began)
        return self.files(kind, max(1, round(each)) * self.cores)

    def race(self, row: Row, entries: Mapping[str, Entry], kind: str, sample: int) -> Row:
        """The first entry sets the number of files."""
        with closing(first := next(iter(entries.values())).player):
            return self.play(row, entries, self.a_turn_of(kind, first, sample))

    def play(self, row: Row, entries: Mapping[str, Entry], files: Path) -> Row:
        """A round to warm up, then those that count. The first entry is the reference."""
        names = list(entries)
        with ExitStack() as stack:
            for entry in entries.values():
                stack.callback(entry.player.close)
            reference = entries[names[0]].player.turn(files).answers
            row.figures, row.with_start = ({name: [] for name in names} for _ in range(2))
            shares: dict[str, float] = {}
            for round in range(-1, self.rounds):
                print(f"{row.title}: round {round + 1} of {self.rounds}", file=sys.stderr)
                for name in names[1:] if round < 0 else in_turn(names, round):
                    if name in row.failures:
                        continue
                    entry = entries[name]
                    try:
                        turn = entry.player.turn(files)
                        if entry.inexact:
                            agreed = agreement.share(name, turn.answers, reference, entry.same)
                            shares[name] = min(agreed, shares.get(name, 1))
                            row.agreement[name] = f"top label on {shares[name]:.1%}"
                        elif entry.same:
                            agreement.require(name, turn.answers, reference, entry.same)
                            row.agreement[name] = f"all {len(reference)}"
                    except (ContenderError, DisagreementError) as error:
                        row.failures[name] = str(error)
                        del row.figures[name], row.with_start[name]
                        continue
                    if round >= 0:
                        row.figures[name].append(turn.items / (turn.ended - turn.began))
                        row.with_start[name].append(turn.items / (turn.ended - turn.asked))
        row.agreement[names[0]] = "the reference"
        return row
