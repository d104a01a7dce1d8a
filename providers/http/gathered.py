"""A stream's output, gathered so that it can be judged at its end as a plain answer is."""

from providers.http.reader import StreamReader
from providers.neutral.types import Answer, Event, Media, Opaque, Text, ToolArguments, ToolCall

MAX_TEXT_BYTES = 2**20
MAX_CALLS = 1000


class Gathered:
    def __init__(self, reader: StreamReader) -> None:
        self._reader = reader
        self._text = bytearray()
        self._last_run_start = 0
        self._is_in_text = False
        self._call_names: list[str] = []
        self._holds_more = False  # than text and calls, or than is kept of them

    def add(self, event: Event) -> None:
        if type(event) is Text:
            if not self._is_in_text:
                self._is_in_text, self._last_run_start = True, len(self._text)
            if len(self._text) < MAX_TEXT_BYTES:
                self._text += event.text.encode()
            else:
                self._holds_more = True
            return
        self._is_in_text = False
        if type(event) is ToolArguments:
            self._reader.arguments.add(event.text)
        elif type(event) is ToolCall and len(self._call_names) < MAX_CALLS:
            self._call_names.append(event.name)
            self._reader.arguments.add(event.arguments)
        elif isinstance(event, Opaque | Media | ToolCall):
            self._holds_more = True

    def answer(self) -> Answer:
        reader, start = self._reader, self._last_run_start
        events: list[Event] = [Text(run.decode()) for run in (self._text[:start], self._text[start:]) if run]
        arguments = reader.arguments.ending if reader.finish == "length" else ""
        events += [ToolCall("", name, arguments) for name in self._call_names]
        return Answer([*events, Opaque()] if self._holds_more else events, reader.finish or "stop", reader.usage)
