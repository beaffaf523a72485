import pytest


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    from tests.support.exported import Cells, Echo, Residual, export

    folder = tmp_path_factory.mktemp("exported")
    export(Echo(), folder / "echo.pt2", (3, 12, 16))
    export(Residual(), folder / "residual.pt2", (3, 32, 32))
    export(Cells(), folder / "cells.pt2", (3, 32, 32))
    return folder


@pytest.fixture(scope="session")
def kernels_on_cpu(tmp_path_factory):
    from tests.support.stand_in_card import compile_kernels

    return compile_kernels(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def card(device, request, monkeypatch):
    """The device, with the card's kernels and decoders even if it is the CPU."""
    if device == "cpu":
        from tests.support import stand_in_card

        launch, own = request.getfixturevalue("kernels_on_cpu"), "skerry.worker.backends.torch"
        monkeypatch.setattr(f"{own}.cuda.driver.launcher", lambda *_: launch)
        monkeypatch.setattr(f"{own}.decoders.nvjpeg.Library", stand_in_card.Jpegs)
        monkeypatch.setattr(f"{own}.decoders.nvdec.library", stand_in_card.Videos)
        monkeypatch.setattr(f"{own}.cuda.driver.current_stream", lambda: None)
    return device
