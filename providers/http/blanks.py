"""A model that is held to a JSON grammar can get stuck on white space, which the grammar allows without end."""

import re

from providers.errors import InvalidResponseException

BLANKS_AT_THE_CAP = 128
LONGEST_RUN = 1024  # far more than any indent
LONGEST_RUN_IN_A_STRING = 65_536

_ESCAPE = re.compile(r"\\.", re.DOTALL)


def ends_in_blanks(json_text: str) -> bool:
    """For JSON that the output cap has cut. Blanks inside a string may be meant."""
    return len(json_text) - len(json_text.rstrip()) >= BLANKS_AT_THE_CAP and not _ends_in_string(json_text)


def _ends_in_string(json_text: str) -> bool:
    return _ESCAPE.sub("", json_text).count('"') % 2 == 1


class StreamedArguments:
    """The arguments of a stream's tool calls, one call after another. It raises where blanks show no end."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._run = 0

    @property
    def ending(self) -> str:
        """Enough of the text for `ends_in_blanks`."""
        return "".join(self._pieces)

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        if piece.isspace():
            self._run += len(piece)
            if self._run >= LONGEST_RUN:
                self._judge_run()
        elif piece:
            self._run = 0

    def _judge_run(self) -> None:
        if self._run >= LONGEST_RUN_IN_A_STRING or not _ends_in_string(self.ending):
            raise InvalidResponseException("a tool call ran on in blanks", provider_status=200)
        self._pieces = ['"']  # all that matters of the text so far, so that none is read twice
