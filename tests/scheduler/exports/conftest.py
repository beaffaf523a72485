import json

import pytest

from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from skerry.storage.results.result_rows import Provenance
from tests.support.api import open_api
from tests.support.queue import claim


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("exports")) as opened:
        yield opened


@pytest.fixture
def job_of(api):
    """Stores rows, one for each source, as those of a job that has ended."""

    def make(rows, roles=None, graph=None, columns=None, **spec):
        names = dict.fromkeys(name for row in rows for name in row.outputs or ())
        document = (
            graph.to_json() if graph else json.dumps({"outputs": [{"name": n} for n in names]})
        )
        digest, database = f"sha256:{abs(hash(document))}", api.database
        job = jobs.create(
            database, JobSpec(graph=digest, **spec), document, queue="cpu", roles=roles
        )
        by_source = {row.source: row for row in rows}
        columns = dict.fromkeys(by_source) | (columns or {})
        planning.add_sources(database, job.id, columns, {}, last=True, lease_seconds=60)
        made = Provenance(digest, True, "cpu", "worker", {}, {})
        while lease := claim(database):
            some = [by_source[source] for source in lease.sources]
            commits.commit(database, lease, commits.Outcome(some, made, len(some), 0.0001))
        return job.id

    return make


@pytest.fixture
def export(api):
    def get(job_id, format, **params):
        answer = api.http.get(f"/v1/jobs/{job_id}/export", params={"format": format, **params})
        assert answer.status_code == 200, answer.text
        return answer.content

    return get
