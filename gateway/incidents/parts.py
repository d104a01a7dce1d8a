"""The stored form: what one process saw of one outage. Only that process writes it, so no count is lost or doubled."""

import msgspec

from gateway.telemetry.encodable import valid_text

KIND = "incident_parts"
VERSION = 1
MAX_NAMES = 500  # in each list of a part
MAX_NAME_CHARACTERS = 200


class Part(msgspec.Struct, kw_only=True):
    """Times are Unix seconds."""

    version: int = VERSION
    provider: str
    model: str
    began: float
    last_seen: float  # the latest trouble
    counted_at: float = 0  # when the latest request ended, which in a hang is long after `last_seen`
    back_at: float | None = None  # since when the model has been answering again
    is_confirmed: bool = False  # a route's outage was announced; until then it may be a passing fault
    is_closed: bool = False  # its end is beyond doubt
    was_stopped: bool = False  # its process stopped after `back_at`, with no time to see whether that held
    categories: dict[str, int] = {}  # of the calls that failed
    skip_reason: str = ""  # it stands in for the category when no call was made
    routes: set[str] = set()
    clients: set[str] = set()
    failed_backups: set[str] = set()
    rescued: int = 0
    failed: int = 0
    gave_up: int = 0  # among the failed
    extra_cost: float = 0
    cost_is_estimate: bool = False


class _Versioned(msgspec.Struct):
    version: int


def encode(part: Part) -> str:
    return msgspec.json.encode(part).decode()


def decode_all(texts: dict[str, str]) -> dict[str, Part]:
    """Those that are damaged, or of a later version, are left out."""
    parts = {}
    for name, text in texts.items():
        try:
            if msgspec.json.decode(text, type=_Versioned).version <= VERSION:
                parts[name] = msgspec.json.decode(text, type=Part)
        except msgspec.DecodeError:
            continue
    return parts


def storable(name: str) -> str:
    return valid_text(name[:MAX_NAME_CHARACTERS])


def add_name(names: set[str], name: str) -> None:
    if name and len(names) < MAX_NAMES:
        names.add(storable(name))
