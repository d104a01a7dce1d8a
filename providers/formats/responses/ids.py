"""The ids that a client sees for what a provider stores. Each says where it is and whose, so no table has to.

Clients keep these ids, so every form is fixed:

    resp_gw1<provider, in base 32>_<key digest>_<the provider's own id>    has no owner
    resp_gw1_<the same three, encrypted under the client's name>           is only read
    resp_gw2_<the same three, sealed for one client, in base 64>
    <an item's kind, such as msg>_gw2_<the same for an item>               SDKs tell an item's kind by its start

A seal has one key for each kind of secret that the gateway has, so an id opens while any of them survives.
The provider's ids are encrypted and not merely signed. Whoever can read a response's can write it in the first form,
and at some providers, such as xAI, an item's id holds its response's.
"""

import base64
import copy
import hashlib
import hmac
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from providers.formats.responses.seal import Opener, Sealer, decrypt

PREFIX = "resp_gw"
CURRENT_PREFIX = f"{PREFIX}2_"

NOT_STORED = "000000"  # in place of a key digest, for a response that its server says it did not store

_NAMED_PREFIX = f"{PREFIX}1_"
_UNOWNED = re.compile(rf"{PREFIX}1([a-z2-7]+)_([0-9a-f]{{6}})_(.+)")
_ITEM_KIND = re.compile(r"[a-z]{1,8}(?=_)")
_SEALED_ITEM = re.compile(r"[a-z]{1,8}_gw2_")
_EARLIER_CLIENT_LISTS = 16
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
        provider_keys: Iterable[tuple[str, str]] = (),
        client_keys: Iterable[Sequence[str]] = (),
        are_client_keys_secret: bool = True,
    ) -> None:
        """`provider_keys` holds each key's digest and the key. `client_keys` has the hashes of each client's keys.

        Those are no secret where the file itself holds hashes. Then they still open ids, but seal none.
        """
        self.configured = configured
        self.provider_keys = {digest: key for digest, key in provider_keys if len(key) >= _SHORTEST_SECRET}
        clients = sorted(sorted(keys) for keys in client_keys)
        self.has_several_clients = len(clients) > 1
        # Only all of them together will do: with its own key alone, a client could seal any id for itself.
        self.all_client_keys = hashlib.sha256(ascii(clients).encode()).hexdigest()
        self.are_client_keys_secret = are_client_keys_secret
        self.earlier_client_keys: tuple[str, ...] = ()

    def following(self, earlier: "Keyring") -> "Keyring":
        """After a reload, it also opens what was sealed before clients came or went."""
        # What was made of a lone client's key is known to that client, and must open nothing once there are others.
        last = [earlier.all_client_keys] if earlier.has_several_clients else []
        digests = dict.fromkeys((*last, *earlier.earlier_client_keys))
        digests.pop(self.all_client_keys, None)
        keyring = copy.copy(self)
        keyring.earlier_client_keys = tuple(digests)[:_EARLIER_CLIENT_LISTS]
        return keyring


class ResponseIds:
    """Writes and reads one client's ids, for one request."""

    def __init__(self, client: str = "", keyring: Keyring | None = None, generated: Sequence[str] = ()) -> None:
        self.has_owner = bool(client)
        self._client = client
        self._keyring = keyring or Keyring()
        self._secrets = (*self._keyring.configured, *generated)  # the first one writes
        # Where there is another client, an id that the gateway did not seal may be that one's.
        self.takes_outside_ids = not self._keyring.has_several_clients
        self._sealers: dict[str, Sealer] = {}  # by key digest
        self._items: dict[str, Location | None] = {}

    def write(self, location: Location) -> str:
        if not self.has_owner:
            provider = base64.b32encode(location.provider.encode()).decode().lower().rstrip("=")
            return f"{PREFIX}1{provider}_{location.key_digest}_{location.own_id}"
        return CURRENT_PREFIX + self._seal(location, b"response")

    def read(self, response_id: str) -> Location | None:
        """None for an id that is damaged or another client's."""
        if response_id.startswith(CURRENT_PREFIX):
            return self._open(response_id.removeprefix(CURRENT_PREFIX), b"response")
        try:
            return (
                self._read_named(response_id) if response_id.startswith(_NAMED_PREFIX) else _read_unowned(response_id)
            )
        except ValueError:
            return None

    def write_item(self, location: Location) -> str:
        kind = _ITEM_KIND.match(location.own_id)
        return f"{kind[0] if kind else 'item'}_gw2_{self._seal(location, b'item')}"

    def read_item(self, item_id: str) -> Location | None:
        """None unless the gateway gave this id to this client."""
        start = _SEALED_ITEM.match(item_id)
        if start and item_id not in self._items:
            self._items[item_id] = self._open(item_id[start.end() :], b"item")
        return self._items.get(item_id)

    def _seal(self, location: Location, purpose: bytes) -> str:
        digest = location.key_digest
        if digest not in self._sealers:
            secrets = [*self._secrets[:1], self._keyring.provider_keys.get(digest)]
            if self._keyring.are_client_keys_secret or not any(secrets):
                secrets.append(self._keyring.all_client_keys)
            self._sealers[digest] = Sealer([self._key(secret) for secret in secrets if secret])
        sealed = self._sealers[digest].seal("|".join(location).encode(), purpose)
        return base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def _open(self, sealed: str, purpose: bytes) -> Location | None:
        try:
            return _location(self._opener.open(base64.urlsafe_b64decode(sealed + "=="), purpose))
        except ValueError:
            return None

    @cached_property
    def _opener(self) -> Opener:
        keyring = self._keyring
        secrets = (
            *self._secrets,
            keyring.all_client_keys,
            *keyring.provider_keys.values(),
            *keyring.earlier_client_keys,
        )
        return Opener([self._key(secret) for secret in secrets])

    def _key(self, secret: str, label: str = "stored ids") -> bytes:
        return hmac.digest(secret.encode(), f"{label} of {self._client}".encode(), "sha256")

    def _read_named(self, response_id: str) -> Location | None:
        encrypted = base64.urlsafe_b64decode(response_id.removeprefix(_NAMED_PREFIX) + "==")
        for secret in (*self._keyring.configured, ""):  # the empty one opens the ids from before any was set
            if plain := decrypt(AESSIV(self._key(secret, "response id")), encrypted):
                return _location(plain)
        return None


def digest_of_account(account: str) -> str:
    """Enough of an account's name to tell which of a provider's keys it is."""
    return account[-6:]


def is_sealed_item(item_id: str) -> bool:
    """For whichever client."""
    return bool(_SEALED_ITEM.match(item_id))


def _location(plain: bytes | None) -> Location | None:
    if plain is None:
        return None
    provider, key_digest, own_id = plain.decode().split("|", 2)
    return Location(provider, key_digest, own_id)


def _read_unowned(response_id: str) -> Location | None:
    found = _UNOWNED.fullmatch(response_id)
    if found is None:
        return None
    provider, key_digest, own_id = found.groups()
    padding = "=" * (-len(provider) % 8)
    return Location(base64.b32decode(provider.upper() + padding).decode(), key_digest, own_id)


NO_OWNER = ResponseIds()
