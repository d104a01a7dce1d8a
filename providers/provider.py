"""One configured provider, one model at it, and one request made ready for that model."""

import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw, Struct

from providers import wire
from providers.errors import UntranslatableException
from providers.errors.classify import Rule
from providers.neutral.types import Tool
from providers.profiles.models import Traits, traits
from providers.vendors.presets import Quirks
from providers.wire import Json

# The gateway searches each piece of an answer for each stop string that the provider has no room for.
MAX_ENFORCED_STOPS = 100
MAX_ENFORCED_STOP_LENGTH = 1000

# Given the method, URL and body, returns the headers that authenticate them.
Signer = Callable[[str, str, bytes], Awaitable[dict[str, str]]]


@dataclass(frozen=True, slots=True, repr=False)
class Provider:
    name: str
    type: str
    base_url: str
    keys: tuple[str, ...] = ("",)
    headers: Mapping[str, str] = field(default_factory=dict)
    quirks: Quirks = field(default_factory=Quirks)
    responses: bool = False
    rules: tuple[Rule, ...] = ()
    proxy: str | None = None
    tls: ssl.SSLContext | bool = True
    api_version: str | None = None
    signer: Signer | None = None


@dataclass(slots=True)
class Habits:
    """What a model's server has been seen to do."""

    states_finish: bool = False


@dataclass(frozen=True, slots=True)
class Destination:
    provider: Provider
    model: str
    declared_prefill: bool | None = None
    declared_max_output: int | None = None
    override: Mapping[str, Any] = field(default_factory=dict)
    drop: tuple[str, ...] = ()
    habits: Habits = field(default_factory=Habits, init=False, compare=False)

    @property
    def traits(self) -> Traits:
        return traits(self.model)

    @property
    def prefill(self) -> bool:
        """Whether the model carries on from a final assistant message. Claude does so only in its own formats."""
        if self.declared_prefill is not None:
            return self.declared_prefill
        return self.traits.prefill and self.provider.type != "openai"

    @property
    def states_finish(self) -> bool:
        """Whether a chat stream that has [DONE] and no finish reason must have been cut."""
        known = self.provider.quirks.states_finish
        return self.habits.states_finish if known is None else known

    @property
    def max_output(self) -> int | None:
        return self.declared_max_output or self.traits.max_output

    @property
    def default_cap(self) -> int:
        """For a format that demands a cap: roomy, yet far inside any context window."""
        return self.declared_max_output or min(self.traits.max_output or 8192, 32_000)

    def capped(self, tokens: int) -> int:
        return min(tokens, self.max_output or tokens)


class Draft(Struct):
    """A request body on its way to one destination. It is a fresh copy, so a failed attempt leaves no trace."""

    destination: Destination
    fields: Json
    dropped: list[str] = []
    unsent_stops: list[str] = []  # the gateway enforces these itself
    is_translated: bool = False
    hides_usage: bool = False  # the gateway, not the client, asked for usage in the stream

    def drop(self, *names: str) -> None:
        """Remove fields that the target would reject, and remember them so that the client is told."""
        for name in names:
            if name in self.fields:
                del self.fields[name]
                self.dropped.append(name)

    def note_lost_strictness(self, tools: list[Tool], declarations: list[Json]) -> None:
        if any(tool.strict and not sent.get("strict") for tool, sent in zip(tools, declarations, strict=True)):
            self.dropped.append("tools.strict")

    def rename(self, old: str, new: str) -> None:
        if wire.field(self.fields, old) is not None and wire.field(self.fields, new) is None:
            self.fields[new] = self.fields[old]
        self.fields.pop(old, None)

    def limit_stops(self, stops: list[str], most: int) -> list[str] | None:
        self.unsent_stops = stops[most:]
        longest = max(map(len, self.unsent_stops), default=0)
        if len(self.unsent_stops) > MAX_ENFORCED_STOPS or longest > MAX_ENFORCED_STOP_LENGTH:
            raise UntranslatableException(
                f"this provider takes {most} stop strings, and the gateway enforces at most {MAX_ENFORCED_STOPS} more,"
                f" of up to {MAX_ENFORCED_STOP_LENGTH:,} characters"
            )
        return stops[:most] or None

    def cap(self, name: str) -> None:
        if type(tokens := wire.field(self.fields, name)) is int:
            self.fields[name] = self.destination.capped(tokens)

    def mend(self, name: str, outline: Callable[[Any], list[Json]], repair: Callable[[list[Json]], list[Json]]) -> Any:
        """Repair a history, and return it or its outline.

        A client's own history is first read in outline, without its text. Its bytes pass unless that needs repair.
        A history of the wrong shape passes too, for the provider to judge.
        """
        history: Any = self.fields.get(name, [])
        try:
            if isinstance(history, Raw):
                sketch = outline(history)
                if repair(sketch) == sketch:
                    return sketch
                history = wire.loads(history)
            self.fields[name] = repair(history)
        except wire.SHAPE_ERRORS:
            return []
        return self.fields[name]

    def apply_drops(self) -> None:
        """A name is a field, or `tools.` and the start of a tool type."""
        self.drop(*self.destination.drop)
        kinds = tuple(name.removeprefix("tools.") for name in self.destination.drop if name.startswith("tools."))
        if kinds and isinstance(tools := wire.field(self.fields, "tools"), list):
            self.fields["tools"] = [tool for tool in tools if not str(wire.dig(tool, "type")).startswith(kinds)]
            self.dropped += [f"tools.{tool['type']}" for tool in tools if str(wire.dig(tool, "type")).startswith(kinds)]
            if not self.fields["tools"]:
                self.drop("tools", "tool_choice")

    def apply_overrides(self) -> None:
        self.drop(*self.destination.drop)  # again, for fields that a translation added
        self.fields.update(self.destination.override)


class Call(Struct):
    provider: Provider
    url: str
    body: bytes
    headers: dict[str, str]  # with lower-case names, as are the provider's
    method: str = "POST"
