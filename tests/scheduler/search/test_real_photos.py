"""The default model on real photos. It embeds 260 images, once."""

from collections import Counter
from pathlib import Path

import pytest

import skerry
from tests.support.real_photos import gather, plant_copies

pytestmark = pytest.mark.big

DESCRIPTIONS = {  # Model-labelled, from a look at the photos.
    "a brown bear": "000000000285",
    "a stop sign": "000000000724",
    "a person skiing": "000000000785",
    "a kitchen with a fridge": "000000000802",
    "two men playing baseball": "000000000872",
    "a red double-decker bus": "000000001584",
    "airplanes over a bridge": "000000001761",
    "zebras": "000000001818",
    "a bowl of green apples": "000000002149",
    "a cup of coffee": "coffee",
}


def original_of(item):
    return Path(item["source"]).name.partition(".")[0]


def check_descriptions(job, **only):
    assert {w: original_of(job.search(w, **only)[0]) for w in DESCRIPTIONS} == DESCRIPTIONS


def check_groups(groups, planted):
    assert all(len({*map(original_of, group["items"])}) == 1 for group in groups)
    folders = [Counter(Path(i["source"]).parent.name for i in group["items"]) for group in groups]
    assert sum(each["copies"] for each in folders if each["real"]) >= 0.95 * planted


def test_descriptions_find_their_photos_and_copies_their_originals(tmp_path, monkeypatch):
    monkeypatch.delenv("SKERRY_MODEL_CACHE")
    real = gather(tmp_path / "real")
    copies = plant_copies(real, tmp_path / "copies")

    originals, planted = skerry.run("embed", real), skerry.run("embed", copies)
    together = skerry.run("embed", [real, copies])

    assert originals.counts.ok >= 50
    check_descriptions(originals)
    assert originals.duplicates() == []
    check_groups(together.duplicates(), planted.counts.ok)
    check_groups(planted.duplicates(against=originals), planted.counts.ok)
