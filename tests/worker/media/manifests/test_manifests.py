import csv
import datetime
import io
import os
import random
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skerry import JobError
from skerry.worker.media.manifests.reading import read_manifest


def read(raw, name="m.csv", column=None):
    raw = raw.encode() if isinstance(raw, str) else raw
    return list(read_manifest(io.BytesIO(raw), str(name), column))


def test_a_table_survives_every_dialect():
    rng = random.Random(5)

    def word(letters):
        return "".join(rng.choices(letters, k=rng.randrange(6))).strip()

    for _ in range(500):
        others = rng.sample(["label", "Größe", "a, b", "c;d"], rng.randrange(4))
        entries = [
            (word("aé ,;'\"|") + "x.jpg", {key: word('07é€ ,;"\t\n|') for key in others})
            for _ in range(rng.randrange(1, 6))
        ]
        delimiter, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
        delimiter = delimiter if others else ","
        text = io.StringIO()
        text.write(rng.choice(["", f"sep={delimiter}{end}", f"Photos, May{end}{end}"]))
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
        at = rng.randint(0, len(others))
        writer.writerow([*others[:at], rng.choice(["path", "File", " URL "]), *others[at:]])
        for path, columns in entries:
            cells = list(columns.values())
            writer.writerows([[*cells[:at], path, *cells[at:]], *[[]] * rng.randrange(2)])
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])

        assert read(text.getvalue().encode(encoding)) == entries, text.getvalue()


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("m.txt", '# A list\r\r "d\\a.jpg" \r', {}),
        ("m.txt", "Path\tx\nd/a.jpg\t007", {"x": "007"}),
        ("m.csv", "```csv\npath\nd/a.jpg\n```\n", {}),
        ("m.CSV", "d/a.jpg\n", {}),
        ("m.csv", 'path , x, y\n "d/a.jpg" , "1,2" , "" \n,,', {"x": "1,2", "y": ""}),
        ("m.csv", "path,x,x,,\nd/a.jpg,1,2,\0,", {"x": "1", "x_2": "2", "column_4": "\ufffd"}),
        ("m.csv", "url,path\nu,d/a.jpg", {"url": "u"}),
        ("m.jsonl", '{"File": "d/a.jpg", "x": [NaN, "\\ud800"]}', {"x": [None, "\ufffd"]}),
        ("m.jsonl", '[{"path": "d/a.jpg"}]', {}),
        ("m.jsonl", '[\n{"path": "d/a.jpg"},\n]', {}),
        ("m.ndjson", '\n"d/a.jpg"\n', {}),
    ],
)
def test_an_entry_is_read_as_people_write_it(name, text, columns):
    assert read(text, name) == [("d/a.jpg", columns)]


def test_a_folder_called_file_is_no_header():
    assert read("one\nfile\n", "m.txt") == [("one", {}), ("file", {})]


def test_an_accent_reaches_the_file_however_it_is_composed(tmp_path):
    (tmp_path / "\xe9.jpg").write_text("it")

    [(location, _)] = read("e\u0301.jpg", tmp_path / "m.txt")

    assert (tmp_path / location).read_text() == "it"


def test_the_named_column_comes_before_the_usual_ones():
    assert read("path,My Photo\nx,a.jpg", column="my_photo") == [("a.jpg", {"path": "x"})]


@pytest.mark.parametrize("name", [b"caf\xe9.jpg", b"a\\b.jpg", b"#1.jpg"])
def test_an_odd_name_reaches_the_file_that_has_it(tmp_path, name):
    (tmp_path / os.fsdecode(name)).touch()

    assert read(name, tmp_path / "m.txt") == [(os.fsdecode(name), {})]
    assert read(name, (tmp_path / "m.txt").as_uri()) == [(os.fsdecode(name), {})]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("m.csv", "image,x\na.jpg,1", 'line 1: no column .* "image", "x".* path_column'),
        ("m.csv", "file,url\na.jpg,b", "line 1: .* could each name the file"),
        ("m.csv", "a.jpg,cat\nb.jpg,path\nc.jpg,dog", "line 1: .* no header"),
        ("m.csv", "path,x\n\n,1", "line 3: the row names no file"),
        ("m.csv", "path,x\na.jpg,1,2", "line 2: the row has 3 cells"),
        ("m.csv", 'path,x\na.jpg,"1\nb.jpg,2', "line 2: a quoted cell"),
        ("m.csv", "path\n" + "a\r\n" * 70_000 + "\0", "line 70002: .* not a path"),
        ("m.csv", b"PK\x03\x04", "Save it as CSV"),
        ("m.csv", "path\na.jpg".encode("utf-16")[:-1], "cut or damaged"),
        ("m.jsonl", '"a.jpg"\n{"path": "b', "line 2: not valid JSON"),
        ("m.jsonl", '{"path": "a", "path": "b"}', "line 1: .* given twice"),
        ("m.parquet", "path", "not readable as Parquet"),
    ],
    ids=range(12),
)
def test_a_mistake_names_its_place(name, text, words):
    with pytest.raises(JobError, match=f"{name}.*{words}"):
        read(text, name)


def test_the_first_entry_comes_before_the_file_is_read():
    file = io.BytesIO(b"path\n" + b"a.jpg\n" * 10**6)

    assert next(read_manifest(file, "m.csv", None)) == ("a.jpg", {})
    assert file.tell() < 10**5


def test_parquet_types_become_json():
    file = io.BytesIO()
    columns = {
        "Path": ["a.jpg"],
        "day": [datetime.date(2026, 1, 2)],
        "at": pa.array([1_000_000_001], pa.timestamp("ns")),
        "price": [Decimal("1.10")],
        "raw": [b"abc"],
        "scores": [[1.5, float("nan")]],
    }
    pq.write_table(pa.table(columns), file)

    [(location, others)] = read(file.getvalue(), "m.parquet")

    assert location == "a.jpg"
    assert [*others.values()] == ["2026-01-02", "1970-01-01T00:00:01", "1.10", "YWJj", [1.5, None]]


def test_parquet_without_pyarrow_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)

    with pytest.raises(JobError, match=r"skerry\[parquet\]"):
        read("", "m.parquet")
