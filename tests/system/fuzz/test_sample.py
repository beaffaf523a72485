"""A short, seeded sample of what `make fuzz` runs."""

from collections import Counter

import pytest

from tests.system.fuzz.readers import READERS, corpus, make_case, try_case


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_a_damaged_graph_is_read_soundly_or_refused(reader):
    if not corpus(reader):
        pytest.skip("tests/worker/graph/gapi/ has no blobs to start from")
    outcomes = Counter(try_case(make_case(reader, 0, number)) for number in range(1500))

    assert outcomes["refused"] > 300
    assert outcomes["checked"] > 30, "too few cases get past the reader to test what follows it"
