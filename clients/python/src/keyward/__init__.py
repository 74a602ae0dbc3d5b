"""Asks a keyward server for credentials, in sealed replies."""

from ._client import Client, Request, Resolved
from ._errors import ErrorCode, KeywardError

__all__ = ["Client", "ErrorCode", "KeywardError", "Request", "Resolved"]
