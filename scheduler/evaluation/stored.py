"""Scores the jobs of a database that is at hand."""

import json

from skerry.analysis.evaluation import comparing, items, scoring
from skerry.schema.evaluations import Comparison, Scoring
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from skerry.worker.interface.sources import open_source


def evaluate(database: Database, job_id: str, asked: Scoring) -> scoring.Scored:
    return scoring.evaluate(_findings(database, job_id), asked, open_source)


def compare(database: Database, a: str, b: str, asked: Scoring, limit: int | None) -> Comparison:
    old, new = _findings(database, a), _findings(database, b)
    return comparing.compare(old, new, asked, open_source, limit)


def _findings(database: Database, job_id: str) -> items.Findings:
    job = jobs.get(database, job_id)
    graph = json.loads(graphs.document(database, job.graph))
    return items.of_job(job, result_rows.stream(database, job.id), graph)
