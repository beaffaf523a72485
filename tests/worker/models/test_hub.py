import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants

from skerry.access.policy import AccessPolicy, confined, narrowest
from skerry.errors import ModelError
from skerry.scheduler.api.resources import Resources
from skerry.schema.job import Network, anchor_model
from skerry.schema.settings import Settings
from skerry.tasks.registry import default_models
from skerry.worker.models import progress
from skerry.worker.models.files import locate
from skerry.worker.models.hub import listings
from skerry.worker.models.hub.addresses import Address
from skerry.worker.models.resolving import pin

WEIGHTS = random.Random(0).randbytes(3 * 2**20)
MODEL = "hf://acme/net/a.onnx"


@pytest.fixture
def commit(hub):
    return hub.publish("acme/net", {"a.onnx": WEIGHTS})


def fetched(model=MODEL):
    return locate(model).path.read_bytes()


def age(cache, seconds=3600):
    for note in cache.rglob("*.json"):
        os.utime(note, (0, time.time() - seconds))


def test_a_download_reports_its_progress(commit):
    said = []
    with progress.listening(lambda text, own: said.append(text)):
        assert fetched() == WEIGHTS
    assert said[-1] == "downloading acme/net: 100% of 3.1 MB"


def test_after_ctrl_c_a_download_goes_on_where_it_stopped(hub, commit):
    def interrupt(text, own):
        raise KeyboardInterrupt

    with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
        fetched()

    assert fetched() == WEIGHTS
    assert 0 < int(hub.requests[-1][2].removeprefix("bytes=")[:-1]) < len(WEIGHTS)


def test_a_connection_that_keeps_breaking_still_brings_the_file(hub, commit):
    hub.cut_after = 2**20

    assert fetched() == WEIGHTS
    assert [asked for *_, asked in hub.requests[-3:]] == [None, "bytes=1048576-", "bytes=2097152-"]


def test_a_damaged_download_is_not_kept(hub, commit):
    hub.damaged = True
    with pytest.raises(ModelError, match="arrived damaged"):
        fetched()
    hub.damaged = False
    assert fetched() == WEIGHTS


def test_those_who_ask_at_once_share_one_download(hub, commit):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fetched, [MODEL] * 4)) == {WEIGHTS}
    assert hub.downloads() == ["a.onnx"]


def test_a_cached_commit_never_asks_the_hub(hub, commit, tmp_path):
    fetched()
    age(tmp_path / "model-cache")
    hub.requests.clear()

    assert pin(Network(f"hf://acme/net@{commit}/a.onnx"), here=True)
    assert fetched(f"hf://acme/net@{commit}/a.onnx") == WEIGHTS
    assert hub.requests == []


@pytest.mark.parametrize("first", ["hf://acme/net/a.onnx", "hf://acme/net@{commit}/a.onnx"])
def test_a_hub_that_hangs_is_left_alone_for_a_while(hub, commit, tmp_path, monkeypatch, first):
    fetched(first.format(commit=commit))
    age(tmp_path / "model-cache")
    monkeypatch.setattr(listings, "PATIENCE_SECONDS", 0.05)
    hub.answering.clear()

    assert fetched() == WEIGHTS
    monkeypatch.delattr(threading.Thread, "start")
    assert fetched() == WEIGHTS


def test_a_branch_is_followed_and_unchanged_weights_are_not_fetched_again(hub, commit, tmp_path):
    fetched()
    newer = hub.publish("acme/net", {"a.onnx": WEIGHTS, "README.md": "Better."})
    age(tmp_path / "model-cache")

    assert pin(Network(MODEL), here=True).model == f"hf://acme/net@{newer}/a.onnx"
    assert fetched() == WEIGHTS
    assert hub.downloads() == ["a.onnx"]


def test_what_hugging_faces_own_library_has_cached_serves_offline(hub, commit, monkeypatch):
    folder = Address.parse(MODEL).shared_folder()
    for name, data in {"refs/main": commit.encode(), f"snapshots/{commit}/a.onnx": WEIGHTS}.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_bytes(data)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    assert fetched() == WEIGHTS
    assert hub.requests == []


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("hf://acme/typo/a.onnx", "the hub has no model acme/typo. Check the spelling"),
        ("hf://acme/net@v9/a.onnx", 'acme/net has no revision "v9"'),
        ("hf://acme/net/b.onnx", "has no file b.onnx; .*a.onnx"),
        ("hf://acme/net", "is a whole repository. Name a file in it, or give it to a task"),
        ("hf://acme/gated/a.onnx", "gated. Accept its terms at .*acme/gated, then .* HF_TOKEN"),
    ],
)
def test_what_cannot_be_fetched_is_refused_at_submission(hub, commit, model, message):
    hub.publish("acme/gated", {"a.onnx": WEIGHTS})
    hub.gated["acme/gated"] = "secret"

    with pytest.raises(ModelError, match=message):
        pin(Network(model), here=False)
    assert hub.downloads() == []


def test_a_token_opens_a_gated_model(hub, commit, monkeypatch):
    hub.gated["acme/net"] = "secret"
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert fetched() == WEIGHTS


def test_without_the_hub_only_a_job_for_other_machines_is_accepted(hub, commit):
    hub.down = True

    assert pin(Network(MODEL), here=False).model == MODEL
    with pytest.raises(
        ModelError, match=r"cannot be reached.* `skerry models fetch hf://acme/net`"
    ):
        pin(Network(MODEL), here=True)


def test_a_listing_cannot_lead_out_of_the_cache(hub):
    hub.publish("acme/net", {"../../a.onnx": b"x", "/b.onnx": b"x", "c.onnx": b"x"})
    assert listings.listing_of(Address("acme/net")).files == ("c.onnx",)


def test_a_default_needs_no_allowed_host_but_only_at_its_own_commit(hub, commit):
    proposed = hub.publish("acme/net", {"a.onnx": b"anyone's"}, "refs/pr/1")
    hub.publish("acme/other", {"a.onnx": b"private"})
    for cached in (f"hf://acme/net@{proposed}/a.onnx", "hf://acme/other/a.onnx"):
        fetched(cached)
    closed = AccessPolicy(roots=(), hidden=(), hosts=())
    policy = narrowest(closed.model_copy(update={"defaults": (f"hf://acme/net@{commit}",)}), closed)

    with confined(policy):
        assert fetched(f"hf://acme/net@{commit}/a.onnx") == fetched() == WEIGHTS
        for model in (
            "acme/net@refs/pr/1",
            f"acme/net@{proposed}",
            "acme/other",
            "spaces/acme/net",
        ):
            with pytest.raises(ModelError, match="hf://acme is not in SKERRY_ALLOWED_HOSTS"):
                fetched(f"hf://{model}/a.onnx")


def test_every_default_is_pinned_and_open_to_every_token():
    resources = Resources.open(Settings.load())
    resources.database.close()

    for model in default_models():
        assert Address.parse(model).is_pinned
        assert resources.guest_policy.refusal(model) is None


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("acme/net", "hf://acme/net"),
        ("timm/resnet18.a1_in1k@v2", "hf://timm/resnet18.a1_in1k@v2"),
        ("https://huggingface.co/acme/net/", "hf://acme/net"),
        ("https://huggingface.co/acme/net/tree/v2", "hf://acme/net@v2"),
        (
            "https://huggingface.co/acme/net/resolve/main/x/a.onnx?download=true",
            "hf://acme/net/x/a.onnx",
        ),
        ("models/mine", "{here}/models/mine"),
        ("models/typo.onnx", "{here}/models/typo.onnx"),
        ("./acme/net", "{here}/acme/net"),
    ],
)
def test_a_name_that_is_no_path_means_the_hub(tmp_path, written, meant):
    (tmp_path / "models/mine").mkdir(parents=True)
    assert anchor_model(written, tmp_path) == meant.format(here=tmp_path)
