import pytest

import skerry


@pytest.fixture
def client(service):
    with skerry.Client() as opened:
        yield opened
