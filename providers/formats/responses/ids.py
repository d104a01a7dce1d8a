"""The ids that a client sees for what a provider stores. Each says where it is and whose, so no table has to.

Clients keep these ids, so every form is fixed:

    resp_gw1<provider, in base 32>_<key digest>_<the provider's own id>    has no owner
    resp_gw1_<the same three, encrypted under the client's name>           is only read
    resp_gw2_<count><that many wraps of a key><the same three, encrypted under it>, in base 64
    <an item's own id>_gw2<provider digest><key digest><one to three tags>, in base 64

There is one wrap or tag for each kind of secret that the gateway has, so an id opens while any of them survives.
A response's own id is encrypted and not merely signed, because whoever can read it can write it in the first form.
An item's id is only signed, and keeps its start, by which SDKs tell its kind.
"""

import base64
import contextlib
import hashlib
import hmac
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

PREFIX = "resp_gw"
CURRENT_PREFIX = f"{PREFIX}2_"

_NAMED_PREFIX = f"{PREFIX}1_"
_UNOWNED = re.compile(rf"{PREFIX}1([a-z2-7]+)_([0-9a-f]{{6}})_(.+)")
_ITEM_MARK = "_gw2"
_ITEM_SUFFIX = re.compile(rf"{_ITEM_MARK}((?:[\w-]{{8}}){{2,4}})\Z", re.ASCII)
_KINDS_OF_SECRET = 3
_WRAP_BYTES = 24
_TAG_BYTES = 6  # a tag can be guessed only by asking the gateway
_SHORTEST_SECRET = 16  # a shorter provider key is likely to be a placeholder that anyone can guess, such as EMPTY


class Location(NamedTuple):
    provider: str
    key_digest: str
    own_id: str


class Keyring:
    """The priority file's secrets that no one client knows. Replicas have them in common without sharing a store."""

    def __init__(
        self,
        configured: Sequence[str] = (),
        *,
        provider_keys: Iterable[tuple[str, str, str]] = (),
        client_keys: Iterable[Sequence[str]] = (),
    ) -> None:
        """`provider_keys` holds each provider's name, key digest and key. `client_keys` has one entry a client."""
        self.configured = configured
        self.providers: dict[bytes, str] = {}
        self.provider_keys: dict[str, str] = {}  # by key digest
        for provider, key_digest, key in provider_keys:
            self.providers[_provider_digest(provider)] = provider
            if len(key) >= _SHORTEST_SECRET:
                self.provider_keys[key_digest] = key
        clients = sorted(sorted(keys) for keys in client_keys)
        self.has_several_clients = len(clients) > 1
        # Only all of them together will do: with its own key alone, a client could sign any id for itself.
        self.all_client_keys = hashlib.sha256(ascii(clients).encode()).hexdigest()


class ResponseIds:
    """Writes and reads one client's ids, for one request."""

    def __init__(self, client: str = "", keyring: Keyring | None = None, generated: Sequence[str] = ()) -> None:
        self.has_owner = bool(client)
        self._client = client
        self._keyring = keyring or Keyring()
        self._secrets = (*self._keyring.configured, *generated)  # the first one writes
        # Where there is another client, an id that the gateway did not sign may be that one's.
        self.takes_outside_ids = not self._keyring.has_several_clients

    def write(self, location: Location) -> str:
        """It is deterministic, so a response has the same id in every event and reply."""
        if not self.has_owner:
            provider = base64.b32encode(location.provider.encode()).decode().lower().rstrip("=")
            return f"{PREFIX}1{provider}_{location.key_digest}_{location.own_id}"
        return CURRENT_PREFIX + _to_base64(_seal("|".join(location).encode(), self._writing_keys(location.key_digest)))

    def read(self, response_id: str) -> Location | None:
        """None for an id that is damaged or another client's."""
        try:
            if response_id.startswith(CURRENT_PREFIX):
                keys = self._reading_keys(self._keyring.provider_keys)
                plain = _unseal(_from_base64(response_id.removeprefix(CURRENT_PREFIX)), keys)
            elif response_id.startswith(_NAMED_PREFIX):
                plain = _decrypt(_from_base64(response_id.removeprefix(_NAMED_PREFIX)), self._named_keys())
            else:
                return _read_unowned(response_id)
            return Location(*plain.decode().split("|", 2)) if plain and plain.count(b"|") >= 2 else None
        except ValueError:
            return None

    def write_item(self, location: Location) -> str:
        place = _provider_digest(location.provider) + bytes.fromhex(location.key_digest)
        tags = (_tag(key, place, location.own_id) for key in self._writing_keys(location.key_digest))
        return location.own_id + _ITEM_MARK + _to_base64(place + b"".join(tags))

    def read_item(self, item_id: str) -> Location | None:
        """None unless the gateway gave this id to this client, and still has its provider."""
        found = _ITEM_SUFFIX.search(item_id)
        if found is None:
            return None
        own_id, suffix = item_id[: found.start()], _from_base64(found[1])
        place, tags = suffix[:6], _pieces(suffix[6:], _TAG_BYTES)
        provider, key_digest = self._keyring.providers.get(place[:3]), place[3:].hex()
        expected = (_tag(key, place, own_id) for key in self._reading_keys([key_digest]))
        if provider and any(hmac.compare_digest(one, tag) for one in expected for tag in tags):
            return Location(provider, key_digest, own_id)
        return None

    def _writing_keys(self, key_digest: str) -> list[bytes]:
        return [*self._common_keys[:2], *self._provider_keys([key_digest])]

    def _reading_keys(self, key_digests: Iterable[str]) -> list[bytes]:
        return [*self._common_keys, *self._provider_keys(key_digests)]

    @cached_property
    def _common_keys(self) -> list[bytes]:
        return [self._key(secret) for secret in (self._keyring.all_client_keys, *self._secrets)]

    def _provider_keys(self, key_digests: Iterable[str]) -> list[bytes]:
        return [self._key(key) for key in map(self._keyring.provider_keys.get, key_digests) if key]

    def _key(self, secret: str) -> bytes:
        return hmac.digest(secret.encode(), f"stored ids of {self._client}".encode(), "sha256")

    def _named_keys(self) -> list[bytes]:
        label = f"response id of {self._client}".encode()
        return [hmac.digest(secret.encode(), label, "sha256") for secret in (*self._keyring.configured, "")]


def digest_of_account(account: str) -> str:
    """Enough of an account's name to tell which of a provider's keys it is."""
    return account[-6:]


def own_item_id(item_id: str) -> str:
    """The provider's part of an item's id, whoever it was given to."""
    return _ITEM_SUFFIX.sub("", item_id)


def _provider_digest(provider: str) -> bytes:
    return hashlib.blake2b(provider.lower().encode(), digest_size=3).digest()


def _tag(key: bytes, place: bytes, own_id: str) -> bytes:
    return hashlib.blake2b(place + own_id.encode(), key=key, person=b"item id", digest_size=_TAG_BYTES).digest()


# cryptography is imported at first use: it takes 6 MB, and many gateways never see a stored response.
def _seal(plain: bytes, keys: Sequence[bytes]) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV
    from cryptography.hazmat.primitives.keywrap import aes_key_wrap

    seed = hmac.digest(b"".join(keys), plain, "sha256")[:16]
    wraps = b"".join(aes_key_wrap(key, seed) for key in keys)
    return bytes([len(keys)]) + wraps + AESSIV(hashlib.sha256(seed).digest()).encrypt(plain, None)


def _unseal(sealed: bytes, keys: Sequence[bytes]) -> bytes | None:
    from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap

    end = 1 + min(int.from_bytes(sealed[:1]), _KINDS_OF_SECRET) * _WRAP_BYTES
    for key in keys:
        for wrap in _pieces(sealed[1:end], _WRAP_BYTES):
            with contextlib.suppress(InvalidUnwrap):
                return _decrypt(sealed[end:], [hashlib.sha256(aes_key_unwrap(key, wrap)).digest()])
    return None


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


def _pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def _to_base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _from_base64(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


NO_OWNER = ResponseIds()
