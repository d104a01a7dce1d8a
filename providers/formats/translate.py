"""Takes a conversation in the neutral form to one destination's format."""

from functools import partial

from msgspec.structs import replace

from providers.destination import Destination
from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.wire_format import WireFormat
from providers.neutral.cache import with_marks
from providers.neutral.history import is_filled, portable_name, system_as_notes, tidy
from providers.neutral.origins import Origins
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Conversation, Media, Part, SignedReasoning, Text, Thought, Turn, WebSearch


def translate(
    conversation: Conversation,
    destination: Destination,
    wire_format: WireFormat,
    reasoning_filter: ReasoningFilter,
    *,
    stream: bool,
) -> Draft:
    origins = Origins(conversation)
    keeps_system_role = wire_format.system_turns and destination.server.late_system_messages
    turns: list[Turn] = []
    for index, turn in enumerate(conversation.turns):
        if turn.role == "user":
            turns.append(turn if keeps_system_role else Turn("user", system_as_notes(turn.parts)))
            continue
        parts = reasoning_filter.with_recalled(turn.parts, partial(origins.of, index))
        usable = _usable_parts(parts, destination, wire_format, reasoning_filter)
        turns += [Turn("assistant", usable)] if wire_format.assistant_media else _media_moved_to_user(usable)
    search = conversation.web_search
    fitted = replace(
        conversation,
        web_search=None if search and search.is_offline else search,  # a live one would show its queries to the web
        system=[part for part in conversation.system if is_filled(part)],
        turns=tidy(turns),
        tools=[replace(tool, name=portable_name(tool.name)) for tool in conversation.tools],
        stop=[stop for stop in conversation.stop if stop],
        forced_tool=conversation.forced_tool and portable_name(conversation.forced_tool),
    )
    if destination.profile.is_claude:
        fitted = with_marks(fitted)
    draft = Draft(destination, fields={}, dropped=list(conversation.ignored), is_translated=True)
    wire_format.encode(fitted, draft, stream)
    for kind in conversation.hosted_tools:
        if kind not in draft.hosted_tools or conversation.tool_choice != "auto":
            raise UntranslatableException(f"this provider cannot run {kind} as the request asks")
    if search and not draft.searches_web:
        _forgo_web_search(search, fitted, draft)
    return draft


def _forgo_web_search(search: WebSearch, conversation: Conversation, draft: Draft) -> None:
    """Agents offer a search beside their own tools in every turn, and work without it. Other requests rest on it."""
    is_only_tool = not conversation.tools and conversation.tool_choice != "none"
    if search.is_forced or is_only_tool:
        raise UntranslatableException("the request rests on web_search, which this provider does not have")
    draft.dropped.append("tools.web_search")


def _media_moved_to_user(parts: list[Part]) -> list[Turn]:
    """An assistant's turn, for a format in which only the user's can hold images and files."""
    media = [part for part in parts if type(part) is Media]
    if not media:
        return [Turn("assistant", parts)]
    said = [Text("[Attachment]") if type(part) is Media else part for part in parts]
    return [Turn("assistant", said), Turn("user", [Text("Attached to the assistant's last message:"), *media])]


def _usable_parts(
    parts: list[Part], destination: Destination, wire_format: WireFormat, reasoning_filter: ReasoningFilter
) -> list[Part]:
    """An assistant's turn without the reasoning that this provider can't use. Reasoning alone makes no turn."""
    kept: list[Part] = []
    has_content = False
    for part in parts:
        if type(part) is SignedReasoning:
            wanted = reasoning_filter.admits(part, wire_format.reasoning_label)
        elif type(part) is Thought:
            wanted = wire_format.name == "chat" and destination.needs_reasoning_content
        else:
            wanted = is_filled(part)
            has_content |= wanted
        if wanted:
            kept.append(part)
    return kept if has_content else []
