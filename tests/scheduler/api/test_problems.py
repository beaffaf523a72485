"""Every error has one shape, and bodies are checked after the token."""

import json

import pytest

import skerry
from skerry.storage.jobs import jobs
from tests.support.api import open_api
from tests.support.photos import classify_graph, mean_graph

JSON = {"Content-Type": "application/json"}
GRAPH = json.loads(mean_graph().to_json())


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("problems")
    with open_api(folder, max_body_mb=0.25, max_upload_mb=0.5) as opened:
        yield opened


def problem_of(response, status):
    problem = response.json()
    assert (response.status_code, problem["status"]) == (status, status), problem
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["type"] == f"urn:skerry:problem:{problem['code']}"
    assert problem["title"]
    return problem


@pytest.mark.parametrize("route", ["/nope", "/v1/jobs/", "/v1/jobs/nope", "/v1/jobs/nope/events"])
def test_what_does_not_exist_is_not_found(api, route):
    assert problem_of(api.http.get(route), 404)["code"] == "not_found"


@pytest.mark.parametrize(
    ("route", "allowed"),
    [("/v1/jobs", "GET, POST"), ("/v1/jobs/x", "DELETE, GET"), ("/v1/gc", "POST")],
)
def test_a_wrong_method_is_told_all_the_right_ones(api, route, allowed):
    response = api.http.put(route)

    assert problem_of(response, 405)["code"] == "method_not_allowed"
    assert response.headers["allow"] == allowed


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"graph": ', "line 1, column 11"),
        (b'{"graph": "\xff"}', "not UTF-8, at byte 11"),
        (b'{"priority": NaN}', "it has NaN"),
        (b'{"priority": ' + b"1" * 5000 + b"}", "thousands of digits"),
        (b'{"values": {"x": ' + b"[" * 70 + b"]" * 70 + b"}}", "64 levels"),
        (b"[" * 200_000, "64 levels"),
        (b"", "the body is missing"),
        (b"[]", "the body must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_is_not_sound_json_is_explained(api, body, words):
    response = api.http.post("/v1/jobs", content=body, headers=JSON)

    assert words in problem_of(response, 422)["detail"]


def test_json_sent_as_a_form_is_told_of_its_content_type(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}

    response = api.http.post("/v1/jobs", content=b'{"graph": "g.json"}', headers=form)

    assert "application/json" in problem_of(response, 415)["detail"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"video": {"fps": -1}}, "video.fps"),
        ({"video": {"fsp": 1}}, "video.fsp"),
        ({"networks": {"n": {"model": "m", "std": 0}}}, "networks.n.std"),
        ({"device": "cuda:1"}, "device"),
        ({"islands": {"nope": "cpu"}}, "islands"),
    ],
)
def test_a_wrong_job_names_its_field(api, change, field):
    problem = problem_of(api.http.post("/v1/jobs", json={"graph": GRAPH, **change}), 422)

    assert (problem["code"], problem["field"]) == ("invalid_job", field)


def test_a_file_name_too_long_for_the_system_is_a_fault_of_its_field(api):
    path = str(api.media / ("a" * 300))
    image, other = skerry.Image("image"), skerry.Image("other")
    adding = skerry.Graph([image, other], {"sum": skerry.ops.add(image, other)})
    cases = {
        "networks.net.model": (classify_graph(), {"networks": {"net": path}}),
        "values.other": (adding, {"values": {"other": {"file": path}}}),
    }

    for field, (graph, job) in cases.items():
        response = api.http.post("/v1/jobs", json={"graph": json.loads(graph.to_json()), **job})

        assert problem_of(response, 422)["field"] == field


def test_a_wrong_graph_names_its_node(api):
    node = {**GRAPH["nodes"][0], "name": "my mean", "op": "maen"}

    response = api.http.post("/v1/jobs", json={"graph": {**GRAPH, "nodes": [node]}})

    problem = problem_of(response, 422)
    assert (problem["code"], problem["node"]) == ("invalid_graph", "my mean")


@pytest.mark.parametrize(
    ("method", "route", "field"),
    [
        ("GET", "/v1/jobs?limit=1001", "limit"),
        ("GET", "/v1/jobs/x/results?limit=0", "limit"),
        ("GET", "/v1/jobs?since=0001-01-01T00:00%2B05:00", "since"),
        ("GET", "/v1/jobs?before=nope", "before"),
        ("GET", "/v1/jobs?stat=failed", "stat"),
        ("POST", "/v1/gc?dryrun=true", "dryrun"),
    ],
)
def test_a_wrong_parameter_is_named(api, method, route, field):
    problem = problem_of(api.http.request(method, route), 422)

    assert (problem["code"], problem["field"]) == ("invalid_request", field)


def test_an_unexpected_error_shows_nothing_of_the_inside(api, monkeypatch):
    monkeypatch.setattr(jobs, "latest", lambda *_: {}["hunter2"])

    response = api.http.get("/v1/jobs")

    assert problem_of(response, 500)["code"] == "internal_error"
    assert "hunter2" not in response.text
    assert "KeyError" not in response.text


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(2**18, 422), (2**18 + 1, 413)])
def test_a_body_may_fill_the_limit_and_not_pass_it(api, chunked, size, status):
    body = b"{}".ljust(size)

    response = api.http.post("/v1/jobs", content=iter([body]) if chunked else body, headers=JSON)

    assert ("SKERRY_MAX_BODY_MB" in problem_of(response, status)["detail"]) == (status == 413)


@pytest.mark.parametrize("body", [b"{", b" " * 2**19], ids=["malformed", "large"])
def test_the_token_is_checked_before_any_of_the_body_is_read(api, body):
    read = []

    def pieces():
        read.append(True)
        yield body

    headers = {**JSON, "Authorization": "Bearer wrong"}
    response = api.http.post("/v1/jobs", content=pieces(), headers=headers)

    assert problem_of(response, 401)["code"] == "unauthorized"
    assert response.headers["www-authenticate"] == "Bearer"
    assert not read


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_has_a_limit_of_its_own(api, chunked):
    def upload(size):
        body = bytes(size)
        return api.http.post("/v1/media?name=a.jpg", content=iter([body]) if chunked else body)

    assert upload(2**19).status_code == 201
    assert "SKERRY_MAX_UPLOAD_MB" in problem_of(upload(2**19 + 1), 413)["detail"]
