import hashlib

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import false

from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.gc import references
from tests.support.queue import new_job

PHOTO = "ab" * 32


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_an_upload_is_needed_while_an_unlisted_jobs_manifest_names_it(database, tmp_path, suffix):
    source, draft = f"upload://{PHOTO}/é.jpg", tmp_path / "draft"
    if suffix == "csv":
        draft.write_text(f"path\n{source}", "utf-16")
    elif suffix == "parquet":
        pq.write_table(pa.table({"path": [source], "n": [1]}), draft, compression="gzip")
    else:
        book = openpyxl.Workbook()
        book.active.append([source])
        book.save(draft)
    digest = hashlib.sha256(draft.read_bytes()).hexdigest()
    store = UploadStore(ArtifactStore(str(tmp_path / "artifacts")))
    store.place(draft, f"sha256:{digest}")
    new_job(database, [], last=False, inputs=f"upload://{digest}/list.{suffix}")

    assert f"sha256:{PHOTO}" in references.needed(database, store, false())
