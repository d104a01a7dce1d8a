"""One connection to a provider, whose end is reported only after the bytes that came before it."""

from collections.abc import Callable
from functools import partial

from aiohttp.client_proto import ResponseHandler


class OrderlyHandler(ResponseHandler):
    """When a connection ends, aiohttp drops the part of the body that is not yet read or not yet decompressed.

    Behind a slow client that can be the rest of a whole answer. Here the news waits until the body is used up.
    """

    _report_loss: Callable[[], None] | None = None

    def connection_lost(self, exc: BaseException | None) -> None:
        if self._has_unread_body():
            self.force_close()
            self._report_loss = partial(super().connection_lost, exc)
        else:
            super().connection_lost(exc)

    def resume_reading(self, resume_parser: bool = True) -> None:
        """The body calls this whenever a read leaves it low, and the parser then refills it if it can."""
        super().resume_reading(resume_parser)
        if self._report_loss and not self._has_unread_body():
            self._stop_waiting()

    def close(self) -> None:
        super().close()
        self._stop_waiting()

    def abort(self) -> None:
        super().abort()
        self._stop_waiting()

    def _has_unread_body(self) -> bool:
        body = self._payload
        return body is not None and not body.is_eof() and body._size > 0

    def _stop_waiting(self) -> None:
        if self._report_loss:
            self._loop.call_soon(self._report_loss)  # not at once, since the parser may be the caller
            self._report_loss = None
