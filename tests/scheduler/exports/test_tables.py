"""JSON Lines, CSV and Parquet, as other programs read them."""

import csv
import io
import json
import sys

import duckdb
import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skerry
from skerry import ops
from skerry.storage.export import parquet
from skerry.storage.results.result_rows import NewResult
from skerry.worker.jobs.run import to_json


def rows_of(**outputs):
    """The first item fails."""
    good = [
        NewResult(f"/{number:03}.jpg", 0, outputs=dict(zip(outputs, cells, strict=True)))
        for number, cells in enumerate(zip(*outputs.values(), strict=True), 1)
    ]
    return [NewResult("/000.jpg", -1, error="broken"), *good]


def cells_of(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def test_text_that_starts_like_a_formula_stays_text_and_numbers_stay_numbers(job_of, export):
    formulas = ["=1+1", "+1", "-A1", "@SUM(A1)", "\tx", "\rx", "  =1", "-1+1", "\n=1"]
    job = job_of(rows_of(**{"=x": [*formulas, -2.5, "-7", "café"]}))

    data = export(job, "csv", status="ok")

    assert [row["'=x"] for row in cells_of(data)] == [
        *(f"'{text}" for text in formulas),
        *("-2.5", "-7", "café"),
    ]
    assert data.startswith(b"\xef\xbb\xbf")


def test_no_two_headings_clash_and_a_late_manifest_column_has_one(job_of, export):
    outputs = {"Source": 1, "outputs.Source": 2, "a": 3}
    rows = [NewResult(source, 0, outputs=outputs) for source in ("/a", "/b")]
    job = job_of(rows, columns={"/b": {"A": "x", "status": "y"}})

    table = pandas.read_csv(io.BytesIO(export(job, "csv")))

    assert table.iloc[1, 8:-3].to_dict() == {
        "outputs.outputs.Source": 1,
        "outputs.Source": 2,
        "a": 3,
        "columns.A": "x",
        "columns.status": "y",
    }


def test_late_rows_decide_the_types_of_all_row_groups(job_of, export, monkeypatch, tmp_path):
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 1)
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 1)
    job = job_of(rows_of(number=[1, 2.5], names=[[], ["cat"]], mixed=[1, "one"]))
    (path := tmp_path / "out.parquet").write_bytes(export(job, "parquet"))

    found = duckdb.read_parquet(str(path)).select("number, names, mixed")

    assert pq.ParquetFile(path).num_row_groups == 3
    assert list(map(str, found.types)) == ["DOUBLE", "VARCHAR[]", "VARCHAR"]
    assert found.fetchall() == [(None, None, None), (1, [], "1"), (2.5, ["cat"], '"one"')]


@pytest.mark.parametrize("rows", [[], rows_of()])
def test_a_job_with_no_outputs_to_go_by_has_the_types_of_its_graph(job_of, export, rows):
    image = skerry.Image("image")
    graph = skerry.Graph([image], {"color": ops.mean(image), "size": ops.size(image)})

    table = pq.read_table(io.BytesIO(export(job_of(rows, graph=graph), "parquet")))

    assert table.num_rows == len(rows)
    assert table["color"].type.value_type == pa.float64()
    assert table["size"].type.value_type == pa.int64()
    assert table["detections"].type.value_type.names == ["label", "score", "box"]


@pytest.mark.parametrize("size", [3, 5000])
def test_embeddings_are_fixed_size_lists_even_from_artifacts(api, job_of, export, tmp_path, size):
    vectors = np.random.default_rng(0).random((2, 1, size), np.float32)
    cells = [to_json(vector, None, api.resources.artifacts) for vector in vectors]
    job = job_of(rows_of(vector=cells), {"vector": "embedding"})
    (path := tmp_path / "out.parquet").write_bytes(export(job, "parquet"))

    kind = pq.read_schema(path).field("vector").type
    by_pandas = np.stack(pandas.read_parquet(path)["vector"])
    by_duckdb = duckdb.read_parquet(str(path)).select("vector").fetchall()

    assert (kind.list_size, kind.value_type) == (size, pa.float32())
    assert np.isnan(by_pandas[0]).all()
    np.testing.assert_array_equal(by_pandas[1:], vectors[:, 0], strict=True)
    assert by_duckdb[2][0] == vectors[1, 0].tolist()


@pytest.mark.parametrize(
    "cells", [[[], [[1.0, 2.0]], [[3.0, 4.0], [5.0, 0.1]]], [[1.0, 2.0], [], [1.0, 2.0, 3.0]]]
)
def test_embeddings_may_be_several_or_differ_in_size(job_of, export, cells):
    job = job_of(rows_of(vector=cells), {"vector": "embedding"})

    table = pq.read_table(io.BytesIO(export(job, "parquet")))

    assert table["vector"].to_pylist() == [None, *cells]


def test_parquet_without_pyarrow_says_what_to_install(api, job_of, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)

    answer = api.http.get(f"/v1/jobs/{job_of(rows_of())}/export?format=parquet")

    assert (answer.status_code, "skerry[parquet]" in answer.text) == (503, True)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=5,
)


def without_nulls(value):
    """A struct has every key of its column."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


@settings(max_examples=20)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_values_come_back_from_each_format(job_of, export, values):
    job = job_of(rows_of(x=values))

    lines = export(job, "jsonl", status="ok").splitlines()
    cells = [row["x"] for row in cells_of(export(job, "csv", status="ok"))]
    typed = pq.read_table(io.BytesIO(export(job, "parquet", status="ok")))["x"]

    assert [json.loads(line)["outputs"]["x"] for line in lines] == values
    for cell, value in zip(cells, values, strict=True):
        if isinstance(value, str):
            assert cell in (value, f"'{value}")
        else:
            assert json.loads(cell or "null") == value
    back = typed.to_pylist()
    if typed.type == pa.string() and not all(isinstance(value, str | None) for value in values):
        back = [json.loads(cell or "null") for cell in back]
    assert without_nulls(back) == without_nulls(values)
