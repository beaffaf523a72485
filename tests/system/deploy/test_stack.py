"""The Compose file's own commands, against real Redis and PostgreSQL."""

import os
import re

import httpx
import psycopg

import skerry
from tests.support.photos import mean_graph, means_of, slow_mean_graph, write_images
from tests.support.processes import wait_until
from tests.system.deploy.files import DEPLOY
from tests.system.deploy.stack import Stack


def test_the_compose_stack_gets_healthy_runs_a_job_and_drains(postgres, tmp_path):
    database = postgres.new_database()
    with Stack(tmp_path, database) as stack, psycopg.connect(database, autocommit=True) as sql:
        expected = write_images(stack.media / "few", 3)
        write_images(stack.media / "many", 300)
        api, token = f"http://127.0.0.1:{stack.ports['8750']}", stack.variables["SKERRY_TOKEN"]

        stack.up()

        with skerry.Client(api, token) as client:
            job = client.wait(client.submit(mean_graph(), stack.media / "few").id, timeout=90)
            assert means_of(client.results(job.id)) == expected
            check_flower_takes_its_password(stack)
            client.schedules.add("leap", mean_graph(), stack.media / "few", cron="0 0 29 2 *")
            check_alerts_use_served_metrics(api, token)
            client.submit(slow_mean_graph(), stack.media / "many")
        check_worker_drains(stack, sql)
        check_health_fails_once_stopped(stack)

    secrets = [value for name, value in stack.variables.items() if name != "MEDIA_FOLDER"]
    logs = "".join(map(stack.log, ("migrate", "api", "beat", "worker", "flower")))
    assert [secret for secret in secrets if secret in logs] == []


def check_flower_takes_its_password(stack):
    url = f"http://127.0.0.1:{stack.ports['5555']}/"
    login = ("skerry", stack.variables["SKERRY_FLOWER_PASSWORD"])
    assert httpx.get(url, trust_env=False, timeout=60).status_code == 401
    assert httpx.get(url, auth=login, trust_env=False, timeout=60).status_code == 200


def check_alerts_use_served_metrics(api, token):
    headers = {"Authorization": f"Bearer {token}"}
    page = httpx.get(f"{api}/metrics", headers=headers, trust_env=False, timeout=60).text
    rules = (DEPLOY / "prometheus/alerts.yaml").read_text()

    served = set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    assert set(re.findall(r"skerry_\w+", rules)) <= served
    for name, label in re.findall(r'(skerry_\w+)\{(\w+="\w+")\}', rules):
        assert re.search(rf"^{name}\{{.*{label}", page, re.MULTILINE)
    for label, name in re.findall(r"by \((\w+)\) \((?:increase\()?(skerry_\w+)", rules):
        samples = re.findall(rf"^{name}\b.*", page, re.MULTILINE)
        assert all(f'{label}="' in sample for sample in samples)


def check_worker_drains(stack, sql):
    running = "SELECT id FROM chunks WHERE state = 'running'"
    (held,) = wait_until(lambda: sql.execute(running).fetchone(), "a chunk to be claimed")

    assert stack.terminate("worker").wait(90) == 0, stack.log("worker")

    chunk = sql.execute("SELECT state, token FROM chunks WHERE id = %s", [held]).fetchone()
    assert chunk == ("done", 1)
    assert sql.execute(running).fetchall() == []


def check_health_fails_once_stopped(stack):
    for process in [stack.terminate(name) for name in ("api", "beat", "flower")]:
        process.wait(90)
    stack.terminate("redis").wait(90)
    for name in ("beat", "worker"):
        os.utime(stack.mounts(name)["/tmp"] / "heartbeat", (0, 0))

    names = ("api", "beat", "flower", "redis", "worker")
    assert [name for name in names if stack.healthy(name)] == []
