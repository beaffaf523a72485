import pytest

from tests.support.api import open_api


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """One API for a module, so that its decoding processes start once."""
    with open_api(tmp_path_factory.mktemp("pictures"), allowed_hosts=("127.0.0.1",)) as opened:
        yield opened
