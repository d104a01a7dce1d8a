"""A short name for what a priority file says, by which replicas that hold different files can be told apart."""

import hashlib

import yaml

_HASH_BYTES = 6
_ROUNDS = 20_000  # a weak key may be written in the file, and a quick hash would make it cheap to test guesses


def hash_of_file(content: bytes) -> str:
    """Of the values as written. So it depends on no variable or key file, and on no comment, quote or line end."""
    values = [
        (type(event).__name__, getattr(event, "anchor", None), getattr(event, "value", "").strip())
        for event in yaml.parse(content, yaml.CSafeLoader)
    ]
    return hashlib.pbkdf2_hmac("sha256", ascii(values).encode(), b"config_hash", _ROUNDS, _HASH_BYTES).hex()
