import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from sqlalchemy import text
from standardwebhooks import Webhook, WebhookVerificationError

import skerry
from skerry.access.policy import AccessPolicy
from skerry.access.projects import Actor, acting
from skerry.errors import JobError, PolicyError
from skerry.scheduler.service.webhooks import Sender, secret_of
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.gc import deletion
from skerry.storage.jobs import deliveries, jobs
from skerry.storage.queue import control
from tests.support.photos import mean_graph, write_images
from tests.support.processes import wait_until
from tests.support.queue import DIGEST


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append((body, dict(self.headers)))
        status, location = self.server.answers.pop(0) if self.server.answers else (204, "")
        self.send_response(status)
        self.send_header("Location", location)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def receiver(*answers):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.answers = [], list(answers)
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}/hook/s3cret"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


def ended_job(database, url, *hosts, queue="cpu"):
    policy = AccessPolicy(roots=(), hidden=(), hosts=hosts) if hosts else None
    spec = JobSpec(graph=DIGEST, webhook=url)
    job = jobs.create(database, spec, "{}", queue=queue, policy=policy)
    jobs.end(database, job.id, JobState.FAILED, "no luck")
    return job.id


def skip_the_pause(database):
    with database.write() as connection:
        connection.execute(text("UPDATE deliveries SET due = 1 WHERE due IS NOT NULL"))


def deliver(database, job_id):
    """Make every attempt that the job's message gets."""
    sender = Sender(Settings.load(), database)
    while attempt := deliveries.claim(database):
        sender.send(attempt)
        skip_the_pause(database)
    return deliveries.of_job(database, job_id)[-1]


def test_only_a_projects_own_secret_verifies_its_messages(database):
    projects = ("retail", "farms", "default")
    secrets = {project: secret_of(Settings.load(), project) for project in projects}
    assert secrets["default"] == (Settings.load().home / "webhook-secret").read_text().strip()

    for project in projects:
        with receiver() as hook:
            with acting(Actor(project)):
                job_id = ended_job(database, hook.url)
            deliver(database, job_id)
        (message,) = hook.calls
        assert Webhook(secrets[project]).verify(*message)["data"]["project"] == project
        for other in set(projects) - {project}:
            with pytest.raises(WebhookVerificationError):
                Webhook(secrets[other]).verify(*message)


def test_the_service_signs_a_message_and_sends_it_again_after_a_failure(service, tmp_path):
    write_images(tmp_path / "photos", 3)
    with receiver((503, "")) as hook, skerry.Client() as client:
        fields = {"graph": json.loads(mean_graph().to_json()), "webhook": hook.url}
        job = client.submit(fields, tmp_path / "photos")
        route = f"{service.url}/v1/jobs/{job.id}/deliveries"
        auth = {"Authorization": f"Bearer {service.token}"}
        wait_until(lambda: '"delivered"' in httpx.get(route, headers=auth).text, "the delivery")

    judge = Webhook((service.home / "webhook-secret").read_text())
    first, second = (judge.verify(*call) for call in hook.calls)
    assert first == second
    assert (first["type"], first["data"]["id"]) == ("job.succeeded", job.id)
    assert first["data"]["counts"]["ok"] == 3
    body, headers = hook.calls[1]
    assert headers["webhook-id"] == hook.calls[0][1]["webhook-id"]
    with pytest.raises(WebhookVerificationError):
        judge.verify(body.replace(b"succeeded", b"failed"), headers)
    assert "s3cret" not in (service.home / "logs/beat.log").read_text()


def test_a_plain_secret_signs_as_its_bytes(database, monkeypatch):
    monkeypatch.setenv("SKERRY_WEBHOOK_SECRET", "plain words")
    with receiver() as hook:
        deliver(database, ended_job(database, hook.url))

    assert Webhook(b"plain words").verify(*hook.calls[0])["data"]["error"] == "no luck"


@pytest.mark.parametrize(("status", "attempts"), [(500, 11), (302, 11), (410, 1)])
def test_a_receiver_that_keeps_failing_is_given_up(database, status, attempts):
    with receiver(*[(status, "/elsewhere")] * 20) as hook:
        delivery = deliver(database, ended_job(database, hook.url))

    assert (delivery.state, delivery.attempts, len(hook.calls)) == ("failed", attempts, attempts)
    assert delivery.error == f"the receiver answered {status}"


def test_a_redirect_is_followed_only_to_an_allowed_host(database):
    with receiver() as other, receiver((307, other.url), (307, other.url)) as hook:
        refused = deliver(database, ended_job(database, hook.url, hook.host))
        assert other.calls == []
        followed = deliver(database, ended_job(database, hook.url, hook.host, other.host))

    assert (refused.state, refused.attempts) == ("failed", 1)
    assert f"{other.host} is not in SKERRY_ALLOWED_HOSTS" in refused.error
    assert "s3cret" not in refused.error
    assert followed.state == "delivered"
    assert other.calls[0][0] == hook.calls[1][0]


def test_racing_senders_claim_each_message_once_and_a_dead_ones_claim_expires(database):
    ended = [ended_job(database, "http://127.0.0.1/never-called") for _ in range(10)]
    with ThreadPoolExecutor(4) as pool:
        claims = [claim for claim in pool.map(deliveries.claim, [database] * 60) if claim]
    assert sorted(claim.job_id for claim in claims) == sorted(ended)

    skip_the_pause(database)

    assert deliveries.claim(database).number == 2


def test_each_end_of_a_queued_job_makes_one_message(database):
    url = "http://127.0.0.1/never-called"
    job_id, local = ended_job(database, url), ended_job(database, url, queue=None)
    jobs.end(database, job_id, JobState.CANCELLED)  # It has ended already.
    control.retry(database, job_id)
    control.cancel(database, job_id)

    kinds = [json.loads(deliveries.claim(database).body)["type"] for _ in range(2)]

    assert sorted(kinds) == ["job.cancelled", "job.failed"]
    assert deliveries.claim(database) is None
    assert deliveries.of_job(database, local) == []
    deletion.delete_job(database, job_id)
    assert deliveries.of_job(database, job_id) == []


@pytest.mark.parametrize("url", ["file:///x", "hooks.example.org", "http://", "http://a:b/"])
def test_a_webhook_must_be_a_web_url(url):
    with pytest.raises(JobError, match="webhook: must be an http"):
        JobSpec.parse({"graph": DIGEST, "webhook": url})


def test_a_job_whose_webhook_is_not_allowed_is_refused(service, tmp_path):
    write_images(tmp_path / "photos", 1)
    with receiver() as hook, skerry.Client() as client:
        url = hook.url.replace("127.0.0.1", "localhost")
        fields = {"graph": json.loads(mean_graph().to_json()), "webhook": url}
        with pytest.raises(PolicyError, match=r"webhook: .*SKERRY_ALLOWED_HOSTS") as refusal:
            client.submit(fields, tmp_path / "photos")

    assert "s3cret" not in str(refusal.value)
