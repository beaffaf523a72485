"""One real `skerry up`, seen through Flower, its logs and its heartbeat files."""

import ast
import json
import re
import socket
from contextlib import suppress

import httpx
import pytest

import skerry
from skerry.scheduler.monitoring import flower
from skerry.schema.settings import Settings
from tests.support.photos import mean_graph, write_images
from tests.support.processes import Service, json_lines, wait_until
from tests.support.processes import skerry as command

FORGED = "bad\n2030-01-01 INFO forged.png"


def test_flower_and_the_logs_tell_of_a_job(home, tmp_path):
    photos = write_images(tmp_path / "photos", 5)
    (tmp_path / "photos" / FORGED).write_bytes(b"\x89PNG\r\n\x1a\nand no more")
    liveness = tmp_path / "beat-alive"
    env = {"SKERRY_LOG_FORMAT": "json", "SKERRY_HEARTBEAT_FILE": str(liveness)}
    with Service(home, "--processes", "1", env=env, flower=True) as service:
        url = json.loads((home / "service.json").read_text())["flower_url"]
        password = (home / "flower-password").read_text()

        def get(path, auth=("skerry", password)):
            return httpx.get(url + path, auth=auth, trust_env=False, timeout=30)

        def workers():
            with suppress(httpx.TransportError):
                return {k: v for k, v in get("/api/workers").json().items() if "conf" in v}

        [name] = wait_until(workers, "Flower to know the worker")
        assert re.fullmatch(rf"cpu-\w+@{re.escape(socket.gethostname())}", name)
        wait_until(lambda: get("/workers?json=1").json()["data"], "Flower to receive events")
        with skerry.Client() as client:
            job = client.wait(client.submit(mean_graph(), str(tmp_path / "photos")).id)

        def finished():
            tasks = list(get("/api/tasks").json().values())
            results = [ast.literal_eval(task["result"]) for task in tasks if task["result"]]
            done = sum(result["ok"] + result["failed"] for result in results) == 6
            return done and (tasks, results)

        tasks, results = wait_until(finished, "the job's tasks")
        claims = [ast.literal_eval(task["kwargs"]) for task in tasks]
        assert {(task["state"], task["worker"]) for task in tasks} == {("SUCCESS", name)}
        assert {told["job"] for told in claims + results} == {job.id}
        assert min(photos) in [source for claim in claims for source in claim["sources"]]
        [[error]] = [result["errors"] for result in results if result["failed"]]
        assert "forged.png" in error
        assert len(get("/api/tasks?search=result:errors").json()) == 1
        assert "skerry.cuda" in get("/broker").text  # Though it has no worker.

        for path in ("/", "/metrics", "/api/tasks", "/static/js/flower.js"):
            assert get(path, None).status_code == get(path, ("skerry", "é")).status_code == 401
        assert get("/healthcheck", None).status_code == 200
        stop = httpx.post(f"{url}/api/worker/shutdown/{name}", auth=("skerry", password))
        assert stop.status_code == 403

        assert url in service.log.read_text()
        assert (home / "flower-password").stat().st_mode & 0o077 == 0
        logs = [home / "logs" / f"{part}.log" for part in ("worker-cpu", "api", "beat", "flower")]
        lines = [line for log in logs for line in json_lines(log.read_text())]
        chunks = [(line["job"], line["chunk"]) for line in lines if line["message"] == "chunk done"]
        assert sorted(chunks) == sorted((job.id, claim["chunk"]) for claim in claims)
        [end] = [line for line in lines if line["message"] == "job ended"]
        assert (end["job"], end["state"], end["ok"], end["failed"]) == (job.id, "succeeded", 5, 1)
        shown = [service.log.read_text(), json.dumps(lines), get(f"/worker/{name}").text]
        shown += [" ".join(process.cmdline()) for process in service.find("")]
        for secret in (password, service.token, httpx.URL(service.broker_url).password):
            assert secret not in "".join(shown)

        for path in (liveness, home / "worker-cpu.alive"):
            path.unlink()
        wait_until(
            lambda: liveness.exists() and (home / "worker-cpu.alive").exists(), "new heartbeats"
        )

        service.process.terminate()
        assert service.process.wait(60) == 0
        assert all(json_lines(log.read_text()) for log in logs)  # To their last line.


def test_up_refuses_a_flower_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = command("up", "--port", 0, "--flower-port", taken.getsockname()[1], status=2)

    assert "Choose with --flower-port" in done.stderr


def test_flower_refuses_a_password_that_it_could_not_check():

    with pytest.raises(skerry.SkerryError, match=r"SKERRY_FLOWER_PASSWORD.*ASCII"):
        flower.password(Settings(flower_password="pässword"))
