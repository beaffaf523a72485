"""How every part reaches Redis: over TLS, with odd passwords, and when it is full."""

import asyncio
from contextlib import closing
from urllib.parse import quote

import pytest
import trustme
from kombu import pools
from redis import Redis

from skerry.errors import UnavailableError, UsageError
from skerry.scheduler.monitoring import flower
from skerry.scheduler.service import doctor
from skerry.scheduler.service.beat import Beat
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs, workers
from skerry.worker.process import broker
from tests.storage.db.test_pooler import WORKER
from tests.support.queue import names, new_job
from tests.support.redis import redis_at

PASSWORD = "hush/hush;+="


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """Makes URLs of a Redis whose certificate names 127.0.0.1, and that asks for the client's."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pair.write_to_path(own := folder / "own.pem")
    files = "--tls-cert-file", own, "--tls-key-file", own, "--tls-ca-cert-file", ca
    with redis_at(folder, *files, "--requirepass", PASSWORD, tls=True) as port:

        def url(options="", host="127.0.0.1"):
            query = f"ssl_certfile={own}&{options.format(folder)}"
            return f"rediss://:{quote(PASSWORD, safe=';+=')}@{host}:{port}/0?{query}"

        yield url


@pytest.fixture(autouse=True)
def _no_pools():
    """Kombu shares connections among the apps of a process, whatever their TLS options."""
    pools.connections.clear()
    pools.producers.clear()


@pytest.fixture
def examine(monkeypatch):
    monkeypatch.setattr(doctor, "_devices", lambda _: [])  # It starts a process.

    def finding(url):
        (found,) = (f for f in doctor.examine(Settings(broker_url=url)) if f.check == "broker")
        assert "hush" not in repr(found)
        return found

    return finding


def test_a_certificate_from_no_known_authority_is_refused(tmp_path, examine):
    pair = trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pair.write_to_path(own := tmp_path / "own.pem")
    options = "--tls-cert-file", own, "--tls-key-file", own, "--tls-auth-clients", "no"
    with redis_at(tmp_path, *options, tls=True) as port:
        url = f"rediss://127.0.0.1:{port}/0"

        with pytest.raises(UnavailableError, match="certificate verify failed"):
            broker.send(broker.create_app(url), "queue", "job", "graph")
        assert "certificate verify failed" in examine(url).detail


@pytest.mark.parametrize(
    ("options", "host", "status"),
    [
        ("ssl_ca_certs={}/ca.pem", "127.0.0.1", "ok"),
        ("ssl_ca_certs={}/ca.pem&ssl_cert_reqs=CERT_REQUIRED", "127.0.0.1", "ok"),
        ("ssl_ca_certs={}/ca.pem", "localhost", "failed"),
        ("ssl_ca_certs={}/ca.pem&ssl_check_hostname=false", "localhost", "ok"),
        ("ssl_ca_certs={}/other.pem", "127.0.0.1", "failed"),
        ("ssl_cert_reqs=none", "localhost", "ok"),
    ],
)
def test_the_doctor_and_the_workers_agree_on_a_certificate(tls, examine, options, host, status):
    url, sent = tls(options, host), "ok"
    try:
        broker.send(broker.create_app(url), "queue", "job", "graph")
    except UnavailableError:
        sent = "failed"

    assert (sent, examine(url).status) == (status, status)


def test_the_settings_that_flower_asks_for_hold_no_password_and_raise_no_alarm(tls, caplog):
    app = broker.create_app(tls("ssl_password=hush"))

    assert "hush" not in repr(app.conf.table(censored=True))
    assert "insecure" not in caplog.text


def test_flower_reads_its_queues_with_the_same_options(tls):
    from flower.views.broker import BrokerView

    url = tls("ssl_ca_certs={}/ca.pem")
    broker.send(broker.create_app(url), "watched", "job", "graph")

    async def queues():
        view = BrokerView.__new__(BrokerView)
        view.application = flower._create_app(Settings(broker_url=url, flower_password="flower"))
        return await view.get_broker().queues(["watched"])

    assert asyncio.run(queues()) == [{"name": "watched", "messages": 1}]


@pytest.mark.parametrize("password", ["hush/hush", "1/hush", "1?hush", "1#hush", "[hush", "/hush"])
def test_a_password_that_breaks_the_url_is_named_as_the_cause_and_not_shown(password, examine):
    found = examine(f"redis://:{password}@127.0.0.1:1/0")

    assert (found.status, "%2F" in found.detail) == ("failed", True)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("ssl_ca_cert=x", "ssl_ca_certs"),
        ("ssl_ca_certs=/no/such.pem", "cannot read /no/such.pem"),
        ("ssl_cert_reqs=yes", "required or none"),
    ],
)
def test_a_wrong_tls_option_is_refused(option, words):
    with pytest.raises(UsageError, match=words):
        broker.create_app(f"rediss://127.0.0.1:1/0?{option}")


def test_a_socket_is_reached_and_another_programs_broker_is_not(tmp_path, examine, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "redis://127.0.0.1:1/0")
    with redis_at(tmp_path, "--unixsocket", "s"):
        url = f"redis+socket://{tmp_path}/s"
        broker.send(app := broker.create_app(url), "queue", "job", "graph")

        assert (broker.queue_length(app, "queue"), examine(url).status) == (1, "ok")


def test_a_full_redis_is_told_of_until_it_has_room(tmp_path, examine):
    with redis_at(tmp_path, "--maxmemory", "1") as port, Redis("127.0.0.1", port) as redis:
        beat = Beat(Settings(broker_url=(url := f"redis://127.0.0.1:{port}/0")))
        with closing(beat.database) as database:
            job = new_job(database, names(1))
            workers.report(database, WORKER, "cpu")

            with pytest.raises(UnavailableError):
                beat.tick()
            assert "is full" in (jobs.get(database, job).notice or "")
            assert (examine(url).status, "is full" in examine(url).detail) == ("failed", True)

            redis.config_set("maxmemory", 0)
            beat.tick()
            assert (jobs.get(database, job).notice, examine(url).status) == (None, "ok")
            assert redis.llen("cpu") > 0
            assert redis.keys("skerry.check*") == []
