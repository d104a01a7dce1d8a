"""Which of a backup's events the client gets, after what it has seen of another provider's answer."""

from typing import Protocol

from gateway.admission.capacity import Lease
from gateway.proxy.streaming.seam import Seam
from providers.neutral.types import Citation, Event, SignedReasoning, Text, Thought, ToolArguments, ToolCall


class Splice(Protocol):
    @property
    def holds_text(self) -> bool:
        """Whether it keeps back text that may belong before the backup's tool calls."""

    def admit(self, events: list[Event], *, last: bool) -> list[Event]: ...


class RestOfAnswer:
    """All that the client has not seen yet. After only reasoning, that is the backup's whole answer."""

    def __init__(self, said: str, *, prefilled: bool) -> None:
        self._seam = Seam(said, prefilled=prefilled)
        self._takes_reasoning = not said  # it has no place in mid-sentence

    @property
    def holds_text(self) -> bool:
        return self._seam.holds_text

    def admit(self, events: list[Event], *, last: bool) -> list[Event]:
        admitted: list[Event] = []
        for event in events:
            if type(event) is Text:
                admitted.append(Text(self._seam.feed(event.text)))
            elif isinstance(event, ToolCall | ToolArguments):
                admitted += [Text(self._seam.flush()), event]
            elif self._takes_reasoning or not isinstance(event, Thought | SignedReasoning):
                admitted.append(event)
        if last:
            admitted.append(Text(self._seam.flush()))
        return [event for event in admitted if event != Text("")]


class CallsOnly:
    """The client has the text that led up to a tool call. The backup's own text is used only if it makes no call."""

    holds_text = False

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._text: list[Text] = []
        self._citations: list[Citation] = []
        self._has_call = False

    def admit(self, events: list[Event], *, last: bool) -> list[Event]:
        admitted: list[Event] = []
        for event in events:
            if type(event) is Text:
                self._lease.hold(len(event.text))
                self._text.append(event)
            elif type(event) is Citation:
                self._citations.append(event)
            elif not isinstance(event, Thought | SignedReasoning):
                self._has_call = self._has_call or type(event) is ToolCall
                admitted.append(event)
        if last and self._text and not self._has_call:
            paragraph = "".join(piece.text for piece in self._text).lstrip("\n")
            admitted += [Text(f"\n\n{paragraph}"), *self._citations]
        return admitted
