import openvino
import pytest


@pytest.fixture
def compiled(monkeypatch):
    """Each model that OpenVINO compiles."""
    made, real = [], openvino.Core.compile_model

    def record(*arguments):
        made.append(real(*arguments))
        return made[-1]

    monkeypatch.setattr(openvino.Core, "compile_model", record)
    return made


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"
