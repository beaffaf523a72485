"""Puts stand-ins in place of whatever in a URL may be a secret.

Every signing scheme has its own names, so a query value is hidden unless it is known to be
harmless. A stand-in is a keyed hash: URLs that differ stay distinct, and nobody who has only the
rows can test guesses against it.
"""

import hmac
import re
from typing import Any
from urllib.parse import unquote, urlsplit

from skerry.access.urls import BUCKETS

_STAND_IN = re.compile(r"hidden-[0-9a-f]{16}")
_PASSWORD = r"(?:[\w.-]{0,32}?(?:passw[\w.-]{0,16}|pwd|[._-]pass)|pass)"  # Its name.
_HAS_STAND_IN = re.compile(
    rf"(?://|[?&=]){_STAND_IN.pattern}(?![\w.-])|[?&;]{_PASSWORD}=hidden(?![\w.-])", re.IGNORECASE
)

# Both the name and the form of the value must fit: a long `id` may be all that guards a file.
_NUMBER, _WORD = r"\d{1,6}(?:[.,:x]\d{1,6}){0,3}", r"[a-z]{1,12}\d{0,4}"
_HARMLESS = {
    name: re.compile(value, re.IGNORECASE | re.ASCII)
    for names, value in {
        "id page frame index camera channel v ver version rev": _NUMBER,
        "w h width height size dpr q quality scale zoom crop fit resize": f"{_NUMBER}|{_WORD}",
        "format fm fmt ext type alt export download dl raw inline": rf"\d|{_WORD}",
        "file filename name path": r"[\w ./()-]{1,200}\.[a-z][a-z\d]{1,6}",
        "date day expires se st sv x-amz-date x-amz-expires x-goog-date x-goog-expires": (
            r"\d[\dTZ:-]{0,19}"
        ),
    }.items()
    for name in names.split()
}
_NAME = re.compile(r"[\w.%\[\]-]{1,40}")
_USER = re.compile(r"^([^/]*//)([^/?:]*)(?::[^/?]*)?@")
# Outside a query, `name=value` is mostly a partition or prose. So only these names count there.
_SIGNED_NAME = (
    r"(?<![\w-])((?:[\w-]{0,32}[_-])?(?:sig|signature|token|secret|hmac|hdnts|hdnea|jwt|api_?key"
    r"|jsessionid|credential|password|pwd))"
)
_SIGNED_IN_PATH = re.compile(rf"{_SIGNED_NAME}=([^;~/]+)", re.IGNORECASE)
_SIGNED_IN_TEXT = re.compile(rf"{_SIGNED_NAME}=([^\s&;\"'<>]+)", re.IGNORECASE)
_URL_IN_TEXT = re.compile(
    r"((?<![a-z\d+.-])[a-z][a-z\d+.-]{1,20}://[^\s\"<>]+"
    r"|\.[a-z\d]{2,5}\?[^\s\"<>=]{1,64}=[^\s\"<>]*)",  # The end of a relative one.
    re.IGNORECASE,
)
_NO_QUERY = tuple(f"{scheme}://" for scheme in BUCKETS)  # To these, a `?` is part of the name.
_NO_SECRET = ("upload://", "file://")


def has_stand_in(url: str) -> bool:
    return "hidden" in url and "://" in url and _HAS_STAND_IN.search(url) is not None


def hide_in_url(url: str, key: bytes) -> str:
    """A path comes back as it is, and so does a URL that has been through here."""
    start = url[:10].lower()
    if "://" not in url or start.startswith(_NO_SECRET):
        return url
    address = _USER.sub(lambda user: f"{user[1]}{_stand_in(user[2], key, 'user')}@", url)
    return address if start.startswith(_NO_QUERY) else _hide_after_host(address, key)


def hide_all_but_host(url: str, key: bytes) -> str:
    """For a URL whose path may be the secret, as a webhook's is."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/?{_stand_in(url, key, '')}"


def hide_in_data(data: Any, key: bytes) -> Any:
    """JSON data, with stand-ins in the URLs that its text holds."""
    if isinstance(data, dict):
        return {name: hide_in_data(value, key) for name, value in data.items()}
    if isinstance(data, list):
        return [hide_in_data(value, key) for value in data]
    if not isinstance(data, str) or not ("=" in data or "://" in data):
        return data

    parts = _URL_IN_TEXT.split(data)  # Other text and URLs, by turns.
    parts[::2] = (_hide_signed(_SIGNED_IN_TEXT, text, key) for text in parts[::2])
    parts[1::2] = (_hide_in_link(link, key) for link in parts[1::2])
    return "".join(parts)


def _hide_in_link(link: str, key: bytes) -> str:
    url = link.rstrip(".,;:)]}'")  # These belong to the sentence.
    hide = _hide_after_host if url.startswith(".") else hide_in_url
    return hide(url, key) + link[len(url) :]


def _hide_after_host(url: str, key: bytes) -> str:
    rest, hash_mark, fragment = url.partition("#")
    address, mark, query = rest.partition("?")
    if "=" in address:
        address = _hide_signed(_SIGNED_IN_PATH, address, key)
    query = "&".join(_hide_parameter(each, key) for each in query.split("&"))
    return f"{address}{mark}{query}{hash_mark}{_hide_signed(_SIGNED_IN_TEXT, fragment, key)}"


def _hide_parameter(parameter: str, key: bytes) -> str:
    name, _, value = parameter.partition("=")
    known = _HARMLESS.get(name.lower())
    if not parameter or (known and (not value or known.fullmatch(unquote(value)))):
        return parameter
    if not (_NAME.fullmatch(name) and value.strip("=")):  # All of it may be the secret.
        return _stand_in(parameter, key, "")
    return _hidden(name, value, key)


def _hide_signed(pattern: re.Pattern[str], text: str, key: bytes) -> str:
    return pattern.sub(lambda found: _hidden(found[1], found[2], key), text)


def _hidden(name: str, value: str, key: bytes) -> str:
    """A password gets no hash: a person chose it, so whoever has the key could guess it."""
    if re.fullmatch(_PASSWORD, name, re.IGNORECASE):
        return f"{name}=hidden"
    return f"{name}={_stand_in(value, key, name)}"


def _stand_in(secret: str, key: bytes, name: str) -> str:
    if _STAND_IN.fullmatch(secret):
        return secret
    message = f"{name}={secret}".encode(errors="surrogatepass")
    return f"hidden-{hmac.digest(key, message, 'sha256').hex()[:16]}"
