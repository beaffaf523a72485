"""One table tells who needs each blob."""

import hashlib
import json
from datetime import datetime

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, inspect, select, text

from skerry.access.projects import Actor, acting
from skerry.schema.schedules import DatasetSpec
from skerry.storage import migrations
from skerry.storage.blobs import files, references, uploads
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.gc import collection, deletion
from skerry.storage.schedules import datasets
from skerry.storage.tables import Base, BlobKind, ReferenceRow
from tests.support.queue import DIGEST, claim, commit, new_job

PHOTO, OTHER = "ab" * 32, "cd" * 32
SOURCE = f"upload://{PHOTO}/a.jpg"


def holders(database, kind, digits):
    with database.read() as connection:
        found = references.holders_of(connection, kind, f"sha256:{digits}")
    return sorted((holder.kind, holder.name) for holder in found)


def save_dataset(database, source):
    datasets.save(database, DatasetSpec(name="set", inputs=[source]), policy=None, replace=True)


def test_an_upload_leads_to_all_that_names_it_for_as_long_as_that_exists(database):
    job_id = new_job(database, [SOURCE], inputs=[SOURCE])
    commit(database, claim(database))
    save_dataset(database, SOURCE)
    assert holders(database, "upload", PHOTO) == [
        ("dataset", "set"),
        ("job", job_id),
        ("source", ""),
    ]

    deletion.delete_job(database, job_id)
    save_dataset(database, f"upload://{OTHER}/b.jpg")

    assert holders(database, "upload", PHOTO) == []
    assert holders(database, "upload", OTHER) == [("dataset", "set")]


def test_gc_drops_only_the_references_whose_holders_are_gone(database, tmp_path, monkeypatch):
    monkeypatch.setattr("skerry.storage.gc.references.ROWS_AT_ONCE", 1)
    ids = []
    for digits in (PHOTO, OTHER):
        ids.append(new_job(database, [f"/{digits}.jpg"], inputs=[SOURCE]))
        commit(database, claim(database), image={"artifact": f"/anywhere/{digits}.png"})
    deletion.delete_job(database, ids[0])

    collection.collect(database, ArtifactStore(str(tmp_path / "store")), None, dry_run=False)

    with database.read() as connection:
        left = connection.execute(select(ReferenceRow.holder, ReferenceRow.digest)).all()
    assert sorted(left) == [("job", f"sha256:{PHOTO}"), ("result_set", f"sha256:{OTHER}")]


def test_a_nightly_rerun_adds_no_reference_for_each_upload(database):
    for _ in range(3):
        new_job(database, [SOURCE])

    assert holders(database, "upload", PHOTO) == [("source", "")]


@pytest.fixture
def earlier(database):
    """Runs SQL on the tables as they were before there was one list of blobs."""
    with database.write() as connection:
        for view in inspect(connection).get_view_names():
            connection.execute(text(f"DROP VIEW {view}"))
        Base.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE skerry_version"))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", migrations.__path__[0])
        command.upgrade(config, "0017")

    def run(sql, **values):
        with database.write() as connection:
            connection.execute(text(sql), values)

    return run


def add_row(database, name, **values):
    """To the table as it is now. Columns that need a value get a blank one."""
    with database.write() as connection:
        table = Table(name, MetaData(), autoload_with=connection)
        for column in table.c:
            if not (column.nullable or column.name in values):
                kind = column.type.python_type
                values[column.name] = datetime(2026, 3, 1) if kind is datetime else kind()
        connection.execute(table.insert(), values)


def test_stored_files_and_all_references_to_them_are_migrated(database, earlier, tmp_path):
    weights = f"sha256:{hashlib.sha256(b'weights').hexdigest()}"
    model = f"sha256:{OTHER}"
    earlier("INSERT INTO files (digest, size, complete, used) VALUES (:d, 7, TRUE, 0)", d=weights)
    earlier(
        "INSERT INTO file_pieces (digest, number, data) VALUES (:d, 0, :b)", d=weights, b=b"weights"
    )
    parts = json.dumps({"model.onnx": weights})
    earlier(f"INSERT INTO models (digest, parts, used) VALUES (:d, '{parts}', 0)", d=model)
    user, spec = "user", {"graph": DIGEST, "networks": {"net": {"model": model}}}
    add_row(database, "graphs", digest=DIGEST)
    add_row(
        database, "jobs", id=user, graph_digest=DIGEST, spec=spec, files={model: json.loads(parts)}
    )
    add_row(database, "source_entries", id=1, source=SOURCE)
    add_row(database, "result_sets", id=1, source=SOURCE)
    outputs = {"image": {"artifact": f"/anywhere/{PHOTO}.png"}}
    add_row(database, "result_rows", id=1, set_id=1, outputs=outputs)

    with database.write() as connection:
        migrations.migrate(connection)

    files.fetch(database, weights, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"weights"
    assert uploads.keep_model(database, model) == {"model.onnx": weights}
    assert holders(database, BlobKind.FILE, weights[7:]) == [("job", user), ("model", model)]
    assert holders(database, BlobKind.MODEL, OTHER) == [("job", user)]
    assert holders(database, BlobKind.UPLOAD, PHOTO) == [("source", "")]
    assert holders(database, BlobKind.ARTIFACT, PHOTO) == [("result_set", "")]
    with acting(Actor("default")):
        assert [(each.digest, each.size) for each in uploads.listed(database, "", 9)] == [
            (model, 7)
        ]
