"""Databases hold these values, and migration 0008 writes them. A change needs a new migration."""

import pytest

from skerry.storage.migrations.versions import v0008_detections
from skerry.storage.results import result_terms as terms


def test_terms_keep_their_stored_numbers():
    assert (terms.OK, terms.FAILED) == (0, -1)
    # The digests are from `printf TEXT | b2sum -l 64`.
    assert terms.of_label("cat") == 1 + 0x3327DD2C7B9D982F // 4
    assert terms.of_cause("it is damaged") == -2 - 0x2241C8909B6F903F // 4
    assert v0008_detections._term_of("it is damaged") == -2 - 0x2241C8909B6F903F // 4


@pytest.mark.parametrize(
    ("error", "source", "cause"),
    [
        ("/a/b.jpg: it is damaged", "/a/b.jpg", "it is damaged"),
        ("cannot read /a/b.jpg: it is empty", "/a/b.jpg", "cannot read the file: it is empty"),
        ("https://h/b.jpg?...: it is gone", "https://me:pw@h/b.jpg?sig=1", "it is gone"),
        ("a size is wrong", "a", "a size is wrong"),
        ("x" * 501, "/a/b.jpg", "x" * 500),
    ],
    ids=["prefix", "inside", "redacted", "bare name", "long"],
)
def test_causes_keep_their_stored_spelling(error, source, cause):
    assert terms.cause_of(error, source) == cause
    assert v0008_detections._cause_of(error, source) == cause


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("it is 1920x1080, or 2,073,600 pixels", "it is NxN, or N pixels"),
        ("it is 0x480", "it is NxN"),
        ("it ends at frame 70 (2.80 s), at 0x7fa0c8", "it ends at frame N (N s), at N"),
        ('node "blur 2": conv_1 needs uint8, not H.264', None),
        ("the server answered 404 Not Found", None),
    ],
)
def test_causes_lose_their_figures_but_keep_names_and_codes(error, cause):
    assert terms.cause_of(error, "/a") == (cause or error)
    assert terms.of_cause(error) == terms.of_cause(cause or error)
