"""What a search finds, among vectors that the tests write."""

import io

import numpy as np
import pytest

import skerry
from skerry.errors import NotFoundError, UsageError
from skerry.scheduler.search.searching import Searcher
from skerry.schema.search import Search, SearchQuery
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs
from skerry.storage.results.result_rows import NewResult
from skerry.storage.search import cache_files, reading
from tests.support.models import channel_means
from tests.support.teams import Teams
from tests.support.vectors import add_rows, embedded, job_of, start_job, unit_vectors

VECTORS = unit_vectors(300)
NAMES = [f"/{number:03}.jpg" for number in range(300)]
RANKED = [NAMES[at] for at in np.argsort(-(VECTORS @ VECTORS[0]))]


def rows(start=0, stop=300, **more):
    return [embedded(NAMES[at], VECTORS[at] * (at + 1), **more) for at in range(start, stop)]


def sources(job_id, like=NAMES[0], **asked):
    return [hit["source"] for hit in skerry.load_job(job_id).search(like=like, **asked)]


def cached(home):
    return list((home / "cache" / "vectors").glob("*"))


@pytest.mark.parametrize("packed", [True, False])
def test_the_ranking_is_exact_and_follows_a_running_job(database_url, monkeypatch, packed):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    monkeypatch.setattr(reading, "ROWS_AT_ONCE", 64)
    job_id = start_job(database := Database(database_url), packed=packed)
    unusable = [NewResult("/bad.jpg", -1, error="unreadable"), embedded("/zero.jpg", [0] * 16)]
    add_rows(database, job_id, rows(0, 100) + unusable, last=False)
    assert sources(job_id) == [name for name in RANKED if name < NAMES[100]][:20]

    add_rows(database, job_id, rows(100))
    hits = skerry.load_job(job_id).search(like=NAMES[0], limit=1000)

    assert [hit["source"] for hit in hits] == RANKED
    expected = np.sort(VECTORS @ VECTORS[0])[::-1]
    np.testing.assert_allclose([hit["score"] for hit in hits], expected, atol=2e-6)
    database.close()


def test_a_search_in_steps_gives_the_best_of_what_was_read(database, home, monkeypatch):
    monkeypatch.setattr(reading, "ROWS_AT_ONCE", 50)
    job = jobs.get(database, job_of(database, rows()))
    searcher = Searcher(database, "", ArtifactStore(str(home)), None)

    def step(like, read):
        found = searcher.hits([job], Search(SearchQuery(like=like)), read)
        return [hit["source"] for hit in found["hits"]], found["unread"]

    assert step(NAMES[0], 100) == ([name for name in RANKED if name < NAMES[100]][:20], 200)
    assert step(NAMES[299], 1) == (
        [NAMES[at] for at in np.argsort(-VECTORS[:150] @ VECTORS[299])[:20]],
        150,
    )
    assert step("/none.jpg", 1) == ([], 100)
    assert step(NAMES[0], 100) == (RANKED[:20], 0)
    with pytest.raises(NotFoundError, match=r"none\.jpg"):
        step("/none.jpg", 1)


def test_filters_apply_before_the_limit(database):
    columns = {name: {"camera": "north" if at % 7 else "south"} for at, name in enumerate(NAMES)}
    found = rows(0, 290, labels=["dog"], scores=[0.9])
    found += rows(290, 295, labels=["cat"], scores=[0.9]) + rows(295, labels=["cat"], scores=[0.2])
    roles = {name: name for name in ("embedding", "labels", "scores")}
    job_id = job_of(database, found, packed=False, roles=roles, columns=columns)

    south = [name for name in RANKED if columns[name]["camera"] == "south"]
    assert sources(job_id, where={"camera": "south"}) == south[:20]
    assert sources(job_id, label="cat") == [name for name in RANKED if name >= NAMES[290]]
    assert sorted(sources(job_id, label="cat", min_score=0.5)) == NAMES[290:295]
    assert sources(job_id, label="cat", where="camera=south") == [NAMES[294]]
    assert sources(job_id, source=NAMES[5]) == [NAMES[5]]
    with pytest.raises(UsageError, match='no column "camra"'):
        sources(job_id, where="camra=south")


def test_in_a_job_with_no_scores_the_least_score_is_that_of_a_hit(database):
    count = (VECTORS @ VECTORS[0] >= 0.5).sum()

    assert sources(job_of(database, rows()), min_score=0.5, limit=300) == RANKED[:count]


@pytest.mark.parametrize("rate", [25, 1, 0.1])
def test_a_video_gives_a_hit_for_each_moment(database, rate):
    """A dog shows twice, and the first time it is hidden for a frame."""
    dog, lawn = np.eye(16)[:2]
    seen = [20 <= n < 60 or 140 <= n < 170 for n in range(200)]
    seen[40] = rate != 25
    noisy = np.where(np.array(seen)[:, None], dog, lawn) + unit_vectors(200) / 10
    frames = [embedded("/a.mp4", vector, n, n / rate) for n, vector in enumerate(noisy)]
    job = skerry.load_job(job_of(database, [embedded("/dog.jpg", dog), *frames]))

    photo, *moments = job.search(like="/dog.jpg", min_score=0.5)

    assert (photo["source"], photo["start"]) == ("/dog.jpg", None)
    spans = sorted((round(hit["start"] * rate), round(hit["end"] * rate)) for hit in moments)
    assert spans == [(20, 59), (140, 169)]
    assert moments[0]["frame"] == (noisy @ dog / np.linalg.norm(noisy, axis=1)).argmax()
    assert len(job.search(like=moments[0])) <= 6
    with pytest.raises(NotFoundError, match="nearest that has one is 199"):
        job.search(like="/a.mp4", frame=500)


def test_vectors_may_be_batched_several_to_an_item_or_in_artifacts(database):
    np.save(file := io.BytesIO(), VECTORS[1])
    stored = ArtifactStore(Settings.load().artifact_root()).put(file.getvalue(), ".npy")
    cells = {
        "/query": [VECTORS[0].tolist()],
        "/regions": VECTORS[[2, 0, 0]].tolist(),
        "/large": {"artifact": stored, "shape": [16], "dtype": "float32"},
        "/skipped": None,
        "/empty": [],
    }
    found = [NewResult(name, 0, outputs={"a": cell, "b": [1.0]}) for name, cell in cells.items()]
    job_id = job_of(database, found, packed=False, roles={"a": "embedding", "b": "embedding"})

    assert sources(job_id, "/query", output="a") == ["/query", "/regions", "/large"]
    with pytest.raises(UsageError, match='Choose with --output: "a", "b"'):
        sources(job_id, "/query")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "either words"),
        ({"text": "a", "like": NAMES[0]}, "either words"),
        ({"text": " "}, "some words"),
        ({"text": "a", "frame": 1}, "goes with `like`"),
        ({"text": "a", "limit": 0}, "limit"),
        ({"text": "a", "lable": "b"}, "lable"),
        ({"text": "a", "label": "b"}, "role labels"),
        ({"like": "missing.jpg"}, "no image file, and no item"),
        ({"like": 3}, "not int"),
    ],
)
def test_a_wrong_question_is_refused(database, asked, message):
    with pytest.raises(UsageError, match=message):
        skerry.load_job(job_of(database, rows(0, 2))).search(**asked)


def test_the_cache_can_be_lost_or_damaged_and_goes_with_its_job(database, home):
    job_id = job_of(database, rows())
    assert sources(job_id) == RANKED[:20]
    (file,) = cached(home)
    whole = file.read_bytes()

    for damaged in (None, whole[:5000], b"\xff" * 5000, whole.replace(b'w": ', b'w":1', 1)):
        cache_files.remove(file)
        if damaged:
            file.write_bytes(damaged)
        assert sources(job_id) == RANKED[:20]
        assert file.read_bytes() == whole

    deletion.delete_job(database, job_id)
    assert (cached(home), cache_files.mapped(file)) == ([], None)


def test_rows_that_an_interrupted_erasure_has_unlinked_are_passed_over(database, monkeypatch):
    monkeypatch.setattr(reading, "ROWS_AT_ONCE", 2)
    job_id = job_of(database, rows(0, 10))
    with database.write() as connection:
        connection.exec_driver_sql("DELETE FROM result_links WHERE number NOT IN (0, 7)")

    assert sources(job_id) == [NAMES[0], NAMES[7]]


@pytest.fixture
def teams():
    made = Teams()
    with made.owner:
        yield made
    made.database.close()


def test_an_erased_vector_is_left_nowhere_and_other_projects_find_nothing(teams, home):
    retail, farms = teams.member("retail"), teams.member("farms")
    uploads = [teams.upload(retail, seed) for seed in range(3)]
    channel_means(home / "means.onnx")
    digest = retail.post("/v1/models", content=(home / "means.onnx").read_bytes()).json()["digest"]
    job, _ = teams.run(
        retail, *(each["source"] for each in uploads), graph=None, task="embed", model=digest
    )
    route, like = f"/v1/jobs/{job['id']}/search", {"like": uploads[0]["source"]}
    assert len(retail.get(route, params=like).json()["hits"]) == 3
    assert farms.get(route, params=like).status_code == 404
    (file,) = cached(home)
    elsewhere = file.read_bytes()

    retail.delete(f"/v1/media/{uploads[1]['digest']}").raise_for_status()

    assert cached(home) == []
    file.write_bytes(elsewhere)  # As on a machine that has not heard of it.
    left = {hit["source"] for hit in retail.get(route, params=like).json()["hits"]}
    assert left == {uploads[0]["source"], uploads[2]["source"]}
    cache_files.sweep(teams.database)
    assert not file.exists()
    assert len(cached(home)) == 1
    with teams.database.read() as connection:
        (ids,) = connection.exec_driver_sql("SELECT sum(length(row_ids)) FROM vector_blocks").one()
    assert ids == 2 * 8
