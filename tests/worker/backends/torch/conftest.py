import pytest


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    from tests.support.exported import Cells, Echo, Residual, export

    folder = tmp_path_factory.mktemp("exported")
    export(Echo(), folder / "echo.pt2", (3, 12, 16))
    export(Residual(), folder / "residual.pt2", (3, 32, 32))
    export(Cells(), folder / "cells.pt2", (3, 32, 32))
    return folder
