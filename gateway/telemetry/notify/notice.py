"""One piece of news, and the message that carries one or more of them."""

import re

from msgspec import Struct

from gateway.routes import digest
from gateway.telemetry.encodable import valid_text
from providers.wire import Json

MAX_LINE_CHARACTERS = 400
MAX_TEXT_CHARACTERS = 1900  # Discord refuses over 2,000

# Look-alikes, because each chat service has its own escapes and shows those of the others.
_LOOK_ALIKES = str.maketrans(
    {
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "&": "\N{FULLWIDTH AMPERSAND}",
        "[": "(",
        "]": ")",
    }
)
_DOT_IN_HOST_NAME = re.compile(r"\.(?=[^\W\d_]{2})")


class Notice(Struct, frozen=True, kw_only=True):
    key: str  # of all notices with one key, from any worker or replica, one is sent
    remember_seconds: float  # after which the key can be sent again
    event: str
    text: str
    fields: Json = {}
    topic: str = ""  # after a message on a topic, further notices on it are saved up for a while


def message(notices: list[Notice]) -> Json:
    return {
        "text": _text(notices),
        "id": digest(ascii(notices)),  # the same in each retry
        "notices": [{"event": notice.event, **notice.fields} for notice in notices],
    }


def inert(text: str) -> str:
    """One line that mentions nobody and links to nothing."""
    line = " ".join(valid_text(text[:MAX_LINE_CHARACTERS]).split())
    line = line.translate(_LOOK_ALIKES).replace("://", ": //")
    return _DOT_IN_HOST_NAME.sub("\N{ONE DOT LEADER}", line)


def _text(notices: list[Notice]) -> str:
    lines: list[str] = []
    room = MAX_TEXT_CHARACTERS
    for notice in notices:
        line = inert(notice.text)
        room -= len(line) + 1
        if room < 0:
            lines.append(f"And {len(notices) - len(lines)} more.")
            break
        lines.append(line)
    return "\n".join(lines)
