import json

import pytest

from skerry.errors import ModelError
from skerry.worker.models.labels import read_labels

NAMES = ("tench", "no", "fox cub")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "tench\nno\nfox cub\n"),
        ("coco.names", "tench \r\nno\r\nfox cub\r\n\r\n"),
        ("synset.txt", "n01440764 tench\nn01443537 no\nn01484850 fox cub"),
        ("labels.txt", "0 tench\n1 no\n2 fox cub"),
        ("labels.txt", "{0: 'tench',\n 1: 'no',\n 2: 'fox cub'}"),
        ("config.json", json.dumps({"id2label": {"2": "fox cub", "0": "tench", "1": "no"}})),
        ("labels.json", json.dumps(dict(enumerate(NAMES)))),
        ("labels.json", json.dumps(NAMES)),
        ("index.json", json.dumps({i: [f"n0{i}", name] for i, name in enumerate(NAMES)})),
        ("data.yaml", "nc: 3\nnames: [tench, no, fox cub]"),
        ("data.yml", "path: x\nnames:\n  0: tench\n  1: no\n  2: fox cub\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_are_read_as_people_have_them(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_labels(tmp_path / name) == NAMES


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("30 km/h\n50 km/h", ("30 km/h", "50 km/h")),
        ("0\n1\n2", ("0", "1", "2")),
        ("0 person\n1 bicycle\n3 car", ("person", "bicycle", "2", "car")),
    ],
)
def test_a_number_is_an_index_only_where_it_counts_from_zero(tmp_path, text, names):
    (tmp_path / "labels.txt").write_text(text)
    assert read_labels(tmp_path / "labels.txt") == names


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "no list of names"),
        ("a.txt", "cat\n\ndog", "line 2 is empty"),
        ("a.txt", "\ncat\ndog", "line 1 is empty"),
        ("a.json", "{", "gives no labels"),
        ("a.json", '{"model_type": "vit"}', "not the indices"),
        ("a.json", '{"99999999999": "x"}', "over 1,000,000 classes"),
        ("a.yaml", "names: [[a, b, c]]", "not all of its names are text"),
        ("a.yaml", "names: [", "gives no labels"),
    ],
)
def test_a_file_that_has_no_labels_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ModelError, match=message):
        read_labels(tmp_path / name)
