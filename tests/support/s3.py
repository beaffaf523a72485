"""An S3-compatible server on loopback. Import the fixture `s3` into a test module to use it."""

import logging
import os
import threading
from dataclasses import dataclass, field
from typing import Any

import pytest

PAGE = 3  # Keys in one page of a listing, so that every listing is paged.


@dataclass
class S3:
    environment: dict[str, str]  # What a subprocess needs. It is set in this process too.
    client: Any = None
    bucket: str = "media"
    requests: list[str] = field(default_factory=list)
    failures: dict[str, int] = field(default_factory=dict)  # By method, how many more get a 503.

    def put(self, key: str, data: bytes) -> str:
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data)
        return f"s3://{self.bucket}/{key}"

    def get(self, url: str) -> bytes:
        key = url.removeprefix(f"s3://{self.bucket}/")
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()


@pytest.fixture
def s3(monkeypatch):
    """A server with one empty bucket."""
    boto3 = pytest.importorskip("boto3")
    s3fs = pytest.importorskip("s3fs")
    moto_server = pytest.importorskip("moto.server")
    from moto.s3.models import s3_backends
    from werkzeug.serving import make_server

    moto = moto_server.create_backend_app("s3")

    def application(request, respond):
        method = request["REQUEST_METHOD"]
        store.requests.append(f"{method} {request['PATH_INFO']}?{request['QUERY_STRING']}")
        if store.failures.get(method):
            store.failures[method] -= 1
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond("503 Service Unavailable", [("Content-Type", "application/xml")])
            return [b"<Error><Code>ServiceUnavailable</Code><Message>Later</Message></Error>"]
        return moto(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    store = S3(
        {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",  # So that what retries is Skerry.
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
    )
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    for name, value in {**store.environment, "MOTO_S3_DEFAULT_MAX_KEYS": str(PAGE)}.items():
        monkeypatch.setenv(name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    s3fs.S3FileSystem.clear_instance_cache()
    store.client = boto3.Session().client("s3")
    store.client.create_bucket(Bucket=store.bucket)
    yield store
    s3fs.S3FileSystem.clear_instance_cache()
    server.shutdown()
    server.server_close()
    s3_backends.reset()
