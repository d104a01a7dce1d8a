"""Encrypts under several keys at once, so that any one of them decrypts.

<count><that many AES key wraps of one seed><the text, in AES-SIV under the seed's hash>
"""

import contextlib
import hashlib
import hmac
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

_MAX_WRAPS = 3
_WRAP_BYTES = 24
_MAX_FAILURES = 32  # each tries every key, and a request can hold many thousands of ids


class Sealer:
    """It is deterministic, so a text has the same seal in every event and reply."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        seed = hmac.digest(b"".join(keys), b"seed", "sha256")[:16]
        self._header = bytes([len(keys)]) + b"".join(aes_key_wrap(key, seed) for key in keys)
        self._cipher = AESSIV(hashlib.sha256(seed).digest())

    def seal(self, plain: bytes, purpose: bytes) -> bytes:
        return self._header + self._cipher.encrypt(plain, [purpose])


class Opener:
    """For one request, whose ids mostly have the same wraps."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._keys = keys
        self._opened: dict[bytes, AESSIV] = {}  # by wrap
        self._failed: set[bytes] = set()  # headers

    def open(self, sealed: bytes, purpose: bytes) -> bytes | None:
        end = 1 + min(int.from_bytes(sealed[:1]), _MAX_WRAPS) * _WRAP_BYTES
        found = self._cipher_in(sealed[1:end])
        return decrypt(found, sealed[end:], [purpose]) if found else None

    def _cipher_in(self, header: bytes) -> AESSIV | None:
        wraps = [header[start : start + _WRAP_BYTES] for start in range(0, len(header), _WRAP_BYTES)]
        for wrap in wraps:
            if wrap in self._opened:
                return self._opened[wrap]
        if header in self._failed or len(self._failed) >= _MAX_FAILURES:
            return None
        for key in self._keys:
            for wrap in wraps:
                with contextlib.suppress(InvalidUnwrap):
                    self._opened[wrap] = AESSIV(hashlib.sha256(aes_key_unwrap(key, wrap)).digest())
                    return self._opened[wrap]
        self._failed.add(header)
        return None


def decrypt(under: AESSIV, encrypted: bytes, associated: list[bytes] | None = None) -> bytes | None:
    try:
        return under.decrypt(encrypted, associated)
    except InvalidTag:
        return None
