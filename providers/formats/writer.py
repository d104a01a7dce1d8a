"""What every endpoint's writer shares: stop strings, tool call ids and citations."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import groupby

from providers.draft import MAX_ENFORCED_STOP_LENGTH, MAX_ENFORCED_STOPS, Draft
from providers.errors import InvalidResponseException
from providers.http.reader import Frame
from providers.neutral.history import new_call_id, portable_name
from providers.neutral.origins import Origins, has_random_id
from providers.neutral.types import (
    Answer,
    Citation,
    Conversation,
    Event,
    Finish,
    Media,
    Opaque,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    Usage,
)
from providers.wire import Json, field

WallClock = Callable[[], float]  # gives the Unix time


class StopStrings:
    """Enforces the stop strings that a provider had no room for, or saw only the end of."""

    def __init__(self, stops: list[str], *, sent: str = "", held: str = "") -> None:
        """A stop string may begin in the text so far: `sent`, which the client has, and then `held`."""
        self.hit: str | None = None
        self.stops = stops
        self.held = held
        self._longest = max(map(len, stops))
        self._sent = self._tail(sent)

    def filter(self, events: list[Event], *, last: bool) -> list[Event]:
        kept: list[Event] = []
        for event in events:
            if self.hit:
                break
            if type(event) is Text:
                self.held += event.text
                self._cut_at_stop()
                kept += self._release(keep=0 if self.hit else self._longest - 1)
            elif type(event) in (ToolCall, SignedReasoning, Thought, Media):  # which end a run of text
                kept += [*self._release(keep=0), event]
                self._sent = ""
            else:
                kept.append(event)
        return kept + self._release(keep=0) if last else kept

    def _cut_at_stop(self) -> None:
        """The first stop string to be complete wins, as in a model, so it does not matter how the text is split."""
        text = self._sent + self.held
        found = [stop for stop in self.stops if stop in text]
        if found:
            self.hit = min(found, key=lambda stop: (text.index(stop) + len(stop), -len(stop)))
            self.held = text[len(self._sent) : text.index(self.hit)]

    def _release(self, keep: int) -> list[Event]:
        cut = max(len(self.held) - keep, 0)
        released = self.held[:cut]
        self.held = self.held[cut:]
        if self._sent:
            self._sent = self._tail(self._sent + released)
        return [Text(released)] if released else []

    def _tail(self, text: str) -> str:
        return text[max(len(text) - self._longest + 1, 0) :]


class Writer(ABC):
    """Writes one answer, given in the neutral form, in the client's format."""

    def __init__(
        self, request: Json, conversation: Conversation, draft: Draft, *, created: float, wall_clock: WallClock
    ) -> None:
        self.request = request
        self.created = int(created)
        self.wall_clock = wall_clock
        self.model = draft.destination.model
        self.issuer = draft.destination.provider.name
        self.stored_id: str | None = None  # of a passed-through answer that its provider stores
        self.torn_ids: list[str] = []  # of passed-through reasoning items that its provider never finished
        self._leftover = b""
        self._conversation = conversation
        self._call_count = 0
        self._first_call: ToolCall | None = None  # kept only if its id is unique to this conversation
        self._first_arguments: list[str] = []
        self._citations: dict[Citation, None] = {}  # they wait for the end of the text that they belong to
        self.signed_reasoning: list[SignedReasoning] = []
        self._stops = StopStrings(draft.unsent_stops) if draft.unsent_stops else None
        self._tool_names = {portable_name(tool.name): tool.name for tool in conversation.tools}

    @property
    def stopped_by(self) -> str | None:
        """The stop string that ended the answer, where the gateway enforced it."""
        return self._stops.hit if self._stops else None

    @property
    def identifying_call(self) -> ToolCall | None:
        """The tool call by which this answer can be known again in a later turn, as the client got it."""
        call = self._first_call
        return ToolCall(call.id, call.name, "".join(self._first_arguments)) if call else None

    def origin_of(self, call: ToolCall) -> str:
        return Origins(self._conversation).of(len(self._conversation.turns), call)

    def whole(self, answer: Answer) -> Json:
        events: list[Event] = []
        for is_text, group in groupby(self._admit(answer.events, last=True), lambda event: type(event) is Text):
            run = list(group)
            events += [Text("".join(event.text for event in run if type(event) is Text))] if is_text else run
        return self._whole(Answer(events, self._finish(answer.finish), answer.usage))

    def write(self, events: list[Event]) -> bytes:
        leftover = self._leftover
        self._leftover = b""
        return leftover + b"".join(map(self._write, self._admit(events, last=False)))

    def end(self, finish: Finish, usage: Usage) -> bytes:
        return (
            self._leftover
            + b"".join(map(self._write, self._admit([], last=True)))
            + self._end(self._finish(finish), usage)
        )

    @abstractmethod
    def follow(self, frame: Frame) -> None:
        """Track a frame that reached the client as the provider wrote it, so that writing can resume after it.

        The reader has accepted the frame, so a field of an odd shape is skipped here and never raises.
        """

    def follow_run(self, text: str, last: Frame) -> None:
        """Track, all at once, frames that only added `text` to the text or reasoning of the frame before them."""
        self.follow(last)

    def take_back_space(self) -> int:
        """Drop the white space that ends the held text, and return its length. It may have begun a stop string."""
        if not self._stops:
            return 0
        held = self._stops.held
        self._stops.held = held.rstrip()
        return len(held) - len(self._stops.held)

    def hand_to(self, other: "Writer", said: str) -> None:
        """From here on, write for the provider that `other` was made for. `said` includes the text that is held."""
        self._leftover += self._close_reasoning()
        self.issuer = other.issuer
        self._tool_names = other._tool_names
        stops = self._stops_to_enforce_with(other)
        if stops:
            held = self._stops.held if self._stops else ""
            self._stops = StopStrings(stops, sent=said.removesuffix(held), held=held)

    def _stops_to_enforce_with(self, other: "Writer") -> list[str]:
        """A provider matches stop strings only in its own text, so it misses one that begins before the join."""
        asked = field(self.request, "stop") or field(self.request, "stop_sequences")
        stops = [
            stop
            for stop in (asked if isinstance(asked, list) else [asked])[:MAX_ENFORCED_STOPS]
            if isinstance(stop, str) and 0 < len(stop) <= MAX_ENFORCED_STOP_LENGTH
        ]
        stops += [stop for writer in (self, other) if writer._stops for stop in writer._stops.stops]
        return list(dict.fromkeys(stops))

    def _close_reasoning(self) -> bytes:
        """One provider's unfinished reasoning must not run on into another's."""
        return b""

    @abstractmethod
    def _whole(self, answer: Answer) -> Json: ...

    @abstractmethod
    def _write(self, event: Event) -> bytes: ...

    @abstractmethod
    def _end(self, finish: Finish, usage: Usage) -> bytes: ...

    def _admit(self, events: list[Event], *, last: bool) -> list[Event]:
        admitted: list[Event] = []
        for event in self._stops.filter(events, last=last) if self._stops else events:
            if type(event) is Citation:
                self._citations[event] = None
                continue
            if type(event) is Opaque and event.lost:
                raise _cannot_carry(event.lost)
            if type(event) is Media and not self._can_carry(event):
                raise _cannot_carry("an image")
            if type(event) is SignedReasoning:
                self.signed_reasoning.append(event)
            elif type(event) is ToolArguments and self._call_count == 1:
                self._first_arguments.append(event.text)
            admitted.append(self._admit_call(event) if type(event) is ToolCall else event)
        return admitted

    def _can_carry(self, image: Media) -> bool:
        return False

    def _take_citations(self) -> list[Citation]:
        citations = list(self._citations)
        self._citations.clear()
        return citations

    def _admit_call(self, given: ToolCall) -> ToolCall:
        """Reasoning is remembered under the first call's id, so one that may recur is replaced."""
        self._call_count += 1
        call = ToolCall(given.id, self._tool_names.get(given.name, given.name), given.arguments)
        if self._call_count > 1:
            return call
        self._first_arguments.append(call.arguments)
        if has_random_id(given):
            self._first_call = call
        elif self.signed_reasoning:
            call = ToolCall(new_call_id(), call.name, call.arguments)
            self._first_call = call
        return call

    def _finish(self, finish: Finish) -> Finish:
        return "stop" if self.stopped_by else finish


def _cannot_carry(what: str) -> InvalidResponseException:
    reason = f"the answer holds {what}, which this endpoint's format cannot carry"
    return InvalidResponseException(reason, provider_status=200, scope="request")
