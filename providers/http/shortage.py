"""Tells a call that failed for this machine's lack of descriptors, memory or ports from a provider's failure."""

import errno
import os
import socket

from providers.errors import GatewayBusyException, NoLocalAddressException

_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_MAX_CAUSES = 10


def own_shortage(error: BaseException) -> GatewayBusyException | None:
    """Resolvers, TLS and credential libraries can hide the cause, so we also see whether a socket can be had."""
    numbers = [*_error_numbers(error), _socket_error_number()]
    for number in _EXHAUSTED:
        if number in numbers:
            return GatewayBusyException(f"The gateway cannot open a connection: {os.strerror(number)}")
    if errno.EADDRNOTAVAIL in numbers:
        return NoLocalAddressException("The gateway has no local address or port free for this provider")
    return None


def _error_numbers(error: BaseException | None) -> list[int | None]:
    numbers: list[int | None] = []
    while error and len(numbers) < _MAX_CAUSES:
        numbers.append(error.errno if isinstance(error, OSError) else None)
        error = error.__cause__ or error.__context__
    return numbers


def _socket_error_number() -> int | None:
    try:
        socket.socket().close()
    except OSError as error:
        return error.errno
    return None
