"""Hands events to listeners, so that one listener's fault costs no other listener, event or request.

Every listener hears every event. So they tell the frequent ones by `type(event)`, as `isinstance` is slow on a Struct.
"""

import logging
from collections.abc import Callable, Iterable, Sequence

from gateway.events import Event

Listener = Callable[[Event, float], None]  # it is also given the wall-clock time of the event

_logger = logging.getLogger(__name__)


def tell(listeners: Iterable[Listener], batch: Sequence[tuple[Event, float]]) -> None:
    """Each listener hears the whole batch in turn, which keeps its code in the processor's caches."""
    for listen in listeners:
        for event, when in batch:
            try:
                listen(event, when)
            except Exception:
                _logger.exception("a listener failed on %s", type(event).__name__)
