import json
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from ._errors import KeywardError, error_in, not_keyward, unreachable

TRANSIENT_STATUSES = frozenset({429, 502, 503, 504})

_LOOPBACK = re.compile(r"localhost|127(\.\d{1,3}){3}|::1")


def is_loopback(url: str) -> bool:
    return _LOOPBACK.fullmatch(urlsplit(url).hostname or "") is not None


@dataclass(frozen=True)
class Failure:
    error: KeywardError
    transient: bool
    retry_after: int = 0


class Transport:
    """One POST of JSON, with no redirect and no retry."""

    def __init__(self, url: str, token: Callable[[], str], timeout: float, context: ssl.SSLContext | None) -> None:
        self._url = url.rstrip("/")
        self._token = token
        self._timeout = timeout
        # urllib's default opener would follow redirects, and send a token for loopback to a proxy.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=context))
        if not is_loopback(url):
            self._opener.add_handler(urllib.request.ProxyHandler())

    def post(self, path: str, body: object) -> dict[str, Any] | Failure:
        request = urllib.request.Request(self._url + path, json.dumps(body).encode(), self._headers())
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                status, retry_after, text = response.status, response.headers.get("Retry-After", ""), response.read()
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            reason = str(cause) if isinstance(cause, OSError) else type(cause).__name__
            failure = unreachable(f"keyward could not be reached ({reason}).")
            return Failure(failure, transient=not isinstance(cause, ssl.SSLCertVerificationError))
        reply = _object_in(text)
        if status == 200 and reply:
            return reply
        seconds = int(retry_after) if retry_after.isdecimal() else 0
        return Failure(error_in(reply) or not_keyward(), status in TRANSIENT_STATUSES, seconds)

    def _headers(self) -> dict[str, str]:
        token = self._token().strip()
        # http.client's own complaint about a header would quote it.
        if not (token.isascii() and token.isprintable()):
            hint = "Give the token alone, on one line."
            raise KeywardError("invalid_config", "The token is not printable ASCII.", hint, 500)
        return {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})


def _object_in(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
