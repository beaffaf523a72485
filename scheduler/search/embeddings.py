"""Opens the embeddings of jobs, and refuses those that cannot be compared with each other."""

from collections.abc import Sequence
from dataclasses import dataclass

from skerry._internal.validation import quote, suggest
from skerry.errors import UsageError
from skerry.schema.records import Job
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.search.index import Allowance, Index, open_index
from skerry.worker.interface.embedders import tag_of


@dataclass(frozen=True)
class Embeddings:
    job: Job
    output: str
    index: Index


def open_all(
    database: Database,
    artifacts: ArtifactStore,
    jobs: Sequence[Job],
    output: str | None,
    allowance: Allowance,
) -> list[Embeddings]:
    """Those that have any. The last job sets the model, and is read first."""
    named = [(job, _output_of(job, output)) for job in jobs][::-1]
    opened = [Embeddings(*its, open_index(database, artifacts, *its, allowance)) for its in named]
    opened = [each for each in reversed(opened) if len(each.index)]
    if opened[1:]:
        last, model = opened[-1], _model_of(database, opened[-1])
        for each in reversed(opened[:-1]):
            if _model_of(database, each) != model:
                raise UsageError(_mismatch(each.job, last.job))
    return opened


def _output_of(job: Job, wanted: str | None) -> str:
    names = [name for name, role in job.roles.items() if role == "embedding"]
    if not names:
        raise UsageError(
            f"no output of job {job.id} has the role embedding. Run `skerry run embed` on its "
            "files, or add `roles: {OUTPUT: embedding}` to its job file"
        )
    choice = f"Choose with --output: {', '.join(map(quote, names))}"
    if wanted is None and names[1:]:
        raise UsageError(f"job {job.id} has several embeddings. {choice}")
    if wanted is not None and wanted not in names:
        fix = suggest(wanted, names) or f". {choice}"
        raise UsageError(f"output: job {job.id} has no embedding {quote(wanted)}{fix}")
    return wanted or names[0]


def _model_of(database: Database, its: Embeddings) -> tuple[object, ...]:
    def find() -> tuple[object, ...]:
        networks = its.job.networks
        if tag := tag_of(database, its.job, its.output):
            return its.index.length, networks[tag].digest
        return its.index.length, its.job.graph, *sorted(n.digest for n in networks.values())

    return its.index.remembered("model", None, find)


def _mismatch(old: Job, new: Job) -> str:
    if old.schedule and old.schedule == new.schedule:
        return (
            f"the schedule {old.schedule} had another model on {old.day} than on {new.day}, and "
            "their vectors cannot be compared. Take the days of one with --from and --to, or "
            "backfill the earlier ones"
        )
    return (
        f"the jobs {old.id} and {new.id} have different models, whose vectors cannot be compared. "
        "Run both with the same one"
    )
