import json

import pytest

from skerry.errors import PolicyError, SkerryError
from tests.support import models
from tests.support.graphs import compile_network, noise
from tests.support.photos import classify_graph


def job_with(site, **options):
    network = {"model": models.channel_means(site.root / "net.onnx"), **options}
    return {"built": classify_graph(), "networks": {"net": network}}


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "onnxruntime", "options": {"optimized_model_filepath": "a.onnx"}},
        {"backend": "onnxruntime", "options": {"enable_profiling": True}},
        {"backend": "openvino", "options": {"CACHE_DIR": "cache"}},
        {"backend": "acme", "options": {"NUM_STREAMS": 2}},
        {"providers": {"QNNExecutionProvider": {"backend_path": "a.so"}}},
    ],
)
def test_a_job_cannot_set_an_option_that_touches_files(site, options):
    with pytest.raises(PolicyError, match=r"^networks\.net\..*SKERRY_RUNTIME_OPTIONS"):
        site.submit(**job_with(site, **options))


def test_a_job_may_tune_the_computation(site):
    options = {"graph_optimization_level": "ORT_DISABLE_ALL"}
    rows = site.run(**job_with(site, backend="onnxruntime", options=options))
    assert rows[str(site.photo)]["status"] == "ok"


def test_the_operator_s_options_reach_each_runtime(tmp_path, monkeypatch):
    model, saved = models.channel_means(tmp_path / "net.onnx"), tmp_path / "optimized.onnx"
    options = {"onnxruntime": {"optimized_model_filepath": str(saved)}, "openvino": {"ODD": 1}}
    monkeypatch.setenv("SKERRY_RUNTIME_OPTIONS", json.dumps(options))
    compile_network(model, backend="onnxruntime")
    assert saved.exists()
    with pytest.raises(SkerryError, match="ODD"):
        compile_network(model, backend="openvino")(noise(8, 8, 3))
