"""What a stream sends while it has no output, so that clients and load balancers hold on."""

COMMENT = b": keep-alive\n\n"


class Heartbeat:
    """A comment serves clients that time the bytes on the socket, and no SDK shows it to the program."""

    def __init__(self, frame: bytes = COMMENT) -> None:
        self._frame = frame

    def beat(self, last_sent: bytes) -> bytes:
        return self._frame

    def fit(self, output: bytes) -> bytes:
        """Whole frames that follow a beat, as the client is to get them."""
        return output
