"""Uploads as `curl -F` and browsers send them."""

import gzip
import hashlib
import random

import pytest

from tests.support.models import channel_means
from tests.support.photos import mean_graph

FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
HEAD = b'--edge\r\nContent-Disposition: form-data; name="f"; filename="a.png"\r\n\r\n'


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@pytest.mark.parametrize(
    ("method", "route", "name"),
    [
        ("POST", "/v1/media", "café.png"),
        ("POST", "/v1/media?name=given.png", "given.png"),
        ("PUT", "/v1/media/put.png", "put.png"),
    ],
)
def test_the_forms_file_is_stored_and_not_the_form(http, method, route, name):
    data = random.Random(0).randbytes(300_000)

    answer = http.request(method, route, files={"photo": ("café.png", data)}).json()

    assert (answer["digest"], answer["size"]) == (digest_of(data), len(data))
    assert answer == http.put(f"/v1/media/{name}", content=data).json()


def test_bytes_that_resemble_the_boundary_survive_any_division(http):
    rng = random.Random(0)
    for _ in range(10):
        data = b"".join(rng.choices([b"\r\n", b"--", b"\r\n--edg", b"x"], k=30))
        body, step = HEAD + data + b"\r\n--edge--\r\n", rng.randint(1, 9)
        pieces = (body[start : start + step] for start in range(0, len(body), step))

        assert http.post("/v1/media", content=pieces, headers=FORM).json()["digest"] == digest_of(
            data
        )


def test_graphs_and_models_come_in_forms_too(http, tmp_path):
    channel_means(tmp_path / "net.onnx")
    bodies = {
        "graphs": mean_graph().to_json().encode(),
        "models": (tmp_path / "net.onnx").read_bytes(),
    }

    for route, data in bodies.items():
        answer = http.post(f"/v1/{route}", files={"file": ("any", data)})
        assert answer.status_code == 201
        assert answer.json() == http.post(f"/v1/{route}", content=data).json()


@pytest.mark.parametrize(
    ("request_", "status", "reason"),
    [
        ({"files": {"a": ("a.png", b"a"), "b": ("b.png", b"b")}}, 422, "several files"),
        ({"files": {"file": (None, "photo.jpg")}}, 422, "file=@photo.jpg"),
        ({"content": HEAD + b"half", "headers": FORM}, 422, "cut short"),
        ({"content": b"a photo", "headers": FORM}, 422, "not the form"),
        ({"content": b"--edge\r\n\0", "headers": FORM}, 422, "not the form"),
        ({"content": b"a", "headers": {"Content-Type": "multipart/form-data"}}, 422, "boundary"),
        ({"content": b"a", "headers": {"Content-Type": "multipart/mixed"}}, 415, "file itself"),
        (
            {"content": gzip.compress(b"a"), "headers": {"Content-Encoding": "gzip"}},
            415,
            "Encoding",
        ),
    ],
)
def test_a_body_that_is_not_one_file_is_refused(http, request_, status, reason):
    answer = http.post("/v1/media", **request_)

    assert answer.status_code == status
    assert reason in answer.json()["detail"]
