from typing import Any, Literal

ErrorCode = Literal[
    "invalid_request",
    "invalid_reference",
    "invalid_template",
    "invalid_envelope",
    "unauthenticated",
    "forbidden",
    "residency_violation",
    "destination_forbidden",
    "provider_denied",
    "entry_not_found",
    "secret_not_found",
    "field_not_found",
    "not_found",
    "method_not_allowed",
    "conflict",
    "too_large",
    "invalid_playbook",
    "invalid_value",
    "rate_limited",
    "invalid_config",
    "missing_dependency",
    "decryption_failed",
    "internal",
    "provider_unavailable",
    "broker_unavailable",
    "audit_unavailable",
    "store_unavailable",
    "temporal_unavailable",
    "overloaded",
]


class KeywardError(Exception):
    """Programs match `code`; people read `message` and `hint`."""

    def __init__(self, code: ErrorCode, message: str, hint: str, status: int) -> None:
        # With every argument passed on, the error survives pickling between processes.
        super().__init__(code, message, hint, status)
        self.code: ErrorCode = code
        self.message = message
        self.hint = hint
        self.status = status

    def __str__(self) -> str:
        return f"{self.code}: {self.message} {self.hint}"


def error_in(reply: dict[str, Any]) -> KeywardError | None:
    if not {"code", "error", "hint", "status"} <= reply.keys():
        return None
    return KeywardError(reply["code"], reply["error"], reply["hint"], reply["status"])


def unreachable(message: str) -> KeywardError:
    return KeywardError("provider_unavailable", message, "Check that the URL is keyward's own, and that it is up.", 502)


def not_keyward() -> KeywardError:
    return unreachable("The reply is not keyward's.")
