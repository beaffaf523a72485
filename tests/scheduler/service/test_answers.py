import queue
from functools import partial

import cv2

from skerry.worker.interface import broker
from tests.support.photos import mean_graph
from tests.support.processes import skerry, wait_until
from tests.support.tasks import color_detector, colored

RED = cv2.imencode(".png", colored(red=255))[1].tobytes()


def test_one_request_gives_a_photos_rows(client, tmp_path):
    model = color_detector(tmp_path / "colors.onnx")

    answer = client.ask("detect", RED, wait=60, model=model, metadata={"order": 17})

    (row,) = answer.results
    assert (answer.state, [found["label"] for found in row.detections]) == ("succeeded", ["red"])
    assert [job.id for job in client.jobs(metadata={"order": 17})] == [answer.id]
    assert answer.id in skerry("jobs", "--metadata", "order=17").stdout


def test_a_jobs_end_is_told_through_redis(client, service):
    connected, heard = broker.Broker(service.broker_url), queue.SimpleQueue()
    listening = connected.listen(broker.ENDED, heard.put)
    try:
        wait_until(lambda: connected.tell_end("ready", False) or not heard.empty(), "the listener")
        answer = client.ask(mean_graph(), RED, wait=60)

        assert answer.id in iter(partial(heard.get, timeout=60), None)
    finally:
        listening.set()


def test_a_drained_worker_leaves_jobs_waiting_until_it_is_resumed(client, service):
    (worker,) = client.workers()
    skerry("workers", "drain", worker.name)
    try:
        wait_until(lambda: list(service.home.glob("workers/*.paused")), "the worker to hear of it")
        waiting = client.ask(mean_graph(), RED, wait=0.3)
        assert (waiting.state, waiting.results) == ("queued", None)
        assert "drained" in skerry("workers").stdout
    finally:
        client.resume_workers(worker.name)

    assert client.wait(waiting.id, 90).state == "succeeded"
