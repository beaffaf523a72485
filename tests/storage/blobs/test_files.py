"""Models and values travel through the database."""

import hashlib
import random
from pathlib import Path

import pytest
from sqlalchemy import text

from skerry.errors import JobError
from skerry.schema.job import JobSpec
from skerry.storage.blobs import files
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.gc import collection
from skerry.storage.jobs import jobs
from skerry.worker.jobs.pipeline import job_files
from tests.support.queue import DIGEST

WEIGHTS = random.Random(1).randbytes(2 * files.PIECE_BYTES + 5)


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "net.xml").write_text('<layer type="Const"/>')
    (tmp_path / "net.bin").write_bytes(WEIGHTS)
    (tmp_path / "mask.png").write_bytes(b"mask")
    networks = {"net": {"model": str(tmp_path / "net.xml")}, "hub": {"model": "hf://a/b/c.onnx"}}
    values = {"mask": {"file": str(tmp_path / "mask.png")}}
    return JobSpec.parse({"graph": DIGEST, "networks": networks, "values": values})


def submit(database, spec):
    sent = job_files.send(database, spec, {"mask": spec.values["mask"]["file"]})
    return jobs.create(database, spec, "{}", queue="cpu", files=sent).id


def run_sql(database, statement):
    with database.write() as connection:
        result = connection.execute(text(statement))
        return result.scalars().all() if result.returns_rows else None


def test_a_worker_gets_the_files_as_they_were_at_submission(database, spec, tmp_path):
    job_id = submit(database, spec)
    (tmp_path / "net.bin").write_bytes(b"retrained")
    (tmp_path / "mask.png").unlink()

    local = job_files.with_copies(spec, job_files.receive(database, job_id, tmp_path / "cache"))

    assert Path(local.networks["net"].model).with_suffix(".bin").read_bytes() == WEIGHTS
    assert Path(local.values["mask"]["file"]).read_bytes() == b"mask"
    assert local.networks["hub"].model == "hf://a/b/c.onnx"


def test_content_is_stored_once(database, spec):
    submit(database, spec)
    submit(database, spec)

    assert run_sql(database, "SELECT count(*) FROM blob_pieces") == [3 + 1 + 1]


def test_a_damaged_cache_is_fetched_again(database, spec, tmp_path):
    job_id = submit(database, spec)
    job_files.receive(database, job_id, tmp_path / "cache")
    (copy,) = (tmp_path / "cache").rglob("net.bin")
    copy.write_bytes(b"cut")

    job_files.receive(database, job_id, tmp_path / "cache")

    assert copy.read_bytes() == WEIGHTS


def test_a_damaged_copy_in_the_database_is_refused_and_stored_afresh(database, spec, tmp_path):
    job_id = submit(database, spec)
    run_sql(database, "DELETE FROM blob_pieces WHERE number = 2")

    with pytest.raises(JobError, match=r"net\.bin is damaged"):
        job_files.receive(database, job_id, tmp_path / "cache")

    assert not list((tmp_path / "cache").rglob("*net.bin*"))
    assert job_files.receive(database, submit(database, spec), tmp_path / "cache")


def test_missing_weights_are_named_at_submission(database, spec, tmp_path):
    (tmp_path / "net.bin").unlink()

    with pytest.raises(JobError, match=r"networks\.net\.model: cannot read .*net\.bin"):
        submit(database, spec)


def test_gc_takes_only_old_files_that_no_job_needs(database, spec, tmp_path):
    submit(database, spec)
    for name in ("old", "new"):
        run_sql(database, "UPDATE blobs SET used = 0")
        (tmp_path / name).write_text(name)
        files.store(database, tmp_path / name)
    store = ArtifactStore(str(tmp_path / "artifacts"))

    counts = [collection.collect(database, store, None, dry_run=dry).files for dry in (True, False)]

    assert counts == [1, 1]
    left = run_sql(database, "SELECT DISTINCT digest FROM blob_pieces")
    assert len(left) == 4
    assert f"sha256:{hashlib.sha256(b'old').hexdigest()}" not in left
