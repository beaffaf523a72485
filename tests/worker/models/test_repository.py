import json
from pathlib import Path

import onnx
import pytest
from typer.testing import CliRunner

from skerry.access.policy import AccessPolicy, confined
from skerry.cli import app
from skerry.errors import ModelError, NotFoundError
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.models.families import open_model
from skerry.worker.models.family import Request
from skerry.worker.models.repository import Repository
from tests.support.models import channel_means
from tests.support.tiny_family import save_tiny, tiny_family  # noqa: F401

pytestmark = pytest.mark.usefixtures("tiny_family")
TINY = {"model_type": "tiny"}


@pytest.fixture
def net(tmp_path):
    model = onnx.load(channel_means(tmp_path / "net.onnx", shape=("batch", 3, 8, 6)))
    onnx.helper.set_model_props(model, {"task": "classify", "names": "{0: 'é'}"})
    onnx.save(model, tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
def test_a_files_metadata_and_ports_are_read_without_a_runtime(net, suffix):
    graph = onnx.load(net).graph
    if suffix == ".xml":
        openvino = import_silenced("openvino")
        openvino.save_model(openvino.Core().read_model(net), net.with_suffix(suffix))

    repository = Repository(str(net.with_suffix(suffix)))

    assert repository.metadata == {"task": "classify", "names": "{0: 'é'}"}
    assert repository.inputs == {graph.input[0].name: (None, 3, 8, 6)}
    assert list(repository.outputs) == [graph.output[0].name]


def test_published_onnx_is_run_as_it_is_and_describing_it_reads_only_its_config(hub, net):
    files = {"config.json": TINY, "model.safetensors": b"", "onnx/model.onnx": net}
    commit = hub.publish("acme/net", files | {"onnx/model_int8.onnx": net})

    (network,) = open_model("hf://acme/net").networks(Request("classify")).values()

    assert (network.model, network.part) == (f"hf://acme/net@{commit}/onnx/model.onnx", None)
    assert hub.downloads() == ["config.json"]


def test_a_file_below_its_config_finds_it(tmp_path, net):
    (save_tiny(tmp_path / "tiny") / "onnx").mkdir()
    named = net.rename(tmp_path / "tiny/onnx/model_fp16.onnx")

    family = open_model(str(named))

    assert family.labels == ("blue", "green", "red")
    assert family.network().model == str(named)


@pytest.mark.parametrize(
    ("files", "named", "message"),
    [
        ({"best.pt": ""}, "best.pt", "pickle.*`yolo export format=onnx model=best.pt`"),
        ({"best.pt": ""}, "", "only checkpoints such as best.pt"),
        ({"a.safetensors": ""}, "a.safetensors", "only weights.*beside its config.json"),
        ({"a.safetensors": ""}, "", "holds no model"),
        ({"config.json": TINY, "pytorch_model.bin": ""}, "", "only as a pickle.*save_pretrained"),
        ({"config.json": TINY}, "", "has no weights"),
        ({"config.json": "{"}, "", "cannot read config.json"),
        ({"config.json": {"model_type": "gpt2"}}, "", 'is a "gpt2" model. .*families: .*DETR'),
        ({"config.json": {"model_type": "x", "auto_map": {"a": "b"}}}, "", "its own code"),
        ({"a.onnx": "", "b.onnx": ""}, "", "several models. Name one, such as .*a.onnx"),
        ({"a.onnx": "<html>"}, "a.onnx", "is a web page"),
        ({"a.onnx": "\x08\x07\x3a\x7f"}, "a.onnx", "cut short"),
        (
            {"config.json": TINY, "model.safetensors.index.json": {"weight_map": {"w": "a.bin"}}},
            "",
            'names the file "a.bin"',
        ),
    ],
)
@pytest.mark.parametrize("on_hub", [False, True])
def test_what_is_no_usable_model_is_refused_with_the_fix(
    hub, tmp_path, files, named, message, on_hub
):
    hub.publish("acme/net", files)
    (tmp_path / "net").mkdir()
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "net" / name).write_text(text)
    model = f"hf://acme/net/{named}" if on_hub else str(tmp_path / "net" / named)

    with pytest.raises(ModelError, match=message):
        open_model(model).networks(Request("classify"))
    assert not [name for name in hub.downloads() if name.endswith((".pt", ".bin"))]


def test_a_link_out_of_the_allowed_folders_is_no_file_of_the_model(tmp_path):
    folder = save_tiny(tmp_path / "open/tiny")
    secret = (folder / "model.safetensors").rename(tmp_path / "secret")
    (folder / "model.safetensors").symlink_to(secret)

    with confined(AccessPolicy(roots=(str(tmp_path / "open"),), hidden=(), hosts=())):
        assert Repository(str(folder)).files == {"config.json"}


def test_models_are_fetched_listed_and_removed(hub, net, tmp_path):
    commit = hub.publish("acme/net", {"config.json": TINY, "model.onnx": net, "big.bin": b"x"})

    def skerry(*words):
        return CliRunner().invoke(app, ["models", *words], catch_exceptions=False).stdout

    skerry("fetch", "acme/net")
    (listed,) = json.loads(skerry("--json"))
    assert listed == {
        "model": "hf://acme/net",
        "revision": commit,
        "license": "apache-2.0",
        "converted": [],
        "bytes": net.stat().st_size + len(json.dumps(TINY)),
    }
    assert commit[:7] in skerry("list")
    with pytest.raises(NotFoundError, match="not in the cache"):
        skerry("remove", "acme/net@0000000")

    skerry("remove", f"acme/net@{commit[:7]}")

    assert json.loads(skerry("list", "--json")) == []
    assert not list(Path(tmp_path / "model-cache").rglob("*.onnx"))
