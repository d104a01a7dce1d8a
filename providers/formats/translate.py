"""Takes a conversation in the neutral form to one destination's format.

These are the repairs that a request gets on its way, here and in each format's own modules. Each is deterministic, so a
provider sees the same prefix in every turn and its prompt cache keeps working.

- Tool-call ids: An id that is too long, has odd characters or is reused becomes a nine-character hash.
- Tool names: An invalid name gets an alias, which is turned back in the answer.
- Tool declarations: Custom and namespaced Responses tools, in `tools` or an `additional_tools` item, become functions
  and are turned back in the answer.
- A forced tool call: A model that cannot be forced (Claude from 5.1, but for Haiku; Llama on Bedrock) is told to make
  the call, at the end of its system prompt. An answer without the call is an `invalid_response`.
- Tools that the client runs: Anthropic's `bash`, `text_editor`, `memory` and `computer`, and OpenAI's `shell`,
  `local_shell` and `apply_patch`, become functions and are turned back in the answer. A namespace's description goes
  with its first tool.
- Tool results: They follow their calls, in order. A missing one is reported to the model as missing; one with no call
  becomes text.
- Empty text, role order: Blank blocks are removed, and turns of one role are merged.
- System messages: Those at the start are the system prompt. A later one stays in place: as a system message at OpenAI,
  and elsewhere in the user's turn, inside `<system-message>`.
- A system message's settings: Where the model lacks them, its effort becomes the request's, its tool changes are made
  to `tools`, and a message past its `clear_at` is removed.
- Past hosted steps: A search, code run, MCP call or any other item that only its vendor knows becomes text in place,
  without its encrypted fields. If it is only encrypted (OpenAI's `compaction`) or is an attachment of an unknown kind,
  the target is skipped.
- An assistant's images: Where only the user can send them, they follow in the user's turn.
- Deferred tools: They are sent whole, with any that a past tool search found. A hosted search tool is left out; one
  that the client runs becomes a function, and is turned back in the answer.
- Legacy `functions`: They become tools, and the answer has one `function_call`.
- Cache marks: A mark on the request, a message, an attachment or a call moves to the nearest text or tool result at or
  before it, with its `ttl`.
- A final assistant message: A prefill where the model takes one; otherwise followed by an instruction to carry on.
- Schemas: Keywords outside a vendor's strict subset move into the description. Where a schema that is not strict cannot
  be enforced, it becomes an instruction. A strict tool past Claude's limits is sent as not strict; a required output
  format skips that target. An array gets `items` for OpenAI.
- Output cap: Renamed, lowered to the model's maximum, and supplied where one is required (at most 32,000).
- Sampling: Temperature is lowered to the vendor's range; what a model rejects while it reasons is left out.
- Stop strings: Those beyond the model's limit, which can be none, are enforced by the gateway.
- Thinking: Effort and budgets are converted, to the nearest level that the model has. A cap of 1,024 or less turns
  Claude 5's unasked thinking off or down. A thinking budget is left off in a tool loop that another provider began, and
  a `clear_thinking` edit goes with it. Older OpenAI models get no `reasoning.context`.
- Phases: For GPT-5.3 and later, a translated assistant message is `commentary` if its turn calls a tool, and otherwise
  `final_answer`.
- Images: The type is read from the bytes. A chat `video_url` is translated only for Gemini.
- Open models: Kimi and DeepSeek get `reasoning_content` on past tool calls, and Qwen 3.5 and later one system message.
- Streamed tool calls: They get consecutive indexes, distinct ids, a name and id sent once, and the finish reason
  `tool_calls`.
"""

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
