"""Photos that are decoded ahead on threads come in order, and few at a time."""

import threading

import pytest

from skerry.worker.jobs import read_ahead
from skerry.worker.jobs.read_ahead import Decoders, PendingImage
from skerry.worker.media.items import Item, Prepared


def photo(number, pixels=1, decode=None):
    return PendingImage(
        f"{number}.jpg", number, Prepared(decode or (lambda: Item(number)), pixels), 0.0
    )


def test_photos_and_other_entries_keep_their_order_and_a_fault_its_photo():
    entries = [photo(0), photo(1, decode=lambda: 1 / 0), "frame", photo(2), photo(3), "failure"]

    found = [e.item() if isinstance(e, PendingImage) else e for e in Decoders(3).ahead(entries)]

    assert found == [Item(0), None, "frame", Item(2), Item(3), "failure"]


def test_two_photos_are_decoded_at_once():
    both = threading.Barrier(2, timeout=30)
    entries = [photo(number, decode=lambda: Item(both.wait())) for number in range(2)]

    assert {entry.item().image for entry in Decoders(2).ahead(entries)} == {0, 1}


@pytest.mark.parametrize(
    ("pixels", "ahead"),
    [(1, read_ahead.IMAGES_AHEAD), (12_000_000, 7), (None, 5), (250_000_000, 2)],
)
def test_the_larger_the_photos_the_fewer_are_read_ahead(pixels, ahead):
    numbers = iter(range(1000))

    next(Decoders(2).ahead(photo(number, pixels) for number in numbers))

    assert next(numbers) == ahead


def test_photos_that_nobody_waits_for_are_not_decoded():
    gate = threading.Event()
    entries = [photo(number, decode=gate.wait) for number in range(10)]
    stream = Decoders(2).ahead(entries)

    next(stream)
    stream.close()
    gate.set()

    assert all(entry.started.cancelled() for entry in entries[2:])
