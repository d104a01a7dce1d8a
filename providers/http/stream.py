"""A provider's stream, read frame by frame until its format says that it is whole."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from providers.errors import (
    GatewayError,
    InvalidResponseException,
    NoAnswerException,
    ProviderConnectionException,
    ProviderTimeoutException,
)
from providers.errors.fault import ReportedError
from providers.http.gathered import Gathered
from providers.http.reader import Frame, StreamReader
from providers.http.transport import NETWORK_ERRORS, Exchange
from providers.neutral.types import (
    Answer,
    Event,
    Progress,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    Usage,
    only_refuses,
    says_something,
)
from providers.wire import MALFORMED_ERRORS

MAX_HELD_BYTES = 64 * 2**20
TRAILER_TIMEOUT = 2.0
# Vendors send only keep-alives while a model composes a long tool argument, and may send nothing while it reasons.
# That may last this many timeouts.
PATIENCE_FACTOR = 10

# Outside a run of text, a longer pause may be a model that thinks, composes a call or waits for a hosted tool.
PAUSE_OUTSIDE_TEXT = 1.0
CHARACTERS_PER_PIECE = 4

_WRITTEN = (Text, Thought, ToolArguments)
_BEFORE_THE_ANSWER = (Progress, Thought, SignedReasoning)


class ProviderStream:
    """Frames from the finish reason on are withheld until the stream is whole, so a broken one never looks ended."""

    def __init__(self, exchange: Exchange, reader: StreamReader, judge_empty: Callable[[Usage], None]) -> None:
        """`judge_empty` raises unless this request may end normally with nothing said."""
        self.reader = reader
        self._judge_empty = judge_empty
        self.judge_whole: Callable[[Answer], None] | None = None  # it raises to have the stream fail
        self.answer: Answer | None = None  # once it is whole
        self._gathered = Gathered(reader)
        self._has_output = False
        self.redact = exchange.redact
        self._exchange = exchange
        self._content = exchange.response.content
        self._loop = asyncio.get_running_loop()
        self._opened_at = self._loop.time()
        self._ready: list[Frame] = []
        self._ending: list[Frame] = []
        self._held_bytes = 0
        self._error: GatewayError | None = None
        self._timeout = 0.0
        self._timed_out: GatewayError | None = None
        self._without_output = 0.0
        self._earlier_pauses = 0.0
        self._is_in_text = False
        self._pings_count_as_life = True
        self._spares_reasoning = False
        self._last_output: Event | None = None
        self._waiting_since: float | None = None
        self._watchdog: asyncio.TimerHandle | None = None

    @property
    def drained(self) -> bool:
        """Whether the stream is whole and all of it has been read."""
        return self.reader.whole and not (self._ready or self._error)

    @property
    def pause(self) -> float:
        """The time spent waiting for the provider since its last output. One that may have a reason counts little."""
        waiting = 0 if self._waiting_since is None else self._loop.time() - self._waiting_since
        pause = self._without_output + waiting
        return pause if self._is_in_text else min(pause, PAUSE_OUTSIDE_TEXT)

    @property
    def seconds_flowing(self) -> float:
        """All its pauses since its first output."""
        return self._earlier_pauses + self.pause

    @property
    def characters(self) -> int:
        """Some formats give no text for the pieces of a call, and a piece is about a token."""
        return max(self.reader.output_characters, CHARACTERS_PER_PIECE * self.reader.output_pieces)

    @property
    def opens_with_refusal(self) -> bool:
        """Ask before the first `read`."""
        return only_refuses([event for frame in self._ready for event in frame.events], self.reader.finish)

    async def first_output(
        self, timeout: float, timed_out: ProviderTimeoutException, *, spares_reasoning: bool
    ) -> None:
        """Read up to the first real output, for as long as the caller allows. `timeout` bounds each later silence."""
        self._spares_reasoning = spares_reasoning
        seen = 0
        while True:
            await self._pump()
            fresh = self._ready[seen:]
            seen = len(self._ready)
            if any(type(event) is not Progress for frame in fresh for event in frame.events):
                break
            if self._error:
                raise self._error
            if self.reader.whole:
                return
            self._hold(sum(len(frame.raw) for frame in fresh))
        if not (self.reader.whole or self._watchdog):
            self._watch(timeout, timed_out)

    async def read(self) -> list[Frame]:
        """Return the next frames. Those that came before a fault come before its error."""
        while not self._ready:
            if self._error:
                raise self._error
            if self.reader.whole:
                break
            await self._pump()
        frames = self._ready
        self._ready = []
        return frames

    async def skip_to_end(self, seconds: float) -> None:
        """Read on for at most this long, only so that the reader sees the usage."""
        self._let_go_of_request()
        self._judge_empty = lambda _: None  # it refers to the request too
        with contextlib.suppress(TimeoutError, GatewayError):
            async with asyncio.timeout(seconds):
                while not self.drained:
                    await self.read()

    def close(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._let_go_of_request()
        if self.reader.whole and not self._content.is_eof():
            # The last bytes usually follow at once, and they return the connection to the pool.
            self._loop.call_later(1, self._exchange.response.close)
        else:
            self._exchange.response.close()

    def _let_go_of_request(self) -> None:
        self.judge_whole = self.reader.on_background = None

    async def _pump(self) -> None:
        reader = self.reader
        # Only time spent here is the provider's silence: a slow client must not count against it.
        started = self._waiting_since = self._loop.time()
        try:
            data = await self._content.readany()
        except (*NETWORK_ERRORS, ProviderTimeoutException, RuntimeError) as error:
            # aiohttp raises RuntimeError if the connection closed while nobody was waiting on it.
            error.__traceback__ = None  # the reader keeps the error, and these frames would keep the whole request
            if not reader.lacks_only_trailer:
                self._error = error if isinstance(error, GatewayError) else _broken()
                return
            data = b""
        self._waiting_since = None
        self._without_output += self._loop.time() - started
        try:
            if data:
                self._take(reader.feed(data))
            else:
                if not self._content.exception():
                    self._take(reader.flush())
                self._take(reader.end())
            if reader.whole and reader.finish == "stop" and not self._has_output:
                self._judge_empty(reader.usage)
            if reader.whole:
                self.answer = self._gathered.answer()
                if self.judge_whole:
                    self.judge_whole(self.answer)
        except NoAnswerException as error:
            self._error, self._ready = error, []  # the less the client has seen, the more can be saved
        except ReportedError as reported:
            self._error = self._exchange.error(reported.payload)
        except GatewayError as error:
            self._error = error
        except MALFORMED_ERRORS:
            self._error = InvalidResponseException("a stream event is corrupt", provider_status=200)
        else:
            if reader.whole:
                self._ready += self._ending

    def _take(self, frames: Iterator[Frame]) -> None:
        for frame in frames:
            if frame.events:
                self._note_output(frame.events)
            if self.reader.finish is None:
                self._ready.append(frame)
            else:
                self._ending.append(frame)
                self._hold(len(frame.raw))
        if self._ending and not self.reader.whole and self.reader.lacks_only_trailer:
            self._pings_count_as_life = False
            self._watch(TRAILER_TIMEOUT, ProviderTimeoutException("the stream's end marker never came"))

    def _note_output(self, events: list[Event]) -> None:
        reader, last, pause = self.reader, events[-1], self._without_output
        if self._last_output is not None:
            self._earlier_pauses += pause if self._is_in_text or pause < PAUSE_OUTSIDE_TEXT else PAUSE_OUTSIDE_TEXT
        self._is_in_text = type(last) is Text
        self._without_output = 0.0
        self._has_output = self._has_output or says_something(events)
        if reader.seconds_to_answer is None and not isinstance(last, _BEFORE_THE_ANSWER):
            reader.seconds_to_answer = self._loop.time() - self._opened_at
        if type(last) is not Progress:
            self._last_output = last
        for event in events:
            self._gathered.add(event)
            if isinstance(event, _WRITTEN):
                reader.output_pieces += 1
                reader.output_characters += len(event.text)

    def _hold(self, size: int) -> None:
        self._held_bytes += size
        if self._held_bytes > MAX_HELD_BYTES:
            raise InvalidResponseException(f"the stream sent over {MAX_HELD_BYTES // 2**20} MB that is not output")

    def _watch(self, timeout: float, timed_out: ProviderTimeoutException) -> None:
        """One timer serves the whole stream."""
        self._timeout = timeout
        self._timed_out = timed_out
        self._check_silence()

    def _check_silence(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        waiting = 0 if self._waiting_since is None else self._loop.time() - self._waiting_since
        longest_pause = self._timeout * (PATIENCE_FACTOR if self._pings_count_as_life else 1)
        is_reasoning = self._spares_reasoning and isinstance(self._last_output, Thought | SignedReasoning)
        longest_silence = longest_pause if is_reasoning else self._timeout
        left = min(longest_silence, longest_pause - self._without_output) - waiting
        if left > 0:
            self._watchdog = self._loop.call_later(max(min(left, self._timeout), 0.005), self._check_silence)
        elif self._timed_out and not self._content.is_eof():
            self._content.set_exception(self._timed_out)


def _broken() -> ProviderConnectionException:
    return ProviderConnectionException("the connection broke during the stream", provider_status=200)
