"""Takes a conversation in the neutral form to one destination's format."""

from functools import partial

from msgspec.structs import replace

from providers.errors import UntranslatableException
from providers.formats.chat import CHAT
from providers.formats.converse import CONVERSE
from providers.formats.gemini import GEMINI
from providers.formats.messages import MESSAGES
from providers.formats.wire_format import WireFormat
from providers.neutral.history import is_filled, portable_name, tidy
from providers.neutral.origins import Origins
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Conversation, Media, Part, SignedReasoning, Thought, Tool, ToolCall, Turn
from providers.provider import Destination, Draft
from providers.wire import text

WIRE_FORMATS = {
    "openai": CHAT,
    "azure": CHAT,
    "anthropic": MESSAGES,
    "gemini": GEMINI,
    "vertex": GEMINI,
    "bedrock": CONVERSE,
}


def translate(
    conversation: Conversation, destination: Destination, signed_reasoning: ReasoningFilter, stream: bool
) -> Draft:
    wire_format = WIRE_FORMATS[destination.provider.type]
    origins = Origins(conversation)
    turns = list(conversation.turns)
    for index, turn in enumerate(turns):
        if turn.role == "assistant":
            parts = signed_reasoning.with_recalled(turn.parts, partial(origins.of, index))
            turns[index] = Turn("assistant", _own_parts(parts, destination, wire_format, signed_reasoning))
    fitted = replace(
        conversation,
        system=[part for part in conversation.system if is_filled(part)],
        turns=tidy(turns),
        tools=[replace(tool, name=portable_name(tool.name)) for tool in conversation.tools],
        stop=[stop for stop in conversation.stop if text(stop)],
        forced_tool=conversation.forced_tool and portable_name(conversation.forced_tool),
    )
    if not fitted.tools and wire_format is MESSAGES:
        # It reads tool calls in the history only beside their definitions.
        fitted.tools, fitted.tool_choice = _tools_in_history(fitted.turns), "none"
    draft = Draft(destination, {}, list(conversation.ignored), is_translated=True)
    wire_format.encode(fitted, draft, stream)
    return draft


def _tools_in_history(turns: list[Turn]) -> list[Tool]:
    names = dict.fromkeys(part.name for turn in turns for part in turn.parts if type(part) is ToolCall)
    return [Tool(name, None, {}) for name in names]


def _own_parts(
    parts: list[Part], destination: Destination, wire_format: WireFormat, signed_reasoning: ReasoningFilter
) -> list[Part]:
    """Keep of an assistant turn's reasoning only what this provider can use."""
    kept: list[Part] = []
    speaks = False
    for part in parts:
        if type(part) is Media and wire_format is not GEMINI:  # whose models draw, and edit what they drew
            raise UntranslatableException("an assistant message holds media")
        if type(part) is SignedReasoning:
            wanted = signed_reasoning.admits(part, wire_format.name)
        elif type(part) is Thought:
            wanted = destination.provider.quirks.needs_reasoning_content
        else:
            wanted = is_filled(part)
            speaks |= wanted
        if wanted:
            kept.append(part)
    return kept if speaks else []
