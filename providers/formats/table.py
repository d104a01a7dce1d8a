"""Every format that a request can be translated into, by the name that vendors give it."""

from providers.destination import Destination
from providers.formats.chat import CHAT
from providers.formats.converse import CONVERSE
from providers.formats.gemini import GEMINI
from providers.formats.messages import MESSAGES
from providers.formats.responses import RESPONSES
from providers.formats.responses.choice import Need, need_for_responses
from providers.formats.wire_format import WireFormat
from providers.neutral.types import Conversation

WIRE_FORMATS = {wire_format.name: wire_format for wire_format in (CHAT, RESPONSES, MESSAGES, GEMINI, CONVERSE)}
_MAX_CHAT_TOOLS = 128


def choose_format(destination: Destination, conversation: Conversation) -> WireFormat:
    """The format to translate into: the destination's usual one, unless Responses serves the conversation better."""
    is_beyond_chat = conversation.hosted_tools or len(conversation.tools) > _MAX_CHAT_TOOLS
    if is_beyond_chat and "responses" in destination.wire_formats:
        return RESPONSES
    need = need_for_responses(
        destination,
        has_tools=bool(conversation.tools),
        effort=conversation.effort,
        searches_web=conversation.web_search is not None,
    )
    return WIRE_FORMATS[destination.wire_formats[0]] if need is Need.NONE else RESPONSES
