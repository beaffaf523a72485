"""Registering graphs and models, uploading media, and collecting all three."""

import hashlib
import io
import json
import pickle
import tarfile
from contextlib import closing

import numpy as np
import onnx
import pytest
from onnx import helper
from sqlalchemy import update

import skerry
from skerry.schema.settings import Settings
from skerry.schema.uploads import stamp_of
from skerry.storage.blobs import files, uploads
from skerry.storage.db.database import Database
from skerry.storage.gc import references
from skerry.storage.tables import BlobRow
from tests.support import gapi
from tests.support.models import channel_means, mix_channels

IMAGE = skerry.Image("image")
MEAN = skerry.Graph([IMAGE], {"mean": skerry.ops.mean(IMAGE)})
INFER = skerry.Graph([IMAGE], {"scores": skerry.ops.infer("net", IMAGE)})


def sha(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def tar_of(parts):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in parts.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def with_weights_in(location, folder):
    model = onnx.load(mix_channels(folder / "mix.onnx", np.eye(3)))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def refusal(answer):
    assert answer.status_code == 422, answer.text
    return answer.json()["detail"]


def test_a_registered_graph_comes_back_by_its_digest(http):
    digest = http.post("/v1/graphs", content=MEAN.to_json()).json()["digest"]

    assert digest == MEAN.digest
    assert http.get(f"/v1/graphs/{digest}").json() == json.loads(MEAN.to_json())
    assert http.get(f"/v1/graphs/{sha(b'')}").status_code == 404
    assert http.post("/v1/graphs", content=b"[]").json()["code"] == "invalid_graph"


def test_a_gapi_blob_is_registered_and_comes_back_as_json(http):
    answer = http.post("/v1/graphs", content=gapi.cases()["infer_mean_scale"].blob)

    assert "infer" in [node["op"] for node in http.get(answer.headers["Location"]).json()["nodes"]]


def test_media_is_named_by_its_content_and_refused_under_another_digest(http, resources):
    asked = {"media": [sha(b"one"), sha(b"two")]}

    sent = http.put("/v1/media/day 1/a.jpg", content=b"one").json()
    wrong = http.post("/v1/media", content=b"tw", params={"digest": sha(b"two")})

    assert sent["source"] == f"upload://{sha(b'one')[7:]}/day 1/a.jpg"
    assert sha(b"tw") in refusal(wrong)
    assert http.post("/v1/uploads/missing", json=asked).json()["media"] == [sha(b"two")]
    kept = resources.settings.home.glob("artifacts/uploads/*/*")
    assert [path.read_bytes() for path in kept] == [b"one"]


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (f"upload://{'0' * 64}/a.jpg", "no such upload"),
        ("upload://../../token", "64 hex digits"),
        (f"upload://{sha(b'a.jpg')[7:]}/list.txt", "no folder to find a.jpg in"),
    ],
)
def test_a_job_on_an_upload_that_cannot_serve_is_refused(http, source, problem):
    http.post("/v1/media", content=b"a.jpg")
    job = {"graph": json.loads(MEAN.to_json()), "inputs": [source]}

    assert problem in refusal(http.post("/v1/jobs", json=job))


@pytest.mark.parametrize(
    "body",
    [b"", pickle.dumps({}), b"PK\3\4", b"\x08\x08\x3a\x7f", b"<html/>", b"<!DOCTYPE net><net/>"],
)
def test_only_onnx_and_openvino_ir_are_taken_for_models(http, body):
    assert "neither ONNX nor OpenVINO IR" in refusal(http.post("/v1/models", content=body))


def test_a_model_with_an_op_that_carries_code_is_refused(http):
    graph = helper.make_graph([helper.make_node("EPContext", [], [])], "compiled", [], [])
    body = helper.make_model(graph).SerializeToString()

    assert "can carry code" in refusal(http.post("/v1/models", content=body))


@pytest.mark.parametrize("location", ["../w", "/w", "model.xml", "*/_ORT_MEM_ADDR_/*"])
def test_external_data_may_name_only_a_part_of_the_upload(http, tmp_path, location):
    body = tar_of({"m.onnx": with_weights_in(location, tmp_path), location: bytes(36)})

    assert "only files that come with it" in refusal(http.post("/v1/models", content=body))


def test_weights_must_come_with_their_model_and_not_as_a_link(http, tmp_path):
    model = with_weights_in("w", tmp_path)
    linked = tar_of({"m.onnx": model, "w": str(tmp_path / "mix.onnx")})

    assert "Send a tar" in refusal(http.post("/v1/models", content=model))
    assert "which the tar lacks" in refusal(http.post("/v1/models", content=linked))


def test_the_service_sees_only_the_same_file_within_its_reach(http, tmp_path):
    inside, outside = tmp_path / "shared/a.jpg", tmp_path / "a.jpg"
    inside.write_bytes(b"a")
    outside.write_bytes(b"a")
    (link := tmp_path / "shared/link.jpg").symlink_to(outside)
    paths = [{"path": str(p), "stamp": stamp_of(p)} for p in (inside, outside, link)]
    paths.append({"path": str(inside), "stamp": "1:1"})

    answer = http.post("/v1/uploads/seen", json={"paths": paths}).json()

    assert answer == {"seen": [True, False, False, False]}


def test_gc_spares_what_is_fresh_or_needed_and_takes_the_rest(client, http, tmp_path, monkeypatch):
    (tmp_path / "a.jpg").write_bytes(b"needed")
    model = channel_means(tmp_path / "net.onnx")
    job = client.submit(INFER, tmp_path / "a.jpg", networks={"net": model})
    http.post("/v1/media", content=b"unneeded")
    http.post("/v1/graphs", content=MEAN.to_json())
    http.post("/v1/models", content=tar_of({"m": with_weights_in("w", tmp_path), "w": bytes(36)}))
    monkeypatch.setattr(files, "GRACE_SECONDS", -5)

    fresh = client.gc()
    monkeypatch.setattr(uploads, "GRACE_SECONDS", -5)
    foreseen, idle = client.gc(dry_run=True), client.gc()
    client.delete(client.cancel(job))
    rest = client.gc()

    counts = [(each.uploads, each.files, each.graphs) for each in (fresh, foreseen, idle, rest)]
    assert counts == [(0, 0, 0), (1, 2, 1), (1, 2, 1), (2, 1, 1)]
    assert idle.bytes == len(b"unneeded")
    assert not list(tmp_path.glob("home/artifacts/uploads/*/*"))


def test_gc_spares_an_idle_upload_that_a_job_names_while_it_collects(client, http, monkeypatch):
    digest = http.post("/v1/media", content=b"idle").json()["digest"]
    with closing(Database(Settings.load().database())) as database, database.write() as connection:
        connection.execute(update(BlobRow).values(used=BlobRow.used - 2 * uploads.GRACE_SECONDS))
    assert client.gc(dry_run=True).uploads == 1
    look = references.needed

    def look_and_then_submit(*arguments):
        needed = look(*arguments)
        client.submit(MEAN, f"upload://{digest.removeprefix('sha256:')}/a.jpg")
        return needed

    monkeypatch.setattr(references, "needed", look_and_then_submit)

    assert client.gc().uploads == 0
