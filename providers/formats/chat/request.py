"""The neutral form as a chat completions request."""

from collections.abc import Iterator, Sequence

from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.chat.cache_marks import marked_content, marked_part
from providers.formats.chat.fitting import fit
from providers.neutral import schemas
from providers.neutral.history import framed, lift_media, result_text, runs_by_role
from providers.neutral.types import (
    Conversation,
    Format,
    Media,
    Part,
    SignedReasoning,
    Text,
    Thought,
    Tool,
    ToolCall,
    ToolResult,
    WebSearch,
)
from providers.profiles.efforts import LEVELS
from providers.wire import Json, present

MAX_STOPS = 4

_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}


def encode(conversation: Conversation, draft: Draft, stream: bool) -> None:
    destination = draft.destination
    marks = destination.profile.is_claude
    system = list(conversation.system)
    if conversation.format and not conversation.format.schema:
        system.append(Text(schemas.as_instruction(conversation.format)))  # JSON mode demands that the prompt names it
    messages: list[Json] = [{"role": "system", "content": _content(system, marks)}] if system else []
    for turn in framed(conversation.turns, destination.prefill):
        messages += _user(turn.parts, marks) if turn.role == "user" else [_assistant(turn.parts)]

    draft.fields = conversation.sampling | present(
        model=destination.model,
        messages=messages,
        max_tokens=conversation.max_tokens,
        stop=draft.limit_stops(conversation.stop, MAX_STOPS if destination.profile.stop_strings else 0),
        response_format=conversation.format and _format(conversation.format),
        stream=stream or None,
    )
    if "top_k" not in (destination.server.only_fields or ()):
        draft.drop("top_k")
    wanted = conversation.format
    if wanted and wanted.strict and wanted.schema and not draft.fields["response_format"]["json_schema"]["strict"]:
        draft.dropped.append("response_format.strict")
    if stream and destination.server.stream_usage is not False:
        draft.fields["stream_options"] = {"include_usage": True}
    if conversation.tools:
        draft.fields["tools"] = [_tool(tool) for tool in conversation.tools]
        draft.note_lost_strictness(conversation.tools, [tool["function"] for tool in draft.fields["tools"]])
        for tool, declaration in zip(conversation.tools, draft.fields["tools"], strict=True):
            if marks and tool.cache:
                declaration["cache_control"] = tool.cache
        if conversation.forced_tool:
            draft.fields["tool_choice"] = {"type": "function", "function": {"name": conversation.forced_tool}}
        elif conversation.tool_choice != "auto":
            draft.fields["tool_choice"] = conversation.tool_choice
        if not conversation.parallel_tools:
            draft.fields["parallel_tool_calls"] = False
    if conversation.web_search:
        _add_web_search(conversation.web_search, conversation, draft)
    if conversation.effort:
        _add_effort(conversation.effort, conversation, draft)
    fit(draft, None, is_sound=True)


def _add_effort(effort: str, conversation: Conversation, draft: Draft) -> None:
    """Only OpenAI's models are known to have more than the three plain levels."""
    profile = draft.destination.profile
    if profile.openai_reasoning and effort in LEVELS and not conversation.thinking_budget:
        draft.fields["reasoning_effort"] = effort
    elif effort != "none":
        draft.fields["reasoning_effort"] = conversation.plain_effort
        if not profile.takes_effort:
            draft.drop("reasoning_effort")


def _add_web_search(search: WebSearch, conversation: Conversation, draft: Draft) -> None:
    """A search that can't keep to the client's domains is not sent."""
    tool_type = draft.destination.server.web_search_tool
    if tool_type:
        parameters = present(
            allowed_domains=search.allowed_domains or None,
            excluded_domains=search.blocked_domains or None,
            user_location={"type": "approximate", **search.location} if search.location else None,
            max_uses=search.max_uses,
        )
        draft.fields.setdefault("tools", []).append(present(type=tool_type, parameters=parameters or None))
        if conversation.tool_choice == "none":
            draft.fields["tool_choice"] = "none"
        if search.is_forced:
            draft.dropped.append("tool_choice")
        draft.searches_web = True
    elif draft.destination.profile.always_searches and not (search.allowed_domains or search.blocked_domains):
        location = {"type": "approximate", "approximate": search.location} if search.location else None
        draft.fields["web_search_options"] = present(user_location=location)
        draft.searches_web = True


def _user(parts: list[Part], marks: bool) -> Iterator[Json]:
    rest: list[Part] = []
    for part in lift_media(parts):
        if type(part) is ToolResult:
            said = result_text(part, marks_error=True)
            content = marked_content([Text(said, part.cache)]) if marks and said.strip() else said
            yield {"role": "tool", "tool_call_id": part.id, "content": content}
        else:
            rest.append(part)
    for role, run in runs_by_role(rest):
        yield {"role": role, "content": _content(run, marks)}


def _content(parts: Sequence[Part], marks: bool) -> str | list[Json]:
    """`marks` says whether the model takes cache marks."""
    texts = [part for part in parts if type(part) is Text]
    if len(texts) == len(parts):
        return marked_content(texts) if marks else "\n\n".join([part.text for part in texts])
    return [
        marked_part(part if marks else Text(part.text)) if isinstance(part, Text) else _media(part)
        for part in parts
        if isinstance(part, Text | Media)
    ]


def _media(media: Media) -> Json:
    if media.kind == "image":
        return {"type": "image_url", "image_url": present(url=media.as_url(), detail=media.detail)}
    if media.kind == "video":
        return {"type": "video_url", "video_url": {"url": media.as_url()}}
    if media.mime in _AUDIO_FORMATS:
        return {"type": "input_audio", "input_audio": {"data": media.data, "format": _AUDIO_FORMATS[media.mime]}}
    if media.kind == "document" and media.data:
        return {"type": "file", "file": {"filename": media.name or "document.pdf", "file_data": media.as_url()}}
    raise UntranslatableException(f"chat completions take no such {media.kind}, nor one given by URL")


def _assistant(parts: list[Part]) -> Json:
    message: Json = {
        "role": "assistant",
        "content": "\n\n".join([part.text for part in parts if type(part) is Text]) or None,
    }
    calls: list[Json] = [
        {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": part.arguments or "{}"}}
        for part in parts
        if type(part) is ToolCall
    ]
    if calls:
        message["tool_calls"] = calls
    if thoughts := [part.text for part in parts if type(part) is Thought]:
        message["reasoning_content"] = "".join(thoughts)
    for part in parts:
        if type(part) is SignedReasoning:
            if "google" in part.block:
                (calls[0] if calls else message)["extra_content"] = part.block
            else:
                message.setdefault("reasoning_details", []).append(part.block)
    return message


def _tool(tool: Tool) -> Json:
    strict = (tool.strict and schemas.fits_openai_strict(tool.schema)) or None
    parameters = schemas.as_object(tool.schema)
    function = present(name=tool.name, description=tool.description, parameters=parameters, strict=strict)
    return {"type": "function", "function": function}


def _format(wanted: Format) -> Json:
    if not wanted.schema:
        return {"type": "json_object"}
    strict = wanted.strict and schemas.fits_openai_strict(wanted.schema)
    definition = present(name=wanted.name, description=wanted.description or None, schema=wanted.schema, strict=strict)
    return {"type": "json_schema", "json_schema": definition}
