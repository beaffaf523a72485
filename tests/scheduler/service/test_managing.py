"""Cancel, retry, delete, gc and idempotency keys, as a user meets them."""

import json
import os

import httpx
import pytest

import skerry
from skerry import ops
from tests.support.models import channel_means
from tests.support.photos import classify_graph, mean_graph, means_of, slow_mean_graph, write_images
from tests.support.processes import json_lines, wait_until
from tests.support.processes import skerry as command
from tests.support.videos import write_video


def test_a_cancelled_job_keeps_its_rows_and_a_retry_adds_the_rest(client, tmp_path):
    expected = write_images(tmp_path / "photos", 150)
    job = client.submit(slow_mean_graph(), tmp_path / "photos")
    wait_until(lambda: client.job(job.id).counts.ok, "a first row")

    assert client.cancel(job.id).state == "cancelled"
    kept = list(client.results(job.id))
    command("retry", job.id, "--wait")

    rows = list(client.results(job.id))
    assert means_of(rows) == expected
    assert 0 < len(kept) < 150
    assert all(row in rows for row in kept)


def test_retrying_a_mended_video_runs_only_its_missing_frames(client, tmp_path):
    video = tmp_path / "clip.mkv"
    write_video(video, 100)
    whole = video.read_bytes()
    video.write_bytes(whole[: len(whole) * 3 // 4])
    job = client.wait(client.submit(mean_graph(), video).id)
    failure, *kept = client.results(job.id)
    assert (failure["frame"], job.counts.failed) == (-1, 1)
    assert kept

    video.write_bytes(whole)
    client.wait(client.submit(mean_graph(), video).id)  # Its rows must not join the kept ones.
    job = client.wait(client.retry(job.id).id)

    rows = list(client.results(job.id))
    assert [row["frame"] for row in rows] == list(range(100))
    assert all(row in rows for row in kept)
    assert (job.counts.ok, job.counts.failed, job.progress) == (100, 0, 1)


def test_a_job_that_failed_on_its_model_takes_the_mended_one(client, tmp_path):
    write_images(tmp_path / "photos", 2)
    model = tmp_path / "net.onnx"
    channel_means(model)
    model.write_bytes(model.read_bytes()[:40])
    job = client.submit(classify_graph(), tmp_path / "photos", networks={"net": model})
    assert client.wait(job.id).state == "failed"

    channel_means(model)
    job = client.wait(client.retry(job.id).id)

    assert (job.state, job.error, job.counts.ok) == ("succeeded", None, 2)


def test_a_key_gives_the_first_job_back_and_refuses_another(service, client, tmp_path):
    write_images(tmp_path / "photos", 1)
    mean_graph().save(tmp_path / "graph.json")
    submit = ("submit", "graph.json", "photos", "--key", "nightly-1")

    first, second = (command(*submit, cwd=tmp_path).stdout.strip() for _ in range(2))
    refused = command(*submit, "--every", "2", cwd=tmp_path, status=2)
    answer = httpx.post(
        f"{service.url}/v1/jobs",
        json={"graph": mean_graph().digest, "inputs": [str(tmp_path)]},
        headers={"Authorization": f"Bearer {service.token}", "Idempotency-Key": "nightly-1"},
        trust_env=False,
    )

    assert first == second
    assert first in refused.stderr
    assert (answer.status_code, answer.json()["code"]) == (409, "conflict")
    client.wait(first)
    client.delete(first)
    assert client.gc("9999w", dry_run=True).jobs == 0
    assert client.submit(mean_graph(), tmp_path / "photos", idempotency_key="nightly-1").id != first
    with pytest.raises(skerry.SkerryError, match="ASCII"):
        client.submit(mean_graph(), tmp_path / "photos", idempotency_key="é\n")


def test_a_job_of_run_is_retried_here_while_a_service_is_up(service, client, tmp_path):
    expected = write_images(tmp_path / "photos", 3)
    photo = tmp_path / "photos/00001.png"
    whole = photo.read_bytes()
    photo.write_text("<html>")
    mean_graph().save(tmp_path / "graph.json")
    command("run", "graph.json", "photos", "--processes", "1", cwd=tmp_path, status=3)
    (job,) = client.jobs(1)
    photo.write_bytes(whole)

    with pytest.raises(skerry.SkerryError, match="skerry retry"):
        client.retry(job.id)
    command("retry", job.id, "--processes", "1")

    assert means_of(client.results(job.id)) == expected


def test_delete_and_gc_need_no_service(home, tmp_path):
    write_images(tmp_path / "photos", 2)
    image = skerry.Image("image")
    skerry.Graph([image], {"small": ops.resize(image, size=(4, 4))}).save(tmp_path / "graph.json")
    command("run", "graph.json", "photos", "--out", "rows.jsonl", cwd=tmp_path)
    (job,) = json.loads(command("jobs", "--json").stdout)
    rows = json_lines((tmp_path / "rows.jsonl").read_text())
    for row in rows:
        os.utime(row["outputs"]["small"]["artifact"], (1e9, 1e9))

    assert "artifacts 0" in command("gc").stdout
    assert "no job" in command("delete", "nosuchjob", job["id"], status=2).stderr
    removed = json.loads(command("gc", "--json").stdout)

    assert (removed["artifacts"], removed["graphs"]) == (2, 1)
    assert list(home.glob("artifacts/*/*")) == []
