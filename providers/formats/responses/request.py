"""The neutral form as a Responses request. Nothing is stored, so reasoning goes back and forth encrypted."""

from collections.abc import Iterator, Sequence

from providers.destination import Destination
from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.responses.fitting import ENCRYPTED_REASONING, fit_settings
from providers.neutral import schemas
from providers.neutral.history import framed, result_text, runs_by_role
from providers.neutral.types import (
    Conversation,
    Format,
    Media,
    Part,
    SignedReasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    WebSearch,
)
from providers.profiles.efforts import LEVELS
from providers.wire import Json, present

_FORCED_SEARCH = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "web_search"}]}


def encode(conversation: Conversation, draft: Draft, stream: bool) -> None:
    destination = draft.destination
    draft.limit_stops(conversation.stop, 0)
    draft.fields = conversation.sampling | present(
        model=destination.model,
        input=list(_input(conversation, destination)),
        max_output_tokens=conversation.max_tokens,
        store=False,
        stream=stream or None,
    )
    draft.drop("top_k", "seed", "presence_penalty", "frequency_penalty")
    if conversation.format:
        draft.fields["text"] = {"format": _format(conversation.format, draft)}
    if conversation.tools or conversation.web_search or conversation.hosted_tools:
        _add_tools(conversation, draft)
    if destination.profile.openai_reasoning:
        draft.fields["include"] = [ENCRYPTED_REASONING]
    if conversation.effort:
        is_named_level = conversation.effort in LEVELS and not conversation.thinking_budget
        draft.fields["reasoning"] = {"effort": conversation.effort if is_named_level else conversation.plain_effort}
    fit_settings(draft)


def _input(conversation: Conversation, destination: Destination) -> Iterator[Json]:
    system = [part.text for part in conversation.system]
    if conversation.format and not conversation.format.schema:
        # JSON mode demands that the input names it, and `instructions` do not count.
        system.append(schemas.as_instruction(conversation.format))
    if system:
        yield {"role": "system", "content": "\n\n".join(system)}
    for turn in framed(conversation.turns, destination.prefill):
        if turn.role == "user":
            yield from _user(turn.parts)
        else:
            yield from _assistant(turn.parts, has_phases=destination.profile.message_phases)


def _user(parts: list[Part]) -> Iterator[Json]:
    for part in parts:
        if type(part) is ToolResult:
            yield {"type": "function_call_output", "call_id": part.id, "output": _output(part)}
    said = [part for part in parts if isinstance(part, Text | Media)]
    for role, run in runs_by_role(said):
        yield {"role": role, "content": _content(run)}


def _output(result: ToolResult) -> str | list[Json]:
    if all(type(part) is Text for part in result.parts):
        return result_text(result, marks_error=True)
    return _content([Text("Error:"), *result.parts] if result.is_error else result.parts)


def _content(parts: Sequence[Text | Media]) -> list[Json]:
    return [{"type": "input_text", "text": part.text} if isinstance(part, Text) else _media(part) for part in parts]


def _media(media: Media) -> Json:
    if media.kind == "image":
        return {"type": "input_image", "image_url": media.as_url(), "detail": media.detail or "auto"}
    if media.kind != "document":
        raise UntranslatableException(f"the Responses API takes no {media.kind}")
    if media.url:
        return {"type": "input_file", "file_url": media.url}
    return {"type": "input_file", "filename": media.name or "document.pdf", "file_data": media.as_url()}


def _assistant(parts: list[Part], *, has_phases: bool) -> list[Json]:
    """Other formats have no `phase`. A turn that calls a tool is still at work, and any other has its answer."""
    phase = "commentary" if ToolCall in map(type, parts) else "final_answer"
    items: list[Json] = []
    for part in parts:
        if type(part) is Text:
            items.append(present(role="assistant", content=part.text, phase=phase if has_phases else None))
        elif type(part) is ToolCall:
            arguments = part.arguments or "{}"
            items.append({"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments})
        elif type(part) is SignedReasoning:
            items.append(part.block)
    while items and items[-1].get("type") == "reasoning":
        items.pop()  # it is refused without the item that it led to
    return items


def _add_tools(conversation: Conversation, draft: Draft) -> None:
    fields = draft.fields
    search = conversation.web_search
    fields["tools"] = [_tool(tool) for tool in conversation.tools]
    draft.note_lost_strictness(conversation.tools, fields["tools"])
    if search:
        _add_web_search(search, draft)
    if "code_execution" in conversation.hosted_tools:
        fields["tools"].append({"type": "code_interpreter", "container": {"type": "auto"}})
        draft.hosted_tools.append("code_execution")
    if conversation.forced_tool:
        fields["tool_choice"] = {"type": "function", "name": conversation.forced_tool}
    elif conversation.tool_choice != "auto":
        fields["tool_choice"] = conversation.tool_choice
    elif search and search.is_forced and draft.searches_web:
        fields["tool_choice"] = _FORCED_SEARCH
    if not conversation.parallel_tools:
        fields["parallel_tool_calls"] = False


def _tool(tool: Tool) -> Json:
    """`strict` is always given: left out, it is on, which makes every optional parameter required."""
    return present(
        type="function",
        name=tool.name,
        description=tool.description,
        parameters=schemas.with_items(schemas.as_object(tool.schema)),
        strict=tool.strict and schemas.fits_openai_strict(tool.schema),
    )


def _add_web_search(search: WebSearch, draft: Draft) -> None:
    if search.blocked_domains:
        return  # this search can't be kept from them
    tool: Json = {"type": "web_search"}
    if search.allowed_domains:
        tool["filters"] = {"allowed_domains": search.allowed_domains}
    if search.location:
        tool["user_location"] = {"type": "approximate"} | search.location
    if search.max_uses:
        draft.fields["max_tool_calls"] = search.max_uses  # it counts only hosted tools
    draft.fields["tools"].append(tool)
    draft.searches_web = True


def _format(wanted: Format, draft: Draft) -> Json:
    if not wanted.schema:
        return {"type": "json_object"}
    strict = wanted.strict and schemas.fits_openai_strict(wanted.schema)
    if wanted.strict and not strict:
        draft.dropped.append("response_format.strict")
    description = wanted.description or None
    return present(type="json_schema", name=wanted.name, description=description, schema=wanted.schema, strict=strict)
