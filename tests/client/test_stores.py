"""Uploads on either database, and under an artifact root that is a URL."""

import hashlib

import pytest

from skerry.schema.uploads import upload_source
from skerry.storage.blobs import uploads
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.storage.gc import collection
from tests.support.queue import new_job


def test_a_remote_store_keeps_what_a_job_has_listed(database_url, tmp_path, monkeypatch):
    database, artifacts = Database(database_url), ArtifactStore(f"memory://{tmp_path}")
    store, digests = UploadStore(artifacts), []
    for data in (b"listed", b"spare"):
        (tmp_path / "draft").write_bytes(data)
        digests.append(f"sha256:{hashlib.sha256(data).hexdigest()}")
        uploads.add_media(database, store, tmp_path / "draft", digests[-1])
    uploads.add_model(database, digests[1], {"model.onnx": tmp_path / "draft"})
    assert uploads.keep_model(database, digests[1]) == {"model.onnx": digests[1]}
    new_job(database, [upload_source(digests[0], "a.jpg")])
    monkeypatch.setattr(uploads, "GRACE_SECONDS", -5)

    collection.collect(database, artifacts, None, dry_run=False)

    assert uploads.keep_media(database, store, digests) == {digests[0]}
    assert uploads.keep_model(database, digests[1]) is None
    assert store.open(digests[0]).read() == b"listed"
    with pytest.raises(FileNotFoundError):
        store.open(digests[1])
    database.close()
