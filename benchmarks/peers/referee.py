"""What every row shares: the contenders' setup, and rounds of turns."""

import math
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.peers import agreement, data, environments, players
from benchmarks.peers.agreement import Answers, DisagreementError, Same
from benchmarks.peers.figures import Row, in_turn
from benchmarks.peers.players import ContenderError, Job, Peer, Turn
from benchmarks.service import EXAMPLES, service
from skerry.tasks.registry import find_task

TURN_SECONDS = 20.0  # At least, so that a job's fixed cost is no part of its rate.
LEAST_AGREEMENT = 0.6  # Of a contender that computes inexactly.
TRIAL_SECONDS = 2.0  # Enough to tell how many files fill a turn.
_FEW = 10  # Items, which may well hold nothing to find.
CLASSIFIER = EXAMPLES / "classify/resnet18.onnx"
PROGRAMS = {"script": "script", "tuned": "tuned", "daft": "dataframe", "usual": "script"}


@dataclass
class Entry:
    player: Peer | Job
    same: Same | None  # None if it gives no results.
    inexact: bool = False  # Then only most of its items must agree.
    must_find: tuple[str, ...] = ()  # Outputs. Contenders that find nothing would all agree.
    kind: str | None = None  # Of its files, if they are not the row's.
    step: int | None = None  # It gets a multiple of so many files. By default, of the cores.
    count: int = 0  # How many it got in its last turn.


@dataclass
class Referee:
    cache: Path
    scratch: Path
    rounds: int
    scale: float
    models: Mapping[str, Path]  # Those of `environments.MODELS` that were found.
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
            "detector": self.models.get("ultraface"),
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
            networks["detector"]["model"] = str(self.models["ultraface"])
        return Job(self.up, document | keys)

    def task(self, name: str, precision: str, **keys: Any) -> Job:
        networks = {find_task(name).tags[0]: {"precision": precision}}
        return Job(self.up, {"task": name, "networks": networks} | keys)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def files(self, kind: str, count: int) -> Path:
        return data.fill(self.folder(), self.cache / "data", kind, count)

    def race(
        self, row: Row, entries: Mapping[str, Entry], kind: str, warm_on: str | None = None
    ) -> Row:
        """The first entry is the reference. Other peers than Daft run once, unless in a target."""
        judged = {name for target in row.targets for name in (target.ours, target.theirs)}
        judged |= {"Skerry", "Daft"}
        names, reference = list(entries), Answers()
        row.figures, row.with_start = ({name: [] for name in names} for _ in range(2))
        shares: dict[str, float] = {}
        with ExitStack() as stack:
            for round in range(self.rounds):
                for name in in_turn(names, round):
                    if name in row.failures or (round and name not in judged):
                        continue
                    entry = entries[name]
                    try:
                        if not round:
                            stack.callback(entry.player.close)
                            entry.count = entry.step or self.cores
                            self._turn(entry, entry.kind or warm_on or kind)
                        turn = self._full_turn(entry, entry.kind or kind)
                        reference = reference or turn.answers
                        ours, theirs = agreement.of_shared_files(turn.answers, reference)
                        if entry.inexact:
                            agreed = agreement.share(name, ours, theirs, entry.same)
                            shares[name] = min(agreed, shares.get(name, 1))
                            if agreed < LEAST_AGREEMENT:
                                raise DisagreementError(f"only {agreed:.0%} of its items agree")
                            row.agreement[name] = f"roughly, on {shares[name]:.1%}"
                        elif entry.same:
                            agreement.require(name, ours, theirs, entry.same)
                            row.agreement[name] = f"all {len(ours)}"
                    except (ContenderError, DisagreementError) as error:
                        row.failures[name] = str(error)
                        del row.figures[name], row.with_start[name]
                        continue
                    row.figures[name].append(rate := turn.items / (turn.ended - turn.began))
                    row.with_start[name].append(turn.items / (turn.ended - turn.asked))
                    print(f"{row.title}, round {round + 1}: {name} {rate:.4g}", file=sys.stderr)
        row.agreement[names[0]] = "the reference"
        return row

    def _full_turn(self, entry: Entry, kind: str) -> Turn:
        """A turn that proves too short is run again on more files."""
        least, step = TURN_SECONDS * self.scale, entry.step or self.cores
        while (seconds := (turn := self._turn(entry, kind)).ended - turn.began) < least:
            is_timed = seconds > TRIAL_SECONDS / 2
            wanted = 1.12 * least if is_timed else min(1.12 * least, TRIAL_SECONDS)
            entry.count = math.ceil(entry.count * wanted / seconds / step) * step
        return turn

    def _turn(self, entry: Entry, kind: str) -> Turn:
        turn = entry.player.turn(files := self.files(kind, entry.count))
        if entry.same and len(found := {file for file, _ in turn.answers}) != entry.count:
            raise DisagreementError(f"it gave rows for {len(found)} of {entry.count} files")
        for output in entry.must_find if turn.items > _FEW else ():
            if not any(any(outputs[output]) for outputs in turn.answers.values()):
                raise DisagreementError(f"it found no {output} at all")
        shutil.rmtree(files)
        return turn
