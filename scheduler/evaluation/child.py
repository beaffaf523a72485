"""The program that answers one request, and ends. So its time and memory are never the API's."""

import json
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from skerry._internal.gc_freeze import expect_many_objects
from skerry.access.policy import confined
from skerry.access.projects import Actor, acting
from skerry.analysis.diff.jobs import compare_jobs
from skerry.analysis.evaluation.renumbering import renumbered
from skerry.errors import SkerryError, explaining_disks
from skerry.scheduler.evaluation import item_index, requests, stored
from skerry.schema.export_formats import FORMATS
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from skerry.worker.interface.sources import open_source


def answer(database: Database, question: requests.Question, folder: Path) -> Iterable[bytes]:
    match question:
        case requests.Evaluate(job, scoring, limit):
            scored = stored.evaluate(database, job, scoring)
            item_index.write(folder / requests.ITEMS, scored.outcomes)
            return [to_json(scored.report(limit))]
        case requests.Compare(a, b, scoring, limit):
            return [to_json(stored.compare(database, a, b, scoring, limit))]
        case requests.Differ(a, b, rules, limit):
            both = jobs.get(database, a), jobs.get(database, b)
            found = compare_jobs(*both, partial(result_rows.stream, database), rules, limit)
            return [to_json(found, inf_nan_mode="null")]
        case requests.Export(ids, only, scoring, most):
            from skerry.scheduler.exports import formats  # It loads the graph compiler.

            artifacts = ArtifactStore(os.environ["SKERRY_ARTIFACTS"])
            several = [jobs.get(database, each) for each in ids]
            selection = formats.select_several(database, artifacts, several, only, most)
            return renumbered(formats.stream(selection, FORMATS["coco"]), scoring, open_source)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    request: requests.Request = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    expect_many_objects()
    folder = Path(request.folder)
    try:
        with explaining_disks(), acting(Actor(request.policy.project)), confined(request.policy):
            database = Database(request.database_url, prepare=False)
            with (folder / requests.ANSWER).open("wb") as file:
                file.writelines(answer(database, request.question, folder))
    except SkerryError as error:
        (folder / requests.ERROR).write_text(json.dumps([error.code, str(error)]))
    os._exit(0)  # Freeing millions of objects one by one would take seconds.


if __name__ == "__main__":
    main()
