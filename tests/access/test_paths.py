from pathlib import Path

import numpy as np
import onnx
import pytest

import skerry
from skerry import ops
from skerry.access.policy import confined, open_allowed
from skerry.errors import PolicyError
from skerry.scheduler.jobs.submission import retry
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.storage.queue import control
from tests.support import models
from tests.support.inputs import packed
from tests.support.photos import classify_graph

OUTSIDE = "outside SKERRY_MEDIA_ROOTS"


@pytest.mark.parametrize(
    "spelling",
    [
        "{outside}",
        "{outside}/*.png",
        "{outside}/a.zip!/a.png",
        "{root}/../media-private/00000.png",
        "{root}/link/00000.png",
        "file://{outside}/00000.png",
        "FILE://localhost{root}/%2e%2e/media-private",
        "local://{outside}",
        "simplecache::file://{outside}",
        "zip://a.png::{outside}/a.zip",
    ],
)
def test_an_input_outside_the_roots_is_refused_however_it_is_spelt(site, spelling):
    (site.root / "link").symlink_to(site.outside)
    with pytest.raises(PolicyError, match=r"^inputs: cannot use"):
        site.submit(spelling.format(root=site.root, outside=site.outside))


@pytest.mark.parametrize("field", ["graph", "inputs", "values.mask", "networks.net.model"])
def test_a_refusal_names_the_field_and_is_the_same_for_a_missing_file(site, field):
    def refusal():
        file = str(site.private)
        job = {"values.mask": {"values": {"mask": {"file": file}}}}
        job["networks.net.model"] = {"networks": {"net": file}}
        with pytest.raises(PolicyError) as raised:
            site.submit(**job.get(field, {field: file}))
        return str(raised.value)

    present = refusal()
    site.private.unlink()
    assert refusal() == present == f"{field}: cannot use {site.private}: it is {OUTSIDE}"


def test_the_service_s_own_state_is_closed_under_a_root(tmp_path, home):
    database, artifacts = f"sqlite:///{tmp_path}/jobs.db", str(tmp_path / "made")
    policy = Settings(
        media_roots=str(tmp_path), database_url=database, artifacts=artifacts
    ).policy()
    for path in (home / "token", "jobs.db", "jobs.db-wal", "made/a.png"):
        assert "own state" in policy.refusal(str(tmp_path / path))
    assert policy.refusal(str(tmp_path / "made-by-hand/a.png")) is None


def test_the_default_root_is_the_working_folder_but_never_the_whole_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Settings().policy().roots == (str(tmp_path),)
    monkeypatch.chdir("/")
    assert OUTSIDE in Settings().policy().refusal(str(tmp_path))


@pytest.mark.parametrize("written", ["photos", "photos/**/*.png"])
def test_links_that_lead_out_are_skipped_and_never_listed(site, written):
    links = {"folder": site.outside, "file.png": site.private, "gone.png": site.outside / "no"}
    for name, target in {**links, "near.png": site.photo}.items():
        (site.root / "photos" / name).symlink_to(target)
    job_id = site.listed(written)
    assert {Path(source).name for source in site.finish(job_id)} == {"00000.png", "near.png"}
    assert site.skipped(job_id) == {f"{site.root}/photos/{n}": f"it is {OUTSIDE}" for n in links}


def test_a_manifest_s_entries_outside_the_roots_fail_alike(site):
    (site.outside / "a.zip").write_bytes(packed(".zip", {"a.png": site.private.read_bytes()}))
    names = ["", "/00000.png", "/missing.png", "/a.zip", "/a.zip!/a.png"]
    closed = [f"{site.outside}{name}" for name in names]
    rows = site.run(site.manifest(site.photo, *closed))
    assert {source: row["error"] for source, row in rows.items()} == {
        str(site.photo): None,
        **{source: f"cannot read {source}: it is {OUTSIDE}" for source in closed},
    }


def test_rows_of_an_outside_file_are_not_reused(site):
    manifest, policy, site.policy = site.manifest(site.private), site.policy, None
    assert site.run(manifest)[str(site.private)]["status"] == "ok"
    site.policy = policy
    assert OUTSIDE in site.run(manifest)[str(site.private)]["error"]


def test_a_file_that_becomes_a_link_after_the_listing_fails(site):
    job_id = site.listed()
    site.photo.unlink()
    site.photo.symlink_to(site.private)
    assert OUTSIDE in site.finish(job_id)[str(site.photo)]["error"]
    with confined(site.policy), pytest.raises(PermissionError, match=OUTSIDE):
        open_allowed(site.photo)


def test_a_value_s_file_in_reach_is_read_from_the_worker_s_copy(site):
    image, mask = skerry.Image("image"), skerry.Image("mask")
    graph = skerry.Graph([image, mask], {"mean": ops.mean(ops.subtract(image, mask))})
    rows = site.run(built=graph, values={"mask": {"file": str(site.photo)}})
    assert rows[str(site.photo)]["outputs"] == {"mean": [0, 0, 0, 0]}


@pytest.mark.parametrize("name", ["net.onnx", "net.xml"])
def test_weights_that_link_out_of_the_roots_are_refused(site, name):
    model = onnx.load(models.mix_channels(site.root / "net.onnx", np.eye(3)))
    external = {"save_as_external_data": True, "location": "net.bin", "size_threshold": 0}
    onnx.save(model, site.root / "net.onnx", **external)
    (site.root / "net.xml").write_text('<layer type="Const"/>')
    (site.root / "net.bin").symlink_to((site.root / "net.bin").rename(site.outside / "net.bin"))
    with pytest.raises(PolicyError, match=rf"^networks.net.model: .*net.bin: it is {OUTSIDE}"):
        site.submit(built=classify_graph(), networks={"net": name})


def test_a_retry_runs_on_the_stored_model_when_the_original_is_gone(site):
    network = {"model": models.channel_means(site.root / "net.onnx"), "backend": "onnxruntime"}
    job_id = site.listed(built=classify_graph(), networks={"net": network})
    control.cancel(site.database, job_id)
    Path(network["model"]).unlink()
    site.allow("example.org")
    retry(site.database, job_id, site.policy)
    assert site.finish(job_id)[str(site.photo)]["outputs"]["classes"][0] == 2
    assert jobs.policy_of(site.database, job_id).hosts == ("example.org",)
