"""Jobs through HTTP, Redis, Celery and SQL."""

import json
import os
import sqlite3
from contextlib import closing

import httpx
import pytest

import skerry
from tests.support.models import channel_means
from tests.support.photos import classify_graph, mean_graph, means_of, write_images
from tests.support.processes import json_lines, wait_until
from tests.support.processes import skerry as command


def test_a_submitted_job_gives_each_file_a_row_and_survives_a_bad_one(service, tmp_path):
    expected = write_images(tmp_path / "photos", 40)
    (tmp_path / "photos/broken.jpg").write_text("<html>")
    mean_graph().save(tmp_path / "graph.json")

    done = command("submit", "graph.json", "photos", "--wait", cwd=tmp_path, status=3)

    job_id = done.stdout.removesuffix("\n")
    *good, bad = json_lines(command("results", job_id, "--json").stdout)
    assert means_of(good) == expected
    assert (bad["status"], bad["frame"], bad["outputs"]) == ("failed", -1, None)
    assert f"{tmp_path}/photos/broken.jpg: not an image" in bad["error"]
    job = json.loads(command("status", job_id, "--json").stdout)
    assert (job["state"], job["counts"]["ok"], job["counts"]["failed"]) == ("succeeded", 40, 1)
    assert job in json.loads(command("jobs", "--json").stdout)


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_plain_sql_tells_each_result_and_how_it_was_made(service, client, tmp_path, backend):
    write_images(tmp_path / "photos", 2)
    network = skerry.Network(channel_means(tmp_path / "net.onnx"), backend=backend)
    graph = classify_graph()

    job = client.wait(client.submit(graph, tmp_path / "photos", networks={"net": network}).id)

    with closing(sqlite3.connect(service.home / "skerry.db")) as sql:
        rows = sql.execute(
            """SELECT json_extract(outputs, '$.classes[0]'), json_extract(outputs, '$.scores[0]'),
                      graph_digest, deserialized, device, json_extract(networks, '$.net.backend'),
                      json_extract(networks, '$.net.precision')
               FROM results JOIN provenance ON provenance.id = provenance_id WHERE job_id = ?""",
            [job.id],
        ).fetchall()
    assert rows == [(2, 200.0, graph.digest, 1, "cpu", backend, "f32")] * 2
    metadata = next(client.results(job.id))["metadata"]
    assert set(metadata["libraries"]) == {"skerry", "code", "numpy", "opencv", backend}
    assert metadata["worker"].startswith("cpu-")
    assert metadata["run_ms"] > 0


def test_a_model_that_does_not_fit_fails_the_job_once(client, tmp_path):
    write_images(tmp_path / "photos", 20)
    networks = {"net": channel_means(tmp_path / "gray.onnx", shape=(1, 1, 8, 8))}

    job = client.wait(client.submit(classify_graph(), tmp_path / "photos", networks=networks).id)

    assert job.state == "failed"
    assert job.error.startswith('node "classify" (infer): network "net" (gray.onnx)')
    assert "convert_color" in job.error
    assert list(client.results(job.id)) == []


def test_a_model_replaced_between_jobs_is_loaded_again(client, tmp_path):
    write_images(tmp_path / "photos", 4)
    digests = set()
    for side in (4, 6):
        networks = {"net": channel_means(tmp_path / "net.onnx", shape=(1, 3, side, side))}
        job = client.submit(classify_graph(), tmp_path / "photos", networks=networks)
        digests.add(client.wait(job.id).networks["net"].digest)

    assert len(digests) == 2


def test_an_unbound_network_is_refused_at_submission(client, tmp_path):
    write_images(tmp_path / "photos", 1)
    before = len(client.jobs())

    with pytest.raises(skerry.GraphError, match=r'node "classify".*--net net=MODEL'):
        client.submit(classify_graph(), tmp_path / "photos")

    assert len(client.jobs()) == before


def test_results_come_whole_across_pages(client, tmp_path):
    expected = write_images(tmp_path / "photos", 1100, size=(2, 2))

    job = client.wait(client.submit(mean_graph(), tmp_path / "photos").id)

    assert list(means_of(client.results(job.id)).items()) == list(expected.items())


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="this system has no affinity")
def test_each_child_and_all_its_threads_keep_to_a_core_of_their_own(service, client, tmp_path):
    write_images(tmp_path / "photos", 8)
    networks = {"net": channel_means(tmp_path / "net.onnx")}
    client.wait(client.submit(classify_graph(), tmp_path / "photos", networks=networks).id)
    expected = [[core] for core in sorted(os.sched_getaffinity(0))]

    def cores_of_each_child():
        return sorted(
            sorted({core for thread in child.threads() for core in affinity(thread.id)})
            for child in service.pool()
        )

    def affinity(thread):
        try:
            return os.sched_getaffinity(thread)
        except ProcessLookupError:
            return ()

    assert wait_until(lambda: cores_of_each_child() == expected, "the children to be pinned")


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
@pytest.mark.parametrize(("method", "route"), [("GET", "/v1/jobs"), ("POST", "/v1/jobs")])
def test_the_api_wants_its_token(service, method, route, headers):
    response = httpx.request(method, service.url + route, headers=headers, trust_env=False)

    assert (response.status_code, response.json()["code"]) == (401, "unauthorized")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"graph": "g.json", "input": []}, 'did you mean "inputs"'),
        ({"inputs": ["x"]}, "graph: is missing"),
        ({"graph": "g.json", "networks": {"n": {"model": "m", "std": 0}}}, "networks.n.std"),
        ({"graph": "nowhere.json"}, "/nowhere.json: no such file"),
    ],
)
def test_the_api_names_what_is_wrong_with_a_job(service, body, words):
    headers = {"Authorization": f"Bearer {service.token}"}

    response = httpx.post(f"{service.url}/v1/jobs", json=body, headers=headers, trust_env=False)

    assert response.status_code == 422
    assert words in response.json()["detail"]


@pytest.mark.parametrize("job_id", ["nope", "..", "a/b", "", "é?x=1"])
def test_an_unknown_job_is_not_found(client, job_id):
    with pytest.raises(skerry.SkerryError) as caught:
        client.job(job_id)

    assert caught.value.code == "not_found"
