"""Every format that a request can be translated into, by the name that vendors give it."""

from providers.destination import Destination
from providers.formats.chat import CHAT
from providers.formats.converse import CONVERSE
from providers.formats.gemini import GEMINI
from providers.formats.messages import MESSAGES
from providers.formats.wire_format import WireFormat

WIRE_FORMATS = {wire_format.name: wire_format for wire_format in (CHAT, MESSAGES, GEMINI, CONVERSE)}


def choose_format(destination: Destination) -> WireFormat:
    """The format to translate into: the first of the destination's that the gateway can write."""
    return next(WIRE_FORMATS[name] for name in destination.wire_formats if name in WIRE_FORMATS)
