import base64
import json
from decimal import Decimal
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from ._errors import KeywardError

ALGORITHM = "x25519-hkdf-sha256-chacha20-poly1305"


def recipient_of(key: X25519PrivateKey) -> str:
    return base64.b64encode(key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)).decode()


def open_envelope(envelope: Any, key: X25519PrivateKey) -> bytes:
    if not isinstance(envelope, dict):
        raise _unopenable("is missing from the reply")
    if (envelope.get("alg"), envelope.get("v")) != (ALGORITHM, 1):
        raise _unopenable("has an unknown `alg` or `v`")
    try:
        sender = X25519PublicKey.from_public_bytes(base64.b64decode(envelope["eph_pub"], validate=True))
        material = HKDF(SHA256(), length=44, salt=None, info=b"noetl-sealed-v1").derive(key.exchange(sender))
        ciphertext = base64.b64decode(envelope["ciphertext"], validate=True)
        return ChaCha20Poly1305(material[:32]).decrypt(material[32:], ciphertext, f"{ALGORITHM}|v=1".encode())
    except (InvalidTag, KeyError, TypeError, ValueError):
        raise _unopenable("was altered, or sealed to another key") from None


def open_value(envelope: Any, key: X25519PrivateKey, name: str, request_id: str) -> Any:
    """Refuses an envelope that was made for another entry or another request."""
    plaintext = open_envelope(envelope, key)
    try:
        credential = json.loads(plaintext, parse_float=_exact_number)
        if (credential["name"], credential["request_id"]) != (name, request_id):
            raise _unopenable("was made for another entry or request")
        data, meta = credential["data"], credential["meta"]
        for binary in meta.get("binary", []):
            data[binary] = base64.b64decode(data[binary]["base64"])
        return data["value"] if meta.get("single") else data
    except (AttributeError, KeyError, TypeError, ValueError):
        # A JSON error holds its whole input, so it is not chained.
        raise _unopenable("holds no credential") from None


def _exact_number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _unopenable(why: str) -> KeywardError:
    hint = "Ask again, and check what stands between this process and keyward."
    return KeywardError("invalid_envelope", f"The envelope {why}.", hint, 400)
