"""One JSON POST, with a deadline for the whole exchange and a cap on the answer."""

import os
import queue
import threading
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from harness.errors import HarnessError

_ANSWER_LIMIT = 4 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Response(Struct, frozen=True):
    origin: str
    status: int
    text: str
    headers: Mapping[str, str]

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


def bearer(variable: str | None) -> dict[str, str]:
    """The header for a key that is kept in an environment variable, and so out of the config."""
    if variable is None:
        return {}
    key = os.environ.get(variable, "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise HarnessError("key_missing", f"${variable} does not hold a key")
    return {"Authorization": f"Bearer {key}"}


def post(url: str, body: bytes, *, headers: Mapping[str, str], timeout: float) -> Response:
    """Any status is a Response; no answer is a HarnessError. Redirects are not followed."""
    # A URL's path and user part may be secrets, as in a webhook's, so messages name only the origin.
    origin = url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
    outcome: queue.SimpleQueue[Response | Exception] = queue.SimpleQueue()

    def exchange() -> None:
        try:
            outcome.put(_exchange(url, origin, body, headers, timeout))
        except Exception as error:  # It is reported below, in the caller's thread.
            outcome.put(error)

    # httpx times each read alone, so a server that drips bytes could hold it for ever.
    threading.Thread(target=exchange, daemon=True).start()
    try:
        answer = outcome.get(timeout=timeout)
    except queue.Empty:
        raise HarnessError("http_failed", f"{origin} timed out after {timeout:.3g} s") from None
    if isinstance(answer, Exception):
        raise HarnessError("http_failed", f"no answer from {origin}: {answer or type(answer).__name__}")
    return answer


def _exchange(url: str, origin: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Response:
    import httpx

    with httpx.stream(
        "POST",
        url,
        content=body,
        headers={"Content-Type": "application/json", **headers},
        timeout=timeout,
        trust_env=urlsplit(url).hostname not in _LOOPBACK,  # No proxy can reach our loopback.
    ) as response:
        answer = bytearray()
        for chunk in response.iter_bytes():
            answer += chunk
            if len(answer) > _ANSWER_LIMIT:
                break
        return Response(origin, response.status_code, answer.decode(errors="replace"), dict(response.headers))
