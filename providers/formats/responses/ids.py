"""The id that a client sees for a stored response. It says where the response is, so no table has to.

Clients keep these ids, so both forms are fixed:

    resp_gw1<provider, in base 32>_<key digest>_<the provider's own id>    has no owner
    resp_gw1_<the same three, encrypted for one client, in base 64>        opens only for that client

The provider's own id is encrypted and not merely signed, because whoever can read it can send it with no owner.
"""

import base64
import contextlib
import hmac
import re
from collections.abc import Sequence
from typing import NamedTuple

PREFIX = "resp_gw1"

_OWNED_PREFIX = f"{PREFIX}_"
_UNOWNED = re.compile(rf"{PREFIX}([a-z2-7]+)_([0-9a-f]{{6}})_(.+)")


class Location(NamedTuple):
    provider: str
    key_digest: str
    own_id: str


class ResponseIds:
    """Writes and reads one client's ids. They depend on its name and on no API key, so they outlive every rotation."""

    def __init__(self, client: str = "", secrets: Sequence[str] = ()) -> None:
        # The first secret encrypts. The empty one opens the ids from before any was set.
        keys = [
            hmac.digest(secret.encode(), f"response id of {client}".encode(), "sha256") for secret in (*secrets, "")
        ]
        self._keys = keys if client else []

    def write(self, location: Location) -> str:
        """AES-SIV is deterministic, so a response has the same id in every event and reply."""
        if not self._keys:
            provider = base64.b32encode(location.provider.encode()).decode().lower().rstrip("=")
            return f"{PREFIX}{provider}_{location.key_digest}_{location.own_id}"
        plain = f"{location.provider}|{location.key_digest}|{location.own_id}"
        encrypted = _encrypt(plain.encode(), self._keys[0])
        return _OWNED_PREFIX + base64.urlsafe_b64encode(encrypted).decode().rstrip("=")

    def read(self, response_id: str) -> Location | None:
        """None for an id that is damaged or another client's."""
        try:
            return (
                self._read_owned(response_id) if response_id.startswith(_OWNED_PREFIX) else _read_unowned(response_id)
            )
        except ValueError:
            return None

    def _read_owned(self, response_id: str) -> Location | None:
        encrypted = base64.urlsafe_b64decode(response_id.removeprefix(_OWNED_PREFIX) + "==")
        plain = _decrypt(encrypted, self._keys)
        if plain is None:
            return None
        provider, key_digest, own_id = plain.decode().split("|", 2)
        return Location(provider, key_digest, own_id)


# cryptography is imported at first use: it takes 6 MB, and many gateways never see a stored response.
def _encrypt(plain: bytes, key: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(key).encrypt(plain, None)


def _decrypt(encrypted: bytes, keys: Sequence[bytes]) -> bytes | None:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    for key in keys:
        with contextlib.suppress(InvalidTag):
            return AESSIV(key).decrypt(encrypted, None)
    return None


def _read_unowned(response_id: str) -> Location | None:
    found = _UNOWNED.fullmatch(response_id)
    if found is None:
        return None
    provider, key_digest, own_id = found.groups()
    padding = "=" * (-len(provider) % 8)
    return Location(base64.b32decode(provider.upper() + padding).decode(), key_digest, own_id)


NO_OWNER = ResponseIds()
