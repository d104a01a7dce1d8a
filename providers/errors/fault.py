"""Reads any vendor's error envelope into one shape."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from providers.wire import MALFORMED_ERRORS, Json, as_list, dig, dumps, loads, whole_characters

MAX_MESSAGE = 4000  # characters that are searched for phrases, and shown

MAX_WRAPPED = 16_000  # characters of a wrapped error that are parsed
MAX_RELAYS = 3

# Only exception names and a status may precede a wrapped error. After other words, JSON may be a quote of the request.
_RELAY_PREFIX = re.compile(r"(?:[\w.]{0,60}(?:Error|Exception)(?: code)?[ :-]{1,3}(?:\d{3}[ :-]{1,3})?){0,6}(?=[{\[])")

_CODE_PATHS = (
    ("code",),
    ("type",),
    ("status",),
    ("error_type",),
    ("details", "error_code"),
    ("innererror", "code"),
    ("availability", "code"),
    ("metadata", "error_type"),
    ("metadata", "limit_source"),
    ("limit_source",),
)


class ReportedError(Exception):
    """A reader met an error inside a 200. The caller classifies `payload`."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


@dataclass(frozen=True, slots=True)
class Fault:
    status: int
    headers: Mapping[str, str]  # lower-case names
    error: Json
    codes: frozenset[str]  # every machine-readable label in the reply, in lower case
    message: str
    details: list[Json]  # Google's typed details
    envelope: Json  # the whole body
    wrapper: "Fault | None" = None  # a relay's own error, if this one came inside it

    @property
    def layers(self) -> list["Fault"]:
        return [self, self.wrapper] if self.wrapper else [self]


def parse_error_body(body: bytes) -> Any:
    """Error bodies are JSON, HTML, text or nothing, whatever their content type says."""
    try:
        return loads(whole_characters(body))
    except MALFORMED_ERRORS:
        page = body.decode(errors="replace").strip()
        return "" if page.startswith("<") else page


def is_error(payload: Any) -> bool:
    payload = _without_array(payload)
    return bool(dig(payload, "error")) or "error" in (dig(payload, "object"), dig(payload, "type"))


def read_fault(status: int, headers: Mapping[str, str], payload: Any) -> Fault:
    """Where a relay has wrapped a provider's error, the provider's words count, and the codes of both."""
    outermost = _read_envelope(status, headers, payload)
    fault = outermost
    for _ in range(MAX_RELAYS):
        wrapped = _wrapped_payload(fault)
        if not wrapped:
            break
        inner = _read_envelope(status, fault.headers, wrapped)
        fault = replace(
            inner, codes=inner.codes | fault.codes, message=inner.message or fault.message, wrapper=outermost
        )
    return fault


def _wrapped_payload(fault: Fault) -> Any:
    raw = dig(fault.error, "metadata", "raw")
    if raw:
        return parse_error_body(raw.encode(errors="replace")) if isinstance(raw, str) else raw
    prefix = _RELAY_PREFIX.match(fault.message)
    if not prefix:
        return None
    payload = _leading_value(fault.message[prefix.end() : MAX_WRAPPED])
    return payload if is_error(payload) or dig(payload, "message") else None


def _leading_value(text: str) -> Any:
    """A relay prints the body as JSON or as a Python dict, and may add words of its own after it."""
    try:
        _, end = json.JSONDecoder().raw_decode(text)
        return parse_error_body(text[:end].encode())
    except (ValueError, RecursionError):
        pass
    try:
        return loads(dumps(ast.literal_eval(text[: text.rfind("}") + 1])))
    except (*MALFORMED_ERRORS, SyntaxError, ValueError, TypeError, MemoryError):
        return None


def _read_envelope(status: int, headers: Mapping[str, str], payload: Any) -> Fault:
    payload = _without_array(payload)
    outer = payload if isinstance(payload, dict) else {"message": payload}
    inner = outer.get("error")
    error = inner if isinstance(inner, dict) else {**outer, "message": inner or outer.get("message")}
    details = [entry for entry in as_list(error.get("details")) if isinstance(entry, dict)]

    every_header: dict[str, str] = {}
    for source in (dig(error, "metadata", "headers"), error.get("headers"), headers):
        if isinstance(source, Mapping):
            every_header |= {name.lower(): str(value) for name, value in source.items()}

    labels = [dig(error, *path) for path in _CODE_PATHS] + [entry.get("reason") for entry in details]
    labels.append(every_header.get("x-amzn-errortype", "").partition(":")[0].rpartition("#")[2])
    codes = {label.lower() for label in labels if isinstance(label, str) and label}
    violations = [violation for entry in details for violation in as_list(entry.get("violations"))]
    if any("PerDay" in str(dig(violation, "quotaId")) for violation in violations):
        codes.add("quota_per_day")
    if dig(error, "metadata", "reasons"):
        codes.add("moderation_blocked")

    message = error.get("message") or error.get("Message") or error.get("detail") or ""
    if not isinstance(message, str):
        message = dumps(message).decode()
    return Fault(
        status=status,
        headers=every_header,
        error=error,
        codes=frozenset(codes),
        message=message,
        details=details,
        envelope=outer,
    )


def _without_array(payload: Any) -> Any:
    """Google can send its error as the first element of an array."""
    return payload[0] if isinstance(payload, list) and payload else payload
