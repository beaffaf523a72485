from urllib.parse import urlsplit

import httpx
import pytest
from kombu.exceptions import ContentDisallowed
from redis import AuthenticationError, Redis

from skerry.worker.process import broker
from tests.support.photos import mean_graph
from tests.support.processes import alive


def test_celery_refuses_a_pickled_message(service):
    # On a queue of the test's own, through the consumer that a worker would make for it.
    with broker.create_app(service.broker_url) as app, app.connection() as connection:
        app.send_task(broker.TASK, queue="pickled", serializer="pickle", connection=connection)
        consumer = app.amqp.TaskConsumer(connection, queues=[app.amqp.queues["pickled"]])
        consumer.register_callback(lambda body, message: pytest.fail("it was unpickled"))
        with consumer, pytest.raises(ContentDisallowed, match="pickle"):
            connection.drain_events(timeout=60)


def test_the_private_redis_wants_a_password_that_no_command_line_shows(service):
    url = urlsplit(service.broker_url)
    with Redis(url.hostname, url.port, retry=None) as client, pytest.raises(AuthenticationError):
        client.ping()
    lines = [" ".join(part.cmdline()) for part in service.descendants() if alive(part)]
    assert any("redis-server" in line or "valkey-server" in line for line in lines)
    assert not any(url.password in line for line in lines)
    for name in ("redis.conf", "service.json"):
        assert (service.home / name).stat().st_mode & 0o077 == 0


def test_the_api_answers_403_for_its_own_state_folder(service, tmp_path):
    mean_graph().save(tmp_path / "graph.json")
    job = {"graph": str(tmp_path / "graph.json"), "inputs": [str(service.home / "logs")]}
    headers = {"Authorization": f"Bearer {service.token}"}
    answer = httpx.post(f"{service.url}/v1/jobs", json=job, headers=headers, trust_env=False)
    assert (answer.status_code, answer.json()["code"]) == (403, "out_of_reach")
