import datetime
import io
import random
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skerry.errors import JobError, MediaError
from skerry.worker.media.listing.found import Found
from skerry.worker.media.listing.inputs import check_inputs, list_inputs
from tests.support.inputs import found, job, packed, read, skipped
from tests.support.paths import MORE_SAMPLES

SAMPLES = MORE_SAMPLES


def listed(*inputs, **options):
    check_inputs(job(*inputs, **options))
    entries = list_inputs(job(*inputs, **options))
    return [(e.source, e.columns) for e in entries if isinstance(e, Found)]


def image(number):
    return b"\xff\xd8\0" + random.Random(number).randbytes(100)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_the_samples_give_their_sources():
    table = SAMPLES / "embedded_struct.parquet"
    shards = listed(SAMPLES / "shards/part-{000..001}.tar")

    assert listed(table) == [
        (f"{table}!/image/{n}", {"image.path": f"{n}.jpg", "label": n % 2}) for n in range(3)
    ]
    assert read(f"{table}!/image/2") == pq.read_table(table)["image"][2]["bytes"].as_py()
    assert shards == listed(SAMPLES / "shards")
    assert len(shards) == 4
    assert shards[1][1] == {"cls": 1, "json": {"caption": "patches"}}
    assert listed(SAMPLES / "excel/book.xlsx") == [(f"{SAMPLES}/excel/a.jpg", {"species": "fox"})]


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), None])
def test_a_table_gives_each_rows_bytes_in_any_order(tmp_path, kind, statistics):
    images = [image(n) for n in range(50)]
    cells = pa.array(images, kind) if kind else [{"bytes": each} for each in images]
    table = pa.table({"n": range(50), "photo": cells})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=19, write_statistics=statistics)
    rows = listed(tmp_path / "t.parquet")

    assert [columns for _, columns in rows] == [{"n": n} for n in range(50)]
    for number in [*range(50), *random.Random(1).choices(range(50), k=50)]:
        assert read(rows[number][0]) == images[number]
    assert found(rows[7][0]) == [rows[7][0]]


def test_a_row_without_bytes_names_a_file_or_fails(tmp_path):
    cells = [{"bytes": image(0), "path": None}, {"bytes": None, "path": "b.jpg"}, None]
    pq.write_table(pa.table({"image": cells}), path := tmp_path / "t.parquet")

    assert found(path) == [f"{path}!/image/0", f"{tmp_path}/b.jpg", f"{path}!/image/2"]
    with pytest.raises(MediaError, match="cell is empty"):
        read(f"{path}!/image/2")
    with pytest.raises(MediaError, match="no such file"):
        read(f"{path}!/image/3")


def test_paths_that_lead_somewhere_come_before_bytes(tmp_path):
    pq.write_table(pa.table({"path": ["a.jpg"], "content": [image(0)]}), path := tmp_path / "t.pq")
    assert listed(path) == [(f"{path}!/content/0", {"path": "a.jpg"})]

    (tmp_path / "a.jpg").touch()

    assert found(path) == [f"{tmp_path}/a.jpg"]
    assert found(path, path_column="content") == [f"{path}!/content/0"]


def test_two_columns_of_files_need_a_choice(tmp_path):
    pq.write_table(pa.table({"left": [image(0)], "right": [image(1)]}), path := tmp_path / "t.pq")

    with pytest.raises(JobError, match=r'"left", "right" could each hold .* path_column'):
        found(path)
    assert listed(path, path_column="right") == [(f"{path}!/right/0", None)]


def test_a_glob_reads_a_tables_parts(tmp_path):
    for part in "ab":
        pq.write_table(pa.table({"image": [image(0)]}), tmp_path / f"{part}.parquet")

    assert found(tmp_path / "*.parquet") == [f"{tmp_path}/{p}.parquet!/image/0" for p in "ab"]
    with pytest.raises(JobError, match=r"matched by \*\.parquet"):
        listed(tmp_path)


def test_a_workbooks_cells_read_as_they_show(tmp_path):
    day, moment = datetime.date(2026, 3, 4), datetime.datetime(2026, 3, 4, 5, 6)
    rows = [["Survey"], [], ["File", "id", "x", "day", "at", "ok"]]
    rows += [["a.jpg", 7, 0.1 + 0.2, day, moment, True, "a note"], [], ["b.jpg"]]
    book = workbook(tmp_path / "b.xlsx", notes=[["Read me"]], may=rows, old=[["path"], ["x.jpg"]])
    book["may"]["B4"].number_format = book["may"]["B6"].number_format = "000"
    book["old"].sheet_state = "hidden"
    book.create_sheet("june").append(["path"])
    book["june"].append(["c.jpg"])
    book.save(tmp_path / "b.xlsx")

    first = {
        "id": "007",
        "x": "0.3",
        "day": "2026-03-04",
        "at": "2026-03-04T05:06:00",
        "ok": "TRUE",
    }
    assert listed(tmp_path / "b.xlsx") == [
        (f"{tmp_path}/a.jpg", first | {"column_7": "a note"}),
        (f"{tmp_path}/b.jpg", dict.fromkeys(first, "")),
        (f"{tmp_path}/c.jpg", None),
    ]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([["path", "x"], ["a.jpg", 1], [None, 2]], "row 3: the row names no file"),
        ([["path", "x"], ["a.jpg", "=1+1"]], "cell B2: its formula was never calculated"),
        ([["photo", "x"], ["a.jpg", 1]], "row 1: no column is called path"),
        ([], "is empty: it has no row"),
    ],
)
def test_a_workbooks_mistake_names_its_place(tmp_path, rows, words):
    workbook(tmp_path / "b.xlsx", one=rows)

    with pytest.raises(JobError, match=rf"b\.xlsx.*{words}"):
        listed(tmp_path / "b.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.csv", "", "is empty: it has no row"),
        ("m.csv", "path,label\n", "is empty: it has no row"),
        ("m.txt", "# to do\n\n", "is empty: it has no row"),
        ("m.jsonl", "[]", "is empty: it has no row"),
        ("m.xlsx", "path", "not readable as a workbook"),
        ("m.xls", "path", r"Save it as \.xlsx"),
    ],
)
def test_a_manifest_that_gives_nothing_is_refused_for_its_true_reason(
    tmp_path, name, content, words
):
    (tmp_path / name).write_text(content)

    with pytest.raises(JobError, match=f"{name}.*{words}"):
        listed(tmp_path / name)


def test_damaged_tables_fail_in_skerrys_words(tmp_path):
    rng, table = random.Random(3), io.BytesIO()
    pq.write_table(pa.table({"image": [{"bytes": image(0), "path": "a"}], "n": [1]}), table)
    wholes = {"parquet": table.getvalue(), "xlsx": (SAMPLES / "excel/book.xlsx").read_bytes()}
    refused = 0
    for number in range(200):
        suffix = rng.choice(list(wholes))
        data = bytearray(wholes[suffix])
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        (path := tmp_path / f"{number}.{suffix}").write_bytes(data)
        try:
            [read(source) for source in found(path) if "!/" in source]
        except (JobError, MediaError):
            refused += 1

    assert refused > 20


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
def test_a_samples_other_files_are_its_columns(tmp_path, suffix):
    members = {"d/0.cls": b"3\n", "d/._0.jpg": b"", "d/0.jpg": b"0", "d/0.left.png": b"l"}
    members |= {"d/0.txt": "café\n".encode(), "d/1.jpg": b"1", "d/1.json": b"{", "2.json": b"{}"}
    (path := tmp_path / f"s{suffix}").write_bytes(packed(suffix, members))

    assert listed(path) == [
        (f"{path}!/d/0.jpg", {"cls": 3, "txt": "café"}),
        (f"{path}!/d/0.left.png", {"cls": 3, "txt": "café"}),
        (f"{path}!/d/1.jpg", {"json": "{"}),
    ]
    assert list(skipped(path)) == [f"{path}!/d/._0.jpg", f"{path}!/2.json"]
    (tmp_path / "m.csv").write_text(f"path,split\n{path.name},test")
    assert listed(tmp_path / "m.csv")[2][1] == {"json": "{", "split": "test"}


def test_a_range_names_each_file_and_misses_none(tmp_path):
    for name in ("a-08.jpg", "a-09.jpg", "a-10.jpg", "a-9.jpg", "b{1..2}.jpg"):
        (tmp_path / name).touch()

    def names(pattern):
        return [Path(source).name for source in found(tmp_path / pattern)]

    assert names("a-{08..10}.jpg") == ["a-08.jpg", "a-09.jpg", "a-10.jpg"]
    assert names("a-{10..9}.jpg") == ["a-10.jpg", "a-9.jpg"]
    assert names("b{1..2}.jpg") == ["b{1..2}.jpg"]
    assert names("a-{10..11}.jpg") == ["a-10.jpg", "a-11.jpg"]
    with pytest.raises(JobError, match=r"nothing matches .*a-11\.jpg"):
        listed(tmp_path / "a-{08..11}.jpg")
    with pytest.raises(JobError, match="over 1,000,000 names"):
        listed(tmp_path / "{0..9999}-{0..9999}.tar")
