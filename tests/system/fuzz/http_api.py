"""Schemathesis over every route in the OpenAPI document, against an API in this process.

    python -m tests.system.fuzz.http_api --examples 300 --seed 7

The API has temporary folders, no worker and no allowed host. Its environment is sealed too, so
that a hole in a guard shows as a failure, and not as a connection.
"""

import argparse
import json
import random
import socket
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.api import open_api
from tests.support.photos import mean_graph, write_images
from tests.system.fuzz.known import Known

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
# Text that fits a schema and yet troubles a file system, a parser or a database.
AWKWARD = ["a" * 5000, "a/" * 3000, "a\0b", "~nobody1/x", "http://[", "[", "{date:%", "x.zip!/"]


@contextmanager
def sealed_api(folder):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("the fuzzer has no network")

    with open_api(folder) as api, pytest.MonkeyPatch.context() as patch:
        patch.chdir(api.media)
        patch.setenv("HOME", str(api.media))
        patch.setattr(socket, "getaddrinfo", refuse)
        patch.setattr(socket.socket, "connect", refuse)
        api.app.state.stopping = lambda: True  # No job advances here, so no stream would end.
        write_images(api.media / "photos", 2)
        write_images(folder / "outside", 1)
        mean_graph().save(api.media / "graph.json")
        outside = {"graph": "graph.json", "inputs": str(folder / "outside")}
        assert api.http.post("/v1/jobs", json=outside).is_client_error, "the roots do not hold"
        yield api
    assert not attempts


def fuzz_operation(operation, known, examples, seed):
    """Returns how often each status came. The first requests are plain and valid."""
    statuses = Counter()
    places = known.path_parameters(operation.path)
    media_type, body = known.body(operation.path) if operation.body else (None, None)

    def send(case):
        headers = known.headers(operation.path, operation.method)
        response = case.call(headers=headers, timeout=120)  # Some routes start a process first.
        statuses[response.status_code] += 1
        case.validate_response(response, checks=CHECKS)

    for place in places:
        given = {} if body is None else {"body": body, "media_type": media_type}
        send(
            operation.Case(
                path_parameters=dict(place),
                query=known.query(operation.path, operation.method),
                **given,
            )
        )

    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],  # Requests change the state, so none can be replayed.
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases)
    def explore(case):
        if chance.random() < 0.75:
            if places:
                case.path_parameters = dict(chance.choice(places))
            if isinstance(body, dict) and isinstance(case.body, dict):
                case.body = _grafted(body, case.body, chance)
        send(case)

    chance = random.Random(seed)
    explore()
    return statuses


def _grafted(valid, generated, chance):
    """A valid body with one or two generated keys, so that the checks reach those."""
    body = dict(valid)
    if valid and chance.random() < 0.2:
        key, text = chance.choice(list(valid)), chance.choice(AWKWARD)
        return body | {key: [text] if isinstance(valid[key], list) else text}
    for key in chance.sample(list(generated), min(len(generated), chance.randint(1, 2))):
        both = isinstance(valid.get(key), dict) and isinstance(generated[key], dict)
        body[key] = _grafted(valid[key], generated[key], chance) if both else generated[key]
    return body


def fuzz(folder, examples, seed):
    """Yields each operation's label, and how often each status came."""
    with sealed_api(folder) as api:
        schema, known = schemathesis.openapi.from_asgi("/openapi.json", api.app), Known(api)
        schema.config.generation.update(with_security_parameters=False)  # They all end in 401.
        for found in schema.get_all_operations():
            operation = found.ok()
            yield operation.label, fuzz_operation(operation, known, examples, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--examples", type=int, default=500, help="for each operation")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    print(f"seed {options.seed}")
    with tempfile.TemporaryDirectory() as folder:
        for label, statuses in fuzz(Path(folder).resolve(), options.examples, options.seed):
            print(label, json.dumps(statuses, sort_keys=True), flush=True)


if __name__ == "__main__":
    main()
