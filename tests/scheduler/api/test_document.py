"""The OpenAPI document is complete, and the API keeps to it."""

import pytest
import schemathesis
from jsonschema_rs import validator_for

from skerry.schema.job import JobSpec
from tests.support.api import open_api
from tests.support.photos import write_images
from tests.system.fuzz.http_api import fuzz


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("document")) as opened:
        yield opened


@pytest.fixture(scope="module")
def document(api):
    return api.http.get("/openapi.json").json()


def test_the_document_is_valid_and_describes_each_operation_and_its_errors(document):
    schemathesis.openapi.from_dict(document).validate()
    operations = [(path, op) for path, item in document["paths"].items() for op in item.values()]

    assert len({operation["operationId"] for _, operation in operations}) == len(operations)
    assert [op["operationId"] for _, op in operations if not op.get("description")] == []
    for operation in (operation for path, operation in operations if path.startswith("/v1")):
        errors = {code: it for code, it in operation["responses"].items() if code >= "400"}
        assert {"401", "422", "503"} <= errors.keys()
        assert {kind for it in errors.values() for kind in it["content"]} == {
            "application/problem+json"
        }


@pytest.mark.parametrize(
    "shorthand",
    [
        {"inputs": "photos", "include": "*.jpg"},
        {"networks": {"net": "model.onnx"}},
        {"networks": {"net": {"model": "m", "scale": "1/255", "mean": 0.5, "std": {"x": 2}}}},
        {"networks": {"net": {"model": "m", "outputs": "y", "providers": "CPUExecutionProvider"}}},
        {"video": {"start": "01:30", "end": "1:02:03.5"}},
    ],
)
def test_the_schema_of_a_job_allows_the_shorthands_that_a_job_may_use(document, shorthand):
    body = document["paths"]["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"]
    validator = validator_for({**body["schema"], "components": document["components"]})
    job = {"graph": "graph.json", **shorthand}
    JobSpec.parse(job)

    assert validator.is_valid(job)
    assert not validator.is_valid({**job, "inputs": 3})


def test_the_documents_first_example_is_accepted(api, document, monkeypatch):
    body = document["paths"]["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"]
    write_images(api.media / "photos", 1)
    monkeypatch.chdir(api.media)

    response = api.http.post("/v1/jobs", json=body["examples"]["inline"]["value"])

    assert response.status_code == 201, response.text


def test_schemathesis_finds_no_server_error_or_mismatch_and_gets_into_every_route(tmp_path):
    statuses = dict(fuzz(tmp_path, examples=5, seed=1))

    assert [label for label, seen in statuses.items() if min(seen) >= 300] == []
