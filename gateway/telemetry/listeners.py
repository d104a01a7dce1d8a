"""Hands an event to listeners, so that one listener's fault costs no other listener or request."""

import logging
from collections.abc import Callable, Iterable

from gateway.events import Event

Listener = Callable[[Event, float], None]  # it is also given the wall-clock time of the event

_logger = logging.getLogger(__name__)


def tell(listeners: Iterable[Listener], event: Event, when: float) -> None:
    for listen in listeners:
        try:
            listen(event, when)
        except Exception:
            _logger.exception("a listener failed on %s", type(event).__name__)
