import pytest


@pytest.fixture(params=["openvino", "onnxruntime"])
def backend(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"
