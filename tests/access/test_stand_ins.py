import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.access.url_secrets import has_stand_in, hide_in_data, hide_in_url

KEY = b"k" * 32


def marked(text):
    return re.sub("hidden-[0-9a-f]{16}", "X", text)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@h/a.jpg?size=2&sig=abc", "https://X@h/a.jpg?size=2&sig=X"),
        ("https://h/a.jpg?pwd=abc&user_pass=d", "https://h/a.jpg?pwd=hidden&user_pass=hidden"),
        ("https://h/get?id=1A2b3C4d5E6f&export=download", "https://h/get?id=X&export=download"),
        ("https://h/get?id=918273645091827", "https://h/get?id=X"),
        ("https://h/a.jpg?c2VjcmV0==&download", "https://h/a.jpg?X&download"),
        ("https://h/a.jpg?w=1;sig=abc", "https://h/a.jpg?w=X"),
        ("https://h/get?file=https%3A%2F%2Fg%2Fa%3Fsig%3Db.jpg", "https://h/get?file=X"),
        ("https://h/a.jpg;jsessionid=abc", "https://h/a.jpg;jsessionid=X"),
        ("https://h/exp=9~hmac=abc/day=1/a.jpg", "https://h/exp=9~hmac=X/day=1/a.jpg"),
        ("https://h/get?t=abc#set.zip", "https://h/get?t=X#set.zip"),
        ("s3://id:secret@bucket/a?b=c.jpg", "s3://X@bucket/a?b=c.jpg"),
    ],
)
def test_secrets_in_a_url_give_way_to_stand_ins(url, shown):
    assert marked(hide_in_url(url, KEY)) == shown
    assert has_stand_in(hide_in_url(url, KEY))
    assert not has_stand_in(url)


@pytest.mark.parametrize(
    "location",
    [
        "/photos/what?sig=1.jpg",
        "file:///photos/a?sig=1",
        "https://h/hidden-places/a.jpg?w=640&h=480&format=webp&Expires=1767225600",
        "https://h/get?file=cams%2Fa%201.jpg&date=2026-03-01&type=hidden",
    ],
)
def test_what_is_harmless_stays(location):
    assert hide_in_url(location, KEY) == location
    assert not has_stand_in(location)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "see https://h/a?t=abc, or (rtsp://me:pw@cam/1).",
            "see https://h/a?t=X, or (rtsp://X@cam/1).",
        ),
        ("thumbs/a 1.jpg?verify=abc", "thumbs/a 1.jpg?verify=X"),
        ("sv=2024&sp=r&sig=ab/c%3D", "sv=2024&sp=r&sig=X"),
        ("https://h/back#access_token=abc", "https://h/back#access_token=X"),
        ("Why? x=1, pass=2, design=3, key=4", "Why? x=1, pass=2, design=3, key=4"),
    ],
)
def test_a_column_loses_its_secrets_and_keeps_its_text(text, shown):
    hidden = hide_in_data({"n": 1, "deep": [{"text": text}, None]}, KEY)

    assert marked(str(hidden)) == str({"n": 1, "deep": [{"text": shown}, None]})


pieces = st.lists(
    st.sampled_from(["w", "t", "id", "=", "=", "&", "1", "a", ";", "%", "?", "\udc80"])
)
urls = pieces.map(lambda some: "https://h/a.jpg?" + "".join(some))


@given(st.lists(urls, min_size=10, unique=True))
def test_names_stay_distinct_and_hiding_twice_changes_nothing(some):
    names = [hide_in_url(url, KEY) for url in some]

    assert len(set(names)) == len(some)
    assert [hide_in_url(name, KEY) for name in names] == names
