"""A model that can run code comes over the API only from the folders named for that."""

import json
from pathlib import Path

import pytest
from onnx import helper

from skerry.schema.uploads import stamp_of
from skerry.storage.blobs import files
from tests.support.photos import classify_graph


@pytest.fixture
def trusted(tmp_path):
    (tmp_path / "trusted").mkdir()
    (tmp_path / "trusted/net.pt2").write_bytes(b"PK, and never loaded")
    return tmp_path / "trusted"


def job_on(model):
    graph = json.loads(classify_graph().to_json())
    return {"graph": graph, "inputs": ["photos"], "networks": {"net": str(model)}}


@pytest.mark.parametrize("name", ["net.pt2", "NET.PT2", "net.pt2/."])
def test_a_pt2_in_a_media_root_is_refused(start, trusted, name):
    service = start(media_roots=".", code_roots=trusted)
    Path(name).write_bytes(b"PK")
    nightly = {"name": "n", "cron": "0 2 * * *", "job": job_on(name)}

    for route, body in {"jobs": job_on(name), "schedules": nightly}.items():
        answer = service.owner.post(f"/v1/{route}", json=body)
        assert answer.status_code == 403
        assert "SKERRY_CODE_ROOTS" in answer.json()["detail"]


def test_a_pt2_in_a_code_root_is_seen_and_taken(start, trusted):
    service, model = start(media_roots=".", code_roots=trusted), str(trusted / "net.pt2")
    asked = {"paths": [{"path": model, "stamp": stamp_of(model)}]}

    answer = service.guest.post("/v1/jobs", json=job_on(model))

    assert answer.status_code == 201
    assert list(files.of_job(service.database, answer.json()["id"])) == [model]
    assert service.guest.post("/v1/uploads/seen", json=asked).json() == {"seen": [True]}
    assert service.submit(service.guest, trusted).status_code == 403  # It is no media root.


def test_a_link_does_not_bring_a_pt2_into_a_code_root(start, trusted):
    service = start(media_roots=f".,{trusted}", code_roots=trusted)
    Path("net.pt2").write_bytes(b"PK")
    (trusted / "link.pt2").symlink_to(Path("net.pt2").absolute())

    assert service.owner.post("/v1/jobs", json=job_on(trusted / "link.pt2")).status_code == 403


def test_a_retry_does_not_run_the_copy_of_a_pt2_that_is_no_longer_trusted(start, trusted):
    service = start(media_roots=f".,{trusted}", code_roots=trusted)
    job_id = service.owner.post("/v1/jobs", json=job_on(trusted / "net.pt2")).json()["id"]
    service.owner.post(f"/v1/jobs/{job_id}/cancel")

    assert start(code_roots="").owner.post(f"/v1/jobs/{job_id}/retry").status_code == 403


def test_an_onnx_model_whose_op_carries_code_needs_a_code_root_too(start):
    graph = helper.make_graph([helper.make_node("EPContext", [], [])], "compiled", [], [])
    Path("net.onnx").write_bytes(helper.make_model(graph).SerializeToString())

    refused = start().owner.post("/v1/jobs", json=job_on("net.onnx"))
    taken = start(code_roots=".").owner.post("/v1/jobs", json=job_on("net.onnx"))

    assert (refused.status_code, taken.status_code) == (403, 201)
    assert "EPContext" in refused.text
