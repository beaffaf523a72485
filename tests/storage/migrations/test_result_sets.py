"""A database in which each job had its own rows moves to shared sets, whole or not at all."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, insert, text

from skerry.errors import UsageError
from skerry.schema.records import ResultFilter
from skerry.storage import migrations
from skerry.storage.db.database import Database, now
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, control
from skerry.storage.results import origins, result_index, result_rows, result_terms
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import DIGEST, PROVENANCE, claim, commit, new_job

ROLES = {"labels": "labels", "scores": "scores"}
FRAMES = {"\ufffeframes": {"0": {"n": 0}, "5": {"n": 5}}}
QUERIES = [
    "SELECT item_id, job_id, job_name, source, frame, time, width, height, status, error, "
    "detections, outputs, columns, decode_ms, run_ms FROM items ORDER BY item_id",
    "SELECT item_id, job_id, job_name, source, frame, time, number, label, score, x, y, width, "
    "height FROM detections ORDER BY item_id, number",
    "SELECT id, job_id, source, frame, run_ms, provenance_id FROM results ORDER BY id",
    "SELECT job_id, number, source, fingerprint, address FROM sources ORDER BY 1, 2",
]
KILLED = """
import os, signal, sys
from sqlalchemy import Engine, event
from skerry.storage.db.database import Database

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if "DROP TABLE results" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

Database(sys.argv[1])
"""


class Old:
    """Writes rows as the code of an earlier revision did."""

    def __init__(self, connection, revision):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, revision)
        self.connection, self.tables = connection, MetaData()
        self.tables.reflect(connection)
        self.add("graphs", digest=DIGEST, document="{}")
        self.add("provenance", id="p", graph_digest=DIGEST, networks={}, libraries={})

    def add(self, name, /, **values):
        table = self.tables.tables[name]
        blanks = {"datetime": now(), "str": "", "bool": False}
        for column in table.columns:
            if not (column.nullable or column.server_default or column.name in ("id", *values)):
                values[column.name] = blanks.get(column.type.python_type.__name__, 0)
        known = {key: value for key, value in values.items() if key in table.c}
        return self.connection.execute(insert(table).values(known)).inserted_primary_key[0]

    def job(self, job, rows, *, state="succeeded", columns=None):
        failed = sum(frame < 0 for _, frame in rows)
        sources = list(dict.fromkeys(source for source, _ in rows))
        counts = {"ok": len(rows) - failed, "failed": failed, "indexed": len(rows)}
        counts |= {"sources": len(sources), "sources_done": len(sources) - (state == "running")}
        spec = {"graph_digest": DIGEST, "spec": {"graph": DIGEST}, "roles": ROLES, "queue": "cpu"}
        self.add("jobs", id=job, name=job, state=state, listed=True, **spec, **counts)
        for number, source in enumerate(sources):
            its = {"columns": FRAMES if source == "/named" else columns, "fingerprint": "1:2:3"}
            self.add("sources", job_id=job, number=number, source=source, **its)
        for source, frame in rows:
            place = {"job_id": job, "source": source, "frame": frame}
            row = {"status": "failed", "error": "it is damaged"} if frame < 0 else {"status": "ok"}
            if frame >= 0:
                row["outputs"] = {"labels": ["cat"], "scores": [0.5]}
                row["detections"] = [["cat", 0.5]]
            if its := {"n": frame} if source == "/named" else columns:
                row["columns"] = its
            row_id = self.add("results", **place, **row, provenance_id="p", run_ms=1.5)
            filed = {0: 0.5, result_terms.of_label("cat"): 0.5}
            if frame < 0:
                filed = dict.fromkeys([-1, result_terms.of_cause("it is damaged")])
            for term, score in filed.items() if "result_terms" in self.tables.tables else ():
                self.add("result_terms", **place, term=term, score=score, result_id=row_id)


def answers(database):
    with database.read() as connection:
        found = [connection.execute(text(query)).all() for query in QUERIES]

    def parsed(value):
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else value

    return [[[parsed(value) for value in row] for row in rows] for rows in found]


def places(database, job, **only):
    rows = result_rows.stream(database, job, ResultFilter.parse(**only))
    return [(row["source"], row["frame"]) for row in rows]


ROWS = [("/a", 0), ("/bad", -1), ("/named", 0), ("/named", 5), ("/v", 0), ("/v", 1), ("/v", 2)]


@pytest.fixture
def before(database_url):
    """Two nights with equal rows, and a third that is in the middle of the video."""
    with closing(Database(database_url, prepare=False)) as database:
        with database.write() as connection:
            old = Old(connection, "0015")
            old.job("first", ROWS)
            old.job("second", ROWS, columns={"camera": "north"})
            old.job("third", ROWS, state="running")
            old.add("checksums", job_id="third", start=0, stop=2, checksums="abc,")
            segment = {"segment": {"n": 0}, "share": 1, "next_frame": 3, "state": "pending"}
            old.add("chunks", job_id="third", start=3, stop=4, **segment)
        return answers(database)


def test_copies_become_shared_and_a_running_job_goes_on(database_url, before):
    with closing(Database(database_url)) as database:
        assert answers(database) == before
        with database.read() as connection:
            stored = connection.scalar(text("SELECT count(*) FROM result_rows"))
        # Each keeps its failure. The third also keeps its video, and a file with a checksum.
        assert stored == len(ROWS) + 1 + 5
        assert origins.of_source(database, "third", "/a").checksum == "abc"

        page = result_rows.page(database, "third", None, 100)
        more = [NewResult("/v", 3, outputs={"labels": ["cat"], "scores": [0.5]})]
        assert commits.commit(database, claim(database), commits.Outcome(more, PROVENANCE, 1, 1))
        later = result_rows.page(database, "third", page["cursor"], 100)["results"]
        deletion.delete_job(database, "first")
        control.retry(database, "second")
        commit(database, claim(database))
        new = new_job(database, ["/new"])
        commit(database, claim(database))

        assert (len(page["results"]), [row["frame"] for row in later]) == (len(ROWS), [3])
        assert jobs.get(database, "third").state == "succeeded"
        assert places(database, "third", cause="it is damaged") == [("/bad", -1)]
        assert places(database, "third", label="cat") == [ROWS[0], *ROWS[2:], ("/v", 3)]
        assert places(database, "second", status="ok") == [ROWS[0], ("/bad", 0), *ROWS[2:]]
        assert places(database, new) == [("/new", 0)]


def test_a_migration_that_is_killed_loses_nothing_and_runs_again(database_url, before):
    killed = subprocess.run([sys.executable, "-c", KILLED, database_url])

    assert killed.returncode == -signal.SIGKILL
    for prepare in (False, True):
        with closing(Database(database_url, prepare=prepare)) as database:
            assert answers(database) == before


def test_rows_from_before_the_index_are_found(database_url):
    with closing(Database(database_url, prepare=False)) as database, database.write() as connection:
        Old(connection, "0007").job("old", ROWS[:2])

    with closing(Database(database_url)) as database:
        assert places(database, "old", status="ok") == [("/a", 0)]
        assert places(database, "old", cause="it is damaged") == [("/bad", -1)]
        assert [each.count for each in result_index.summary(database, "old").failures] == [1]
        with pytest.raises(UsageError, match=r"roles: \{OUTPUT: labels\}"):
            places(database, "old", label="cat")
