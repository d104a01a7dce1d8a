"""What every endpoint's writer shares: stop strings, tool call ids and citations."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import groupby

from providers.draft import Draft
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
from providers.wire import Json

WallClock = Callable[[], float]  # gives the Unix time


class StopStrings:
    """Enforces the stop strings that a provider had no room for."""

    def __init__(self, stops: list[str]) -> None:
        self.hit: str | None = None
        self._stops = stops
        self._longest = max(map(len, stops))
        self._held = ""

    def filter(self, events: list[Event], *, last: bool) -> list[Event]:
        kept: list[Event] = []
        for event in events:
            if self.hit:
                break
            if type(event) is Text:
                self._held += event.text
                self._cut_at_stop()
                kept += self._release(keep=0 if self.hit else self._longest - 1)
            elif type(event) in (ToolCall, SignedReasoning, Thought, Media):  # which end a run of text
                kept += [*self._release(keep=0), event]
            else:
                kept.append(event)
        return kept + self._release(keep=0) if last else kept

    def _cut_at_stop(self) -> None:
        """The first stop string to be complete wins, as in a model, so it does not matter how the text is split."""
        found = [stop for stop in self._stops if stop in self._held]
        if found:
            self.hit = min(found, key=lambda stop: (self._held.index(stop) + len(stop), -len(stop)))
            self._held = self._held[: self._held.index(self.hit)]

    def _release(self, keep: int) -> list[Event]:
        cut = max(len(self._held) - keep, 0)
        released = self._held[:cut]
        self._held = self._held[cut:]
        return [Text(released)] if released else []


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

        The reader has accepted the frame, so a field of an odd shape is passed over here and never raises.
        """

    def follow_run(self, text: str, last: Frame) -> None:
        """Track, all at once, frames that only added `text` to the text or reasoning of the frame before them."""
        self.follow(last)

    def hand_to(self, other: "Writer") -> None:
        """From here on, write for the provider that `other` was made for."""
        self._leftover += self._close_reasoning()
        self.issuer = other.issuer
        self._stops = other._stops
        self._tool_names = other._tool_names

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
        admitted = self._stops.filter(events, last=last) if self._stops else list(events)
        for index, event in enumerate(admitted):
            if type(event) is Citation:
                self._citations[event] = None
            elif type(event) is Opaque and event.lost:
                raise _cannot_carry(event.lost)
            elif type(event) is Media and not self._can_carry(event):
                raise _cannot_carry("an image")
            elif type(event) is SignedReasoning:
                self.signed_reasoning.append(event)
            elif type(event) is ToolCall:
                admitted[index] = self._admit_call(event)
            elif type(event) is ToolArguments and self._call_count == 1:
                self._first_arguments.append(event.text)
        return [event for event in admitted if type(event) is not Citation]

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
