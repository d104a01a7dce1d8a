"""A request body while it is being fitted to one destination."""

from collections.abc import Callable

from msgspec import Raw, Struct

from providers import wire
from providers.destination import Destination
from providers.errors import UntranslatableException
from providers.neutral.types import HostedTool, Tool
from providers.overrides import overridden
from providers.wire import Json

# The gateway searches each piece of an answer for each stop string that the provider has no room for.
MAX_ENFORCED_STOPS = 100
MAX_ENFORCED_STOP_LENGTH = 1000


class Draft(Struct):
    """Each attempt has a fresh draft, so a failed attempt leaves no trace."""

    destination: Destination
    fields: Json
    dropped: list[str] = []
    unsent_stops: list[str] = []  # the gateway enforces these itself
    is_translated: bool = False
    keeps_history: bool = False  # a history that did not come from elsewhere goes as the client wrote it
    hosted_tools: list[HostedTool] = []  # those of the conversation's for which the encoder found a place
    searches_web: bool = False  # the encoder found a place for the conversation's web search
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
        """Return the stop strings that the provider has room for, and leave the rest to the gateway."""
        self.unsent_stops = stops[most:]
        longest = max(map(len, self.unsent_stops), default=0)
        if len(self.unsent_stops) > MAX_ENFORCED_STOPS or longest > MAX_ENFORCED_STOP_LENGTH:
            raise UntranslatableException(
                f"this provider takes {most} stop strings, and the gateway enforces at most {MAX_ENFORCED_STOPS} more,"
                f" of up to {MAX_ENFORCED_STOP_LENGTH:,} characters"
            )
        return stops[:most] or None

    def cap(self, name: str) -> None:
        tokens = wire.field(self.fields, name)
        if type(tokens) is int:
            self.fields[name] = self.destination.capped(tokens)

    def repair_history(
        self,
        name: str,
        outline: Callable[[Raw], list[Json]],
        repair: Callable[[list[Json]], list[Json]],
        came_from_elsewhere: Callable[[list[Json]], bool] = lambda _: True,
    ) -> list[Json]:
        """Repair the history in a field, and return it or its outline.

        `outline` checks the shape of a client's own history, and reads only what `repair` looks at. The client's bytes
        pass unless the outline needs repair. A history of the wrong shape passes too, for the provider to judge.
        """
        history = self.fields.get(name, [])
        if self.is_translated:
            repaired = repair(history)
        else:
            encoded = history if isinstance(history, Raw) else Raw(wire.dumps(history))
            try:
                outlined = outline(encoded)
                if (self.keeps_history and not came_from_elsewhere(outlined)) or repair(outlined) == outlined:
                    return outlined
                repaired = repair(wire.loads(encoded))
            except wire.MALFORMED_ERRORS:
                return []
        self.fields[name] = repaired
        return repaired

    def apply_drops(self) -> None:
        """Each name in a target's `drop` is a field, or `tools.` and the start of a tool type."""
        self.drop(*self.destination.drop)
        kinds = tuple(name.removeprefix("tools.") for name in self.destination.drop if name.startswith("tools."))
        tools = wire.field(self.fields, "tools") if kinds else None
        if not isinstance(tools, list):
            return
        kept = []
        for tool in tools:
            kind = str(wire.dig(tool, "type"))
            if kind.startswith(kinds):
                self.dropped.append(f"tools.{kind}")
            else:
                kept.append(tool)
        self.fields["tools"] = kept
        if not kept:
            self.drop("tools", "tool_choice")

    def apply_overrides(self, operation: str) -> None:
        self.drop(*self.destination.drop)  # again, for fields that a translation added
        if self.destination.override:
            self.fields = overridden(self.fields, self.destination, operation)
