"""POST JSON, with a deadline for the whole exchange and a limit on the size of the response."""

import os
import queue
import threading
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from harness.errors import HarnessError

_MAX_BODY_BYTES = 4 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Response(Struct, frozen=True):
    origin: str
    """The server's host and port, for messages."""
    status: int
    text: str
    headers: Mapping[str, str]

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


def auth_header(variable: str | None) -> dict[str, str]:
    """Return the header for an API key. The key is in an environment variable, and not in the config."""
    if variable is None:
        return {}
    key = os.environ.get(variable, "").strip()
    # The HTTP library would refuse any other key, and quote it in its error.
    if not key or not key.isascii() or not key.isprintable():
        raise HarnessError(
            "key_missing", f"${variable} is empty or is not a valid key; set it to the API key"
        )
    return {"Authorization": f"Bearer {key}"}


def post(url: str, body: bytes, *, headers: Mapping[str, str], timeout: float) -> Response:
    """Return the response, whatever its status. Raise HarnessError if none comes. Follows no redirect."""
    results: queue.SimpleQueue[Response | Exception] = queue.SimpleQueue()

    def exchange() -> None:
        try:
            results.put(_exchange(url, body, headers, timeout))
        except Exception as error:  # It is reported below, in the caller's thread.
            results.put(error)

    # httpx times each read alone, so a server that drips bytes could hold it for ever. A daemon thread can be
    # left behind, and does not keep the process from exiting.
    threading.Thread(target=exchange, daemon=True).start()
    try:
        result = results.get(timeout=timeout)
    except queue.Empty:
        raise HarnessError("http_failed", f"{_origin(url)} timed out after {timeout:.3g} s") from None
    if isinstance(result, Exception):
        raise HarnessError(
            "http_failed", f"no answer from {_origin(url)}: {str(result) or type(result).__name__}"
        )
    return result


def _exchange(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Response:
    import httpx  # It is slow to import, and most commands post nothing.

    with httpx.stream(
        "POST",
        url,
        content=body,
        headers={"Content-Type": "application/json", **headers},
        timeout=timeout,
        trust_env=urlsplit(url).hostname not in _LOOPBACK,  # No proxy can reach our loopback.
    ) as response:
        received = bytearray()
        for chunk in response.iter_bytes():
            received += chunk
            if len(received) > _MAX_BODY_BYTES:
                break
        text = received.decode(errors="replace")
        return Response(_origin(url), response.status_code, text, dict(response.headers))


def _origin(url: str) -> str:
    """Return the host and port. The path, query and user part may be secret, as a webhook's are."""
    # By hand, since `urlsplit` raises on some of the URLs that a message has to name.
    after_scheme = url.partition("://")[2]
    authority = after_scheme.partition("/")[0].partition("?")[0]
    return authority.rpartition("@")[2]
