"""A store knows its databases, and gc removes no file of one that it cannot ask."""

import hashlib
import os
import shutil
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

import pytest

from skerry.errors import ConflictError
from skerry.storage.blobs import store_marks, uploads
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.store_marks import MarkedStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.storage.gc import collection, deletion
from tests.support.queue import claim, commit, names, new_job
from tests.support.s3 import s3  # noqa: F401


@pytest.fixture
def sqlite(tmp_path):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(closing(Database(f"sqlite:///{tmp_path / name}")))


@pytest.fixture
def root(tmp_path):
    return str(tmp_path / "artifacts")


def run(database, store, data):
    """A finished job, and its one artifact, which is old."""
    job_id, path = new_job(database, names(1)), store.put(data, ".png")
    commit(database, claim(database), mask={"artifact": path})
    if "://" not in path:
        os.utime(path, (1e9, 1e9))
    return job_id, Path(path)


def gc(database, root):
    return collection.collect(database, ArtifactStore(root), None, dry_run=False)


def test_gc_on_another_database_spares_the_files_of_this_one(database, sqlite, root):
    _, theirs = run(database, MarkedStore(root, database), b"theirs")
    other = sqlite("other.db")
    job_id, ours = run(other, MarkedStore(root, other), b"ours")
    deletion.delete_job(other, job_id)

    if database.dialect.name == "postgresql":
        with pytest.raises(ConflictError, match=r"postgresql.*Set SKERRY_DATABASE_URL"):
            gc(other, root)
    collector = database if database.dialect.name == "postgresql" else other

    assert gc(collector, root).artifacts == 1
    assert (theirs.exists(), ours.exists()) == (True, False)


def test_a_database_that_is_made_anew_must_claim_the_store(sqlite, root, tmp_path):
    first = sqlite("skerry.db")
    _, path = run(first, MarkedStore(root, first), b"mask")
    first.close()
    (tmp_path / "skerry.db").unlink()
    second = sqlite("skerry.db")

    with pytest.raises(ConflictError, match=r"an earlier database at .*skerry db claim"):
        gc(second, root)
    assert path.exists()
    store_marks.claim(ArtifactStore(root), second)
    assert gc(second, root).artifacts == 1


def test_a_moved_database_keeps_its_store_and_a_copy_does_not_take_it(sqlite, root, tmp_path):
    first = sqlite("first.db")
    job_id, path = run(first, MarkedStore(root, first), b"mask")
    first.close()
    shutil.copy(tmp_path / "first.db", tmp_path / "copy.db")
    deletion.delete_job(copy := sqlite("copy.db"), job_id)

    assert gc(copy, root).artifacts == 0
    (tmp_path / "first.db").unlink()
    assert (gc(copy, root).artifacts, path.exists()) == (1, False)


def test_a_copy_of_a_postgresql_database_does_not_take_the_originals_store(postgres, root):
    url = postgres.new_database()
    with closing(Database(url)) as original:
        job_id, path = run(original, MarkedStore(root, original), b"mask")
    with closing(Database(url.replace("127.0.0.1", "localhost"))) as by_another_name:
        assert gc(by_another_name, root).artifacts == 0

    with closing(Database(postgres.new_database(f"TEMPLATE {url.rpartition('/')[2]}"))) as copy:
        deletion.delete_job(copy, job_id)
        with pytest.raises(ConflictError, match=r"another copy of this database.*skerry db claim"):
            gc(copy, root)
        assert path.exists()
        store_marks.claim(ArtifactStore(root), copy)
        assert gc(copy, root).artifacts == 1


@pytest.mark.parametrize("marks_first", [False, True])
def test_an_unmarked_store_goes_only_to_a_database_that_accounts_for_it(sqlite, root, marks_first):
    owner, stranger = sqlite("owner.db"), sqlite("stranger.db")
    job_id, path = run(owner, ArtifactStore(root), b"from before marks")
    if marks_first:
        run(stranger, MarkedStore(root, stranger), b"new")

    with pytest.raises(ConflictError, match="left no mark"):
        gc(stranger, root)
    assert gc(owner, root).artifacts == gc(stranger, root).artifacts == 0
    deletion.delete_job(owner, job_id)
    assert (gc(owner, root).artifacts, path.exists()) == (1, False)


def test_an_upload_stays_while_another_database_has_it(sqlite, root, tmp_path, monkeypatch):
    first, second, digest = sqlite("a.db"), sqlite("b.db"), hashlib.sha256(b"x").hexdigest()
    for database in (first, second):
        (draft := tmp_path / "draft").write_bytes(b"x")
        uploads.add_media(database, UploadStore(ArtifactStore(root)), draft, f"sha256:{digest}")
    monkeypatch.setattr(uploads, "GRACE_SECONDS", -60)
    file = Path(root, "uploads", digest[:2], digest)

    assert (gc(first, root).uploads, file.exists()) == (0, True)
    assert (gc(second, root).uploads, file.exists()) == (1, False)


def test_a_bucket_knows_its_database(s3, sqlite, tmp_path):  # noqa: F811
    root, first = f"s3://{s3.bucket}/artifacts", sqlite("first.db")
    run(first, MarkedStore(root, first), b"mask")
    first.close()
    (tmp_path / "first.db").unlink()  # As if it were on another machine.

    with pytest.raises(ConflictError, match=r"first\.db"):
        gc(second := sqlite("second.db"), root)
    assert store_marks.claim(ArtifactStore(root), second) == [f"the database {first.name}"]
    gc(second, root)


def test_a_file_in_a_bucket_that_a_running_job_stores_again_is_not_lost(s3, sqlite, monkeypatch):  # noqa: F811
    root, database = f"s3://{s3.bucket}/artifacts", sqlite("skerry.db")
    store = MarkedStore(root, database)
    wanted, _ = store.put(b"wanted", ".png"), store.put(b"unwanted", ".png")
    new_job(database, names(1))
    lease = claim(database)
    monkeypatch.setattr(collection, "MARGIN", timedelta(hours=-1))  # As if stored after the check.

    assert gc(database, root).artifacts == 2
    commit(database, lease, mask={"artifact": wanted})

    with store.open(wanted.rpartition("/")[2])[0] as file:
        assert file.read() == b"wanted"
    gc(database, root)
    keys = [each["Key"] for each in s3.client.list_objects_v2(Bucket=s3.bucket)["Contents"]]
    assert [f"s3://{s3.bucket}/{key}" for key in keys if ".png" in key] == [wanted]
