"""A body that is small enough to send may still be too costly to parse or to find fault with."""

import json
import tracemalloc

import pytest

from skerry.errors import TooLargeError
from skerry.scheduler.api.bodies import MAX_PARTS, check_counts
from tests.support.api import open_api


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("bodies")) as opened:
        yield opened


def answer_and_memory(api, route, body, kind="application/json"):
    tracemalloc.start()
    try:
        answer = api.http.post(route, content=body, headers={"Content-Type": kind})
        return answer, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("value", [b"[]", b"{}", b"10", b'""'])
@pytest.mark.parametrize(
    ("route", "kind"),
    [("/v1/jobs", "application/json"), ("/v1/graphs", "application/octet-stream")],
)
def test_millions_of_values_are_refused_unparsed(api, value, route, kind):
    body = b'{"graph": "a", "inputs": [%b0]}' % ((value + b",") * 5_000_000)

    answer, memory = answer_and_memory(api, route, body, kind)

    assert (answer.status_code, answer.json()["code"]) == (413, "too_large")
    assert memory < 7 * len(body)


def test_signs_inside_texts_are_not_counted():
    texts = ['[{:,"\\'] * (MAX_PARTS - 1)
    check_counts(json.dumps(texts).encode())
    with pytest.raises(TooLargeError):
        check_counts(json.dumps([[text] for text in texts]).encode())


@pytest.mark.parametrize(
    "job",
    [
        '"inputs": %s',
        '"include": %s',
        '"networks": {"n": {"model": "m", "providers": %s}}',
        '"networks": {"n": {"model": "m", "scale": %s}}',
    ],
)
def test_a_long_list_of_wrong_entries_costs_one_finding(api, job):
    body = '{"graph": "a", ' + job % json.dumps([None] * 100_000) + "}"

    answer, memory = answer_and_memory(api, "/v1/jobs", body)

    assert answer.status_code == 422
    assert memory < 10_000_000
