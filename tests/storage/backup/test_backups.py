import hashlib
import json
import shutil
import stat
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from sqlalchemy import select

import skerry
from skerry.access.projects import Actor, acting
from skerry.errors import ConflictError, UsageError
from skerry.scheduler.api.tokens import link_token
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.schema.uploads import upload_source
from skerry.storage import tokens
from skerry.storage.backup import taking
from skerry.storage.backup.restoring import restore
from skerry.storage.backup.taking import take
from skerry.storage.blobs import store_marks, uploads
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.storage.gc import collection, deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import control, leases
from skerry.storage.results import result_rows
from skerry.storage.tables import Base
from skerry.worker.jobs import runner
from tests.support import processes, queue
from tests.support.models import channel_means

COUNT = 6


@pytest.fixture
def site(tmp_path, monkeypatch, request):
    """Moves the test to another state folder and database, and gives a worker there."""
    monkeypatch.setattr(runner, "SHORT_SECONDS", 0)

    def move_to(name, kind="sqlite"):
        monkeypatch.setenv("SKERRY_HOME", str(tmp_path / name))
        monkeypatch.delenv("SKERRY_DATABASE_URL", raising=False)
        if kind == "postgresql":
            server = request.getfixturevalue("postgres")
            monkeypatch.setenv("SKERRY_DATABASE_URL", url := server.new_database())
            request.addfinalizer(lambda: server.drop_database(url))
        worker = runner.Runner(Settings.load(), "worker", parse_device("cpu"), 1)
        request.addfinalizer(worker.database.close)
        return worker

    return move_to


def begin_job(worker, folder, *, queue="cpu"):
    """Uploaded images, image N all of the value N, whose inverses are artifacts."""
    folder.mkdir()
    sources = []
    for number in range(COUNT):
        cv2.imwrite(str(draft := folder / "draft.png"), np.full((8, 8, 3), number, np.uint8))
        digest = f"sha256:{hashlib.sha256(draft.read_bytes()).hexdigest()}"
        uploads.add_media(worker.database, UploadStore(worker.artifacts), draft, digest)
        sources.append(upload_source(digest, f"{number}.png"))
    image = skerry.Image("image")
    outputs = {"inverse": skerry.ops.bitwise_not(image), "means": skerry.ops.infer("net", image)}
    channel_means(folder / "net.onnx")
    spec = JobSpec.parse(
        {
            "graph": json.loads(skerry.Graph([image], outputs).to_json()),
            "inputs": sources,
            "networks": {"net": {"model": folder / "net.onnx", "backend": "onnxruntime"}},
        }
    )
    job = submit(worker.database, spec, queue=queue).id
    plan(worker.database, job, spec, 60)
    assert worker.run_next(job_id=job).ok == 1
    return job


@pytest.mark.parametrize(
    ("old_kind", "new_kind"),
    [("sqlite",) * 2, ("postgresql",) * 2, ("sqlite", "postgresql"), ("postgresql", "sqlite")],
)
def test_a_job_that_was_under_way_finishes_elsewhere(site, tmp_path, old_kind, new_kind):
    old = site("old", old_kind)
    job = begin_job(old, tmp_path / "sent")
    app = tokens.create(old.database, "app")
    (tmp_path / "old/webhook-secret").write_text("signing")
    assert leases.claim(old.database, "busy", 3600, job_id=job)
    with link_token(Settings.load()) as link:
        take(Settings.load(), tmp_path / "backup")
        assert tokens.find(old.database, link)
    for gone in ("old", "sent"):
        shutil.rmtree(tmp_path / gone)

    new = site("new 'é'", new_kind)
    restore(Settings.load(), tmp_path / "backup")
    assert jobs.get(new.database, job).counts.ok == 1
    while new.run_next(queue="cpu"):
        pass
    collection.collect(new.database, new.artifacts, None, dry_run=False)

    ended = jobs.get(new.database, job)
    rows = {Path(row["source"]).stem: row for row in result_rows.stream(new.database, job)}
    assert (ended.state, ended.counts.ok, sorted(rows)) == ("succeeded", COUNT, list("012345"))
    for number, row in rows.items():
        artifact = Path(row["outputs"]["inverse"]["artifact"])
        assert artifact.is_relative_to(tmp_path / "new 'é'")
        assert (cv2.imread(str(artifact)) == 255 - int(number)).all()
        assert np.ravel(row["outputs"]["means"]).tolist() == [int(number)] * 3
    assert tokens.find(new.database, link) is None
    assert tokens.find(new.database, app).name == "app"
    assert (tmp_path / "new 'é'/webhook-secret").read_text() == "signing"
    with store_marks.users(new.artifacts, new.database) as users:
        assert users == ([], False)
    later = queue.new_job(new.database, queue.names(1))
    assert queue.commit(new.database, queue.claim(new.database))
    assert jobs.get(new.database, later).state == "succeeded"


def test_each_project_gets_its_own_uploads_back(site, tmp_path):
    old, digest = site("old"), f"sha256:{hashlib.sha256(b'photo').hexdigest()}"
    (draft := tmp_path / "draft").write_bytes(b"photo")
    with acting(Actor("retail")):
        uploads.add_media(old.database, UploadStore(old.artifacts), draft, digest)
    take(Settings.load(), tmp_path / "backup")

    new = site("new")
    restore(Settings.load(), tmp_path / "backup")

    with UploadStore(new.artifacts, "retail").open(digest) as file:
        assert file.read() == b"photo"
    assert UploadStore(new.artifacts, "default").lost(digest)


def test_every_table_comes_back_from_postgresql_as_it_was(site, tmp_path):
    def content(database):
        with database.read() as connection:
            return {
                table.name: sorted(map(repr, connection.execute(select(table))))
                for table in Base.metadata.sorted_tables
            }

    old = site("old", "postgresql")
    job = queue.new_job(old.database, ['/é\\ "x".jpg'], values={"b": None, "a": [1e23, 0.1]})
    queue.commit(old.database, queue.claim(old.database), z=None, a=[1.5, "\n"])
    assert jobs.get(old.database, job).state == "succeeded"
    take(Settings.load(), tmp_path / "backup")

    new = site("new", "postgresql")
    restore(Settings.load(), tmp_path / "backup")

    assert content(new.database) == content(old.database)


def test_commits_during_a_backup_of_postgresql_are_left_out_whole(site, tmp_path, monkeypatch):
    old = site("old", "postgresql")
    job = queue.new_job(old.database, queue.names(3))
    queue.commit(old.database, queue.claim(old.database))
    table = taking.table_copy.table

    def commit_midway(name, *columns):
        if name == "result_rows":
            assert queue.commit(old.database, queue.claim(old.database))
        return table(name, *columns)

    with monkeypatch.context() as patch:
        patch.setattr(taking.table_copy, "table", commit_midway)
        take(Settings.load(), tmp_path / "backup")
    new = site("new")
    restore(Settings.load(), tmp_path / "backup")
    while lease := queue.claim(new.database):
        queue.commit(new.database, lease)

    assert [row["source"] for row in result_rows.stream(new.database, job)] == queue.names(3)
    assert jobs.get(new.database, job).counts.ok == 3


def test_a_job_that_is_deleted_during_the_backup_leaves_no_gap(site, tmp_path, monkeypatch):
    old = site("old")
    job = begin_job(old, tmp_path / "sent")
    failing = taking.contents.failing

    def delete_first(step, names):
        if artifacts := list((tmp_path / "old/artifacts").glob("??/*.png")):
            control.cancel(old.database, job)
            deletion.delete_job(old.database, job)
            artifacts[0].unlink()
        return failing(step, names)

    monkeypatch.setattr(taking.contents, "failing", delete_first)
    manifest = take(Settings.load(), tmp_path / "backup")

    assert (manifest.jobs, manifest.missing) == (0, [])


@pytest.mark.parametrize("part", ["skerry.db", "files/*/*.png", "files/*/*[!g]"])
def test_a_damaged_backup_restores_no_job(site, tmp_path, part):
    begin_job(site("old"), tmp_path / "sent")
    take(Settings.load(), tmp_path / "backup")
    damaged = next((tmp_path / "backup").glob(part))
    damaged.write_bytes(damaged.read_bytes()[:-1])
    new = site("new")

    with pytest.raises(UsageError, match=f"{damaged.name} is missing or damaged"):
        restore(Settings.load(), tmp_path / "backup")

    assert jobs.latest(new.database, 1) == []


def test_nothing_is_overwritten(site, tmp_path):
    old = site("old")
    queue.new_job(old.database, queue.names(1))
    (tmp_path / "backup").mkdir()
    take(Settings.load(), tmp_path / "backup")

    assert stat.S_IMODE((tmp_path / "backup").stat().st_mode) == 0o700
    with pytest.raises(ConflictError, match="exists"):
        take(Settings.load(), tmp_path / "backup")
    with pytest.raises(ConflictError, match="has jobs"):
        restore(Settings.load(), tmp_path / "backup")
    with pytest.raises(UsageError, match=r"has no backup\.json"):
        restore(Settings.load(), tmp_path / "old")
    with pytest.raises(UsageError, match="there is no database"):
        take(Settings(home=tmp_path / "typo"), tmp_path / "other")


def test_the_commands_tell_of_lost_files_and_of_interrupted_runs(site, tmp_path, monkeypatch):
    job = begin_job(site("old"), tmp_path / "sent", queue=None)
    next((tmp_path / "old/artifacts").glob("??/*.png")).unlink()

    taken = processes.skerry("backup", tmp_path / "backup", status=3)
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path / "new"))
    processes.skerry("restore", tmp_path / "backup", status=3)

    assert "1 job and 6 stored files" in taken.stderr
    assert "lacked 1 of the files" in taken.stderr
    with closing(Database(Settings.load().database())) as database:
        assert "was interrupted" in jobs.get(database, job).error
