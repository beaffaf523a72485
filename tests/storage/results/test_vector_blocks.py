import json
import zlib

import numpy as np
from sqlalchemy import func, select, text

from skerry.storage.backup import table_copy
from skerry.storage.db.database import Database
from skerry.storage.gc import deletion
from skerry.storage.results import result_rows, vector_blocks
from skerry.storage.results.result_rows import NewResult
from skerry.storage.tables import VectorBlockRow
from tests.support.models import channel_means
from tests.support.vectors import embedded, job_of, run_embed, unit_vectors


def stored(database):
    """Each vector in the blocks, read as the reference page says."""
    found = {}
    with database.read() as connection:
        for block in connection.execute(select(VectorBlockRow)):
            ids = np.frombuffer(block.row_ids, "<i8")
            low = 3 * len(ids) * block.length
            planes = np.frombuffer(block.data[:low] + zlib.decompress(block.data[low:]), "u1")
            vectors = planes.reshape(4, -1).T.copy().view("<f4").reshape(len(ids), -1)
            found |= {(block.id, i): v.tolist() for i, v in zip(ids, vectors, strict=True)}
    return found


def outputs(database, job_id):
    return [row["outputs"] for row in result_rows.stream(database, job_id)]


def test_packed_rows_read_as_they_were_written_also_from_a_backup(database, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_blocks, "BLOCK_BYTES", 200)
    rows = [embedded(f"/{n:02}.jpg", vector) for n, vector in enumerate(unit_vectors(20))]
    rows[3] = embedded("/03.jpg", [1e-42, 3e38, -1])
    for number, odd in enumerate(([0.1, 0.2], [None, 0.5], None, [1, 2], {"artifact": "x"}), 5):
        rows[number].outputs = {"embedding": odd}
    rows[12] = NewResult("/12.jpg", -1, error="unreadable")

    job_id = job_of(database, rows)

    assert outputs(database, job_id) == [row.outputs for row in rows]
    with database.read() as connection:
        query = "SELECT CAST(outputs AS text) FROM items WHERE source = '/19.jpg'"
        place = json.loads(connection.scalar(text(query)))["embedding"]
    assert stored(database)[place["block"], place["row"]] == rows[19].outputs["embedding"]
    assert len(stored(database)) == 14
    if not database.file:
        table_copy.copy(database, copy := Database(f"sqlite:///{tmp_path / 'copy.db'}"))
        assert outputs(copy, job_id) == [row.outputs for row in rows]
        copy.close()


def test_a_vector_takes_less_than_its_raw_size(database):
    job_of(database, [embedded(f"/{n}.jpg", v) for n, v in enumerate(unit_vectors(80, 768))])

    with database.read() as connection:
        size = connection.scalar(select(func.sum(func.length(VectorBlockRow.data))))
    assert size < 0.9 * 80 * 768 * 4


def test_a_deletion_leaves_only_the_vectors_that_other_jobs_have(local_jobs, tmp_path):
    database = local_jobs.database
    model = channel_means(tmp_path / "means.onnx")

    def embed(**job):
        return run_embed(local_jobs, model, **job)

    whole = embed()
    expected = outputs(database, whole.id)
    some = sorted(local_jobs.photos.iterdir())[1:3]
    part, plain = embed(inputs=some), embed(inputs=some, roles={"embedding": None})
    assert (part.counts.reused, plain.counts.reused, len(stored(database))) == (2, 2, 5)

    deletion.delete_job(database, whole.id)

    assert outputs(database, part.id) == outputs(database, plain.id) == expected[1:3]
    assert sorted(stored(database).values()) == sorted(o["embedding"] for o in expected[1:3])
    deletion.delete_job(database, part.id)
    assert stored(database) == {}
    assert outputs(database, plain.id) == expected[1:3]
