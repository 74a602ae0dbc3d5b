import os
import random
import ssl
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from ._errors import KeywardError, error_in, not_keyward
from ._sealed import open_value, recipient_of
from ._transport import TRANSIENT_STATUSES, Failure, Transport, is_loopback

FIRST_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 30


@dataclass(frozen=True)
class Request:
    """One entry to resolve."""

    name: str
    workload: Mapping[str, Any] | None = None
    execution_id: str | int | None = None


@dataclass(frozen=True)
class Resolved:
    name: str
    data: Any = field(repr=False)
    """A dict for a `map` entry, else the value."""
    outcome: Literal["allowed", "advisory", "brokered", "excepted"]
    region: str | None
    """The secret's home region."""
    expires_at: datetime | None
    stale: bool
    """The provider is down, and the value is past its `ttl`."""
    request_id: str
    """Finds the audit record."""


class Client:
    """Asks a keyward server for credentials. It keeps nothing: the server caches, and records every use."""

    def __init__(
        self,
        url: str | None = None,
        token: str | Callable[[], str] | None = None,
        *,
        token_file: str | os.PathLike[str] | None = None,
        timeout: float = 30,
        attempts: int = 4,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        url = (url or os.environ.get("KEYWARD_URL", "")).strip()
        if not url.lower().startswith(("http://", "https://")):
            hint = "Pass `url` or set KEYWARD_URL, as in https://keyward.example.com:8082."
            raise KeywardError("invalid_config", "There is no http or https URL of a keyward server.", hint, 500)
        allow_http = os.environ.get("KEYWARD_ALLOW_HTTP", "").strip().lower() == "true"
        if url.lower().startswith("http:") and not is_loopback(url) and not allow_http:
            hint = "Use https. Where a mesh adds the TLS, set KEYWARD_ALLOW_HTTP=true."
            raise KeywardError("invalid_config", "The token would go to another machine without TLS.", hint, 500)
        self._transport = Transport(url, _token_source(token, token_file), timeout, ssl_context or _tls_context())
        self._attempts = attempts

    def resolve(
        self, name: str, workload: Mapping[str, Any] | None = None, execution_id: str | int | None = None
    ) -> Resolved:
        [result] = self._with_retries([Request(name, workload, execution_id)], self._ask_for_one)
        if isinstance(result, KeywardError):
            raise result
        return result

    def resolve_all(self, requests: Iterable[str | Request]) -> list[Resolved | KeywardError]:
        """One round trip. Each entry succeeds or fails by itself, and the results are in the order of the requests."""
        wanted = [Request(each) if isinstance(each, str) else each for each in requests]
        return self._with_retries(wanted, self._ask_for_batch)

    def _with_retries(
        self, requests: Sequence[Request], ask: Callable[[list[dict[str, Any]]], list[Any] | Failure]
    ) -> list[Resolved | KeywardError]:
        results: dict[int, Resolved | KeywardError] = {}
        pending = list(range(len(requests)))
        attempt = 0
        while pending:
            attempt += 1
            # A key for each request, so that an envelope made for any other request does not open.
            keys = [X25519PrivateKey.generate() for _ in pending]
            replies = ask([_body(requests[index], key) for index, key in zip(pending, keys, strict=True)])
            if isinstance(replies, Failure):
                results |= dict.fromkeys(pending, replies.error)
                if not replies.transient or replies.retry_after > MAX_PAUSE_SECONDS:
                    break
            else:
                for index, key, reply in zip(pending, keys, replies, strict=True):
                    results[index] = _read(requests[index].name, reply, key)
                pending = [index for index in pending if _is_transient(results[index])]
            if not pending or attempt >= self._attempts:
                break
            ceiling = min(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), MAX_PAUSE_SECONDS)
            time.sleep((replies.retry_after if isinstance(replies, Failure) else 0) + ceiling * random.uniform(0.5, 1))
        return [results[index] for index in range(len(requests))]

    def _ask_for_one(self, bodies: list[dict[str, Any]]) -> list[Any] | Failure:
        reply = self._transport.post("/v1/resolve", bodies[0])
        return reply if isinstance(reply, Failure) else [reply]

    def _ask_for_batch(self, bodies: list[dict[str, Any]]) -> list[Any] | Failure:
        reply = self._transport.post("/v1/resolve/batch", {"requests": bodies})
        if isinstance(reply, Failure):
            return reply
        results = reply.get("results")
        return results if isinstance(results, list) and len(results) == len(bodies) else Failure(not_keyward(), False)


def _token_source(token: str | Callable[[], str] | None, file: str | os.PathLike[str] | None) -> Callable[[], str]:
    if token is None and file is None:
        token, file = os.environ.get("KEYWARD_TOKEN") or None, os.environ.get("KEYWARD_TOKEN_FILE")
    if callable(token):
        return token
    if token is None and file:
        return lambda: _read_token(Path(file))
    return lambda: token or ""


def _tls_context() -> ssl.SSLContext | None:
    """From the variables that the `keyward` command reads."""
    names = ("KEYWARD_CA", "KEYWARD_CLIENT_CERT", "KEYWARD_CLIENT_KEY")
    ca, cert, key = (os.environ.get(name) or None for name in names)
    if not (ca or cert):
        return None
    variables = "KEYWARD_CA"
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            variables = "KEYWARD_CLIENT_CERT and KEYWARD_CLIENT_KEY"
            context.load_cert_chain(cert, key)
    except OSError as error:
        message = f"{variables} cannot be used ({error.strerror})."
        raise KeywardError("invalid_config", message, "Name PEM files that this process may read.", 500) from None
    return context


def _read_token(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        message = f"The token file {file} cannot be read ({error.strerror})."
        raise KeywardError("invalid_config", message, "Check its path and owner.", 500) from None


def _body(request: Request, key: X25519PrivateKey) -> dict[str, Any]:
    return {
        "name": request.name,
        "workload": dict(request.workload or {}),
        "execution_id": request.execution_id,
        "recipient": recipient_of(key),
    }


def _read(name: str, reply: Any, key: X25519PrivateKey) -> Resolved | KeywardError:
    if not isinstance(reply, dict):
        return not_keyward()
    if not {"request_id", "outcome"} <= reply.keys():
        return error_in(reply) or not_keyward()
    try:
        data = open_value(reply.get("sealed"), key, name, reply["request_id"])
    except KeywardError as error:
        return error
    expiry = reply.get("expires_at")
    return Resolved(
        name=name,
        data=data,
        outcome=reply["outcome"],
        region=reply.get("region"),
        # Python 3.10 does not read a final Z.
        expires_at=datetime.fromisoformat(expiry.replace("Z", "+00:00")) if expiry else None,
        stale=reply.get("stale", False),
        request_id=reply["request_id"],
    )


def _is_transient(result: Resolved | KeywardError) -> bool:
    return isinstance(result, KeywardError) and result.status in TRANSIENT_STATUSES
