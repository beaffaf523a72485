import numpy as np
import pytest

import skerry
from skerry.analysis import copies
from skerry.errors import UsageError
from tests.support.vectors import embedded, job_of, unit_vectors

A, B, C, D = np.eye(8)[:4]


def turned(degrees):
    return np.cos(np.radians(degrees)) * A + np.sin(np.radians(degrees)) * B


def names(groups):
    return [[item["source"] for item in group["items"]] for group in groups]


def test_the_largest_copy_comes_first_and_the_most_alike_group(database):
    rows = [
        embedded("/a-small", A, size=(32, 24)),
        embedded("/a-the-original", turned(10), size=(640, 480)),
        embedded("/c copy", C),
        embedded("/c", C),
        embedded("/d", D),
    ]
    job = skerry.load_job(job_of(database, rows))

    assert names(job.duplicates()) == [["/c", "/c copy"], ["/a-the-original", "/a-small"]]
    assert job.duplicates()[1]["items"][1]["score"] == pytest.approx(np.cos(np.radians(10)))
    assert names(job.duplicates(threshold=1)) == [["/c", "/c copy"]]


def test_a_chain_of_similar_images_does_not_melt_into_one_group(database):
    job = skerry.load_job(job_of(database, [embedded(f"/{n:02}", turned(n)) for n in range(90)]))

    groups = names(job.duplicates(threshold=np.cos(np.radians(9.5))))

    assert groups == [[f"/{n:02}" for n in range(first, first + 10)] for first in range(0, 90, 10)]


def test_a_videos_frames_are_copies_only_of_other_files(database):
    frames = [embedded("/a.mp4", turned(n), n, n / 25) for n in range(9)]
    frames += [embedded("/a.mp4", C, n, n / 25) for n in range(9, 20)]
    job_id = job_of(database, [*frames, embedded("/still.jpg", turned(5), size=(640, 480))])

    (group,) = skerry.load_job(job_id).duplicates()

    assert [(i["source"], i["frame"]) for i in group["items"]] == [("/still.jpg", 0), ("/a.mp4", 5)]


def test_against_names_every_leak_on_both_sides_and_nothing_else(database):
    def job(folder, *vectors):
        rows = [embedded(f"/{folder}/{n}", vector) for n, vector in enumerate(vectors)]
        return skerry.load_job(job_of(database, rows))

    test, train = job("test", A, turned(3), C, C), job("train", turned(1), turned(-9), D, D)

    (group,) = test.duplicates(train)

    assert [(item["job"], item["source"]) for item in group["items"]] == [
        *((test.id, f"/test/{n}") for n in (0, 1)),
        *((train.id, f"/train/{n}") for n in (0, 1)),
    ]
    with pytest.raises(UsageError, match="different models"):
        test.duplicates(job("other", [1, 0]))
    with pytest.raises(UsageError, match="another job"):
        test.duplicates(test.id)


@pytest.mark.parametrize("threshold", [0.5, 0.9, 0.97])
@pytest.mark.parametrize("spread", [0, 1.5])
def test_sketches_lose_no_pair(monkeypatch, threshold, spread):
    """Some vectors vary mostly along a few axes, as those of a real model do."""
    monkeypatch.setattr(copies, "TILE", 128)
    random = np.random.default_rng(0)
    vectors = unit_vectors(300, 48) / np.arange(1, 49) ** (spread / 2)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    noise = unit_vectors(300, 48, 1) * random.uniform(0, 1, (300, 1))
    vectors = np.concatenate([vectors, vectors + noise]).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    order, products = random.permutation(600), vectors @ vectors.T

    leaders = copies.originals(vectors, order, threshold)
    nearest = copies.partners(vectors[300:], vectors[:300], threshold)

    kept = []
    for at in order:
        if not (products[at, kept] >= threshold).any():
            kept.append(at)
    assert set(leaders) == set(kept)
    assert (products[np.arange(600), leaders] >= threshold - 1e-4).all()
    across = products[300:, :300]
    assert (nearest == np.where(across.max(axis=1) >= threshold, across.argmax(axis=1), -1)).all()
