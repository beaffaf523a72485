"""File systems for a job's inputs, which follow a store's redirects only to allowed hosts.

s3fs and gcsfs both leave redirects to aiohttp. Its hooks run on fsspec's event loop, in a copy of
the caller's context, so they see the limits of the job that asks.
"""

from functools import cache
from typing import Any

from skerry.access.policy import current_policy, refusal
from skerry.access.urls import BUCKETS, filesystem, is_web, require_library, scheme_of
from skerry.errors import MediaError


def input_filesystem(url: str) -> tuple[Any, str]:
    """As `urls.filesystem`, for a URL that a job names."""
    scheme = scheme_of(url) or "file"
    if scheme not in BUCKETS or current_policy() is None:
        return filesystem(url)
    require_library(scheme)
    from fsspec.config import conf

    checked: dict[str, Any]
    if BUCKETS[scheme].extra == "s3":
        key, checked = "config_kwargs", {"http_session_cls": _s3_session()}
    else:
        key, checked = "session_kwargs", {"trace_configs": [_redirect_check()]}
    return filesystem(url, **{key: conf.get(BUCKETS[scheme].extra, {}).get(key, {}) | checked})


@cache
def _redirect_check() -> Any:
    import aiohttp

    async def check(session: Any, context: Any, hop: Any) -> None:
        headers = hop.response.headers
        if not (location := headers.get("Location") or headers.get("URI")):
            return
        # Joined by aiohttp's own parser, so that this is the host that it would ask.
        target = str(hop.url.join(type(hop.url)(location)))
        if reason := refusal(target) if is_web(target) else "it is not a web address":
            hop.response.close()
            raise MediaError(f"the store redirects out of reach: {reason}")

    hooks = aiohttp.TraceConfig()
    hooks.on_request_redirect.append(check)
    hooks.freeze()
    return hooks


@cache
def _s3_session() -> type:
    from aiobotocore.httpsession import AIOHTTPSession  # type: ignore[import-untyped]
    from botocore.exceptions import HTTPClientError  # type: ignore[import-untyped]

    class CheckedSession(AIOHTTPSession):  # type: ignore[misc]
        async def _get_session(self, *arguments: Any) -> Any:
            session = await super()._get_session(*arguments)
            if _redirect_check() not in session.trace_configs:
                session.trace_configs.append(_redirect_check())
            return session

        async def send(self, request: Any) -> Any:
            try:
                return await super().send(request)
            except HTTPClientError as error:  # It would count as transient, and be retried.
                if isinstance(refused := error.kwargs.get("error"), MediaError):
                    raise MediaError(str(refused)) from None
                raise

    return CheckedSession
