"""The gateway's own keys. A priority file holds each one as it is sent, or as its hash."""

import hashlib
import re
import secrets

HASH_PREFIX = "sha256:"

_HASH = re.compile(rf"{HASH_PREFIX} *([0-9a-f]{{64}})", re.IGNORECASE)


def new_key() -> str:
    """It is too random to be guessed from its hash, so the hash needs no salt and need not be slow."""
    return f"gw-{secrets.token_hex(24)}"


def hash_of_sent(key: str) -> str:
    """Whatever a caller sends is hashed, so the hash in the file is of no use as a key."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def hash_of_written(key: str) -> str:
    hashed = _HASH.fullmatch(key)
    return hashed[1].lower() if hashed else hash_of_sent(key)


def is_hashed(written: str) -> bool:
    return bool(_HASH.fullmatch(written))
