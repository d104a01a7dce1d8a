"""The kinds of value in the priority file, each read as people really write it."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from gateway.config import placeholders
from gateway.config.document import Unquoted, fold_key
from gateway.config.spellings import setting_meant

T = TypeVar("T")


def problem(text: str, *below: str | int) -> PydanticCustomError:
    """`below` leads from the value being checked to the key at fault."""
    return PydanticCustomError("config", "{text}", {"text": text, "below": below})


@dataclass(frozen=True, slots=True)
class BadKey:
    """It takes the place of a key's value. No field accepts it, so it is reported beside the section's other faults."""

    key: str
    problem: str
    meant: str | None = None


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        return value

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, value: Any) -> Any:
        value = cls.from_short_form({} if value is None else value)
        if not isinstance(value, dict):
            raise problem(f"expected settings such as '{next(iter(cls.model_fields))}: ...' here")
        settings: dict[str, Any] = {}
        for key, setting in value.items():
            name = fold_key(key)
            if name.startswith("x_"):  # x-... holds anchors
                continue
            bad_key = cls._bad_key(key, setting, is_repeated=name in settings)
            if bad_key:
                settings[f"?{key}"] = bad_key
            else:
                settings[name] = setting
        return {name: setting for name, setting in settings.items() if setting is not None}

    @classmethod
    def _bad_key(cls, key: str, setting: Any, *, is_repeated: bool) -> BadKey | None:
        name = fold_key(key)
        if is_repeated:
            return BadKey(key, "duplicate key; remove one")
        if name not in cls.model_fields:
            meant = setting_meant(name, cls.model_fields)
            hint = f"did you mean '{meant}'?" if meant else f"the keys here are {', '.join(cls.model_fields)}"
            return BadKey(key, f"unknown key; {hint}", meant)
        if setting is None and (name.endswith(("key", "secret")) or name in ("require", "canary")):
            return BadKey(key, "has no value; give it one or remove the line", meant=name)
        return None


def _seconds(value: Any) -> Any:
    found = re.fullmatch(r"([\d.]+) *(ms|s|m|min|h|d)", value.lower()) if isinstance(value, str) else None
    if not found:
        return value
    amount, unit = found.groups()
    return float(amount) * {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}[unit]


def _expiry(value: Any) -> datetime:
    """A date alone lasts to the end of that day. The year must come first, since 01/02/2027 can be read in two ways."""
    found = re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ] *(\d\d?:.+))?", str(value).upper())
    if found:
        with contextlib.suppress(ValueError):
            year, month, day, clock_time = found.groups()
            written = re.sub(r"^(?=\d:)", "0", clock_time or "").replace(" ", "").replace("UTC", "Z")
            moment = time.fromisoformat(written) if written else time.max
            return datetime.combine(date(int(year), int(month), int(day)), moment, moment.tzinfo or UTC)
    raise problem("should be a date with the year first, such as 2027-06-30, or a time such as 2027-06-30T17:00+02:00")


def _is_http_url(value: str) -> bool:
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(valid and re.fullmatch(r"[!-~]+", value))


def _webhook_url(value: str) -> str:
    if not _is_http_url(value):
        raise problem("not a URL; write it like https://host/path")
    return value


def _url(value: str) -> str:
    if not _is_http_url(value):
        raise problem("not a URL; write it like https://host/v1")
    parts = urlsplit(value)
    if parts.username or parts.password or parts.query or parts.fragment:
        raise problem("must hold no password, query or fragment; use api_key, headers or api_version")
    return parts.geturl().rstrip("/").removesuffix("/chat/completions")


def _header_text(value: str) -> str:
    if not re.fullmatch(r"[ -~]*", value):
        raise problem("holds a line break or a character outside ASCII; copy it again")
    return str(value)


def _refusing(fault_in: Callable[[str], str | None]) -> AfterValidator:
    def check(value: str) -> str:
        fault = fault_in(value)
        if fault:
            raise problem(fault)
        return value

    return AfterValidator(check)


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_typed(inner) for inner in value]
    if isinstance(value, Unquoted) and re.fullmatch(r"true|false|-?\d+(\.\d+)?", value.lower()):
        return yaml.safe_load(value.lower())
    return str(value) if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return fold_key(value) if isinstance(value, str) else value


def _label(value: str) -> str:
    if not re.fullmatch(r"[\w.:/-]{1,64}", value):
        raise problem("a label is one word of up to 64 characters; write several as a list, such as [eu, hipaa]")
    return value.lower()


def _share(value: Any) -> float:
    with contextlib.suppress(ValueError):
        text = str(value)
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise problem("should be a share from 0 to 1, such as 0.05 or 5%")


def _hedge_after(value: Any, as_declared: Callable[[Any], Any]) -> Any:
    word = _lower(value)
    if word in ("off", "false", "no"):
        return "off"
    try:
        return "auto" if word == "auto" else as_declared(value)
    except ValidationError:
        raise problem("should be auto, off, or a time above zero such as 2s") from None


Duration = Annotated[
    float,
    Field(ge=0, le=86_400),
    BeforeValidator(_seconds),
    WithJsonSchema({"type": ["number", "string"], "description": "seconds, or such as 500ms or 2m"}),
]
LongDuration = Annotated[
    float,
    Field(ge=0, le=366 * 86_400),
    BeforeValidator(_seconds),
    WithJsonSchema({"type": ["number", "string"], "description": "seconds, or such as 12h or 7d"}),
]
Expiry = Annotated[
    datetime,
    BeforeValidator(_expiry),
    WithJsonSchema({"type": "string", "description": "the last day, in UTC, such as 2027-06-30; or a date and time"}),
]
Timeout = Annotated[Duration, Field(gt=0)]
Positive = Annotated[int, Field(gt=0)]
Name = Annotated[str, Field(min_length=1, max_length=256)]
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9._:-]+$")]  # fit to stand in a URL
Url = Annotated[str, AfterValidator(_url)]
HeaderText = Annotated[str, AfterValidator(_header_text)]
Secret = Annotated[HeaderText, _refusing(placeholders.fault_in_own_key)]
ProviderKey = Annotated[HeaderText, _refusing(placeholders.fault_in_provider_key)]
SecretUrl = Annotated[HeaderText, _refusing(placeholders.fault_in_url)]
WebhookUrl = Annotated[SecretUrl, AfterValidator(_webhook_url), _refusing(placeholders.fault_in_webhook_url)]
Parameters = Annotated[dict[str, Any], BeforeValidator(_typed)]
AnyCase = Annotated[T, BeforeValidator(_lower)]
HedgeAfter = Annotated[
    Timeout | Literal["auto", "off"],
    WrapValidator(_hedge_after),
    WithJsonSchema({"type": ["number", "string", "boolean"], "description": "auto, off, or a time such as 2s"}),
]
OneOrMore = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Labels = Annotated[OneOrMore[Annotated[str, AfterValidator(_label)]], AfterValidator(lambda given: sorted(set(given)))]
Share = Annotated[
    float,
    BeforeValidator(_share),
    WithJsonSchema({"type": ["number", "string"], "description": "from 0 to 1, or such as 5%"}),
]
