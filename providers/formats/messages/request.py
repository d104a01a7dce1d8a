"""The neutral form as a Messages request."""

import base64

from msgspec.structs import replace

from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.messages.clouds import fit_to_cloud
from providers.formats.messages.fitting import fit, thinking_settings
from providers.neutral import schemas
from providers.neutral.history import FILLER, arguments_object, check_arguments, framed, is_filled
from providers.neutral.images import media_type
from providers.neutral.types import (
    Conversation,
    Media,
    Part,
    SignedReasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    WebSearch,
)
from providers.wire import Json, present
from providers.wire.checked import MalformedError

_WEB_SEARCH = "web_search"
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def encode(conversation: Conversation, draft: Draft, stream: bool) -> None:
    check_arguments(conversation.turns)
    search = _web_search(conversation, draft)
    runs_code = "code_execution" in conversation.hosted_tools and _hosts("code_execution", draft)
    if not (conversation.tools or search or runs_code):  # the API reads past tool calls only where tools are defined
        conversation = replace(conversation, tools=_tools_in_history(conversation.turns), tool_choice="none")
    destination = draft.destination
    system = list(conversation.system)
    wanted = conversation.format
    fields = draft.fields = conversation.sampling | thinking_settings(conversation, destination.profile)
    draft.drop("seed", "presence_penalty", "frequency_penalty")
    enforces_schemas = destination.profile.enforces_schemas
    limits = schemas.ClaudeSchemaLimits()
    if wanted and wanted.schema and enforces_schemas and limits.admit(wanted.schema):
        shape = {"type": "json_schema", "schema": schemas.for_claude_strict(schemas.of_format(wanted))}
        fields["output_config"] = fields.get("output_config", {}) | {"format": shape}
    elif wanted and wanted.strict:
        raise UntranslatableException("this model cannot enforce the JSON schema")
    elif wanted:
        system.append(Text(schemas.as_instruction(wanted)))

    turns = framed(conversation.turns, destination.prefill)
    fields |= present(
        model=destination.model,
        max_tokens=destination.default_cap if conversation.max_tokens is None else conversation.max_tokens,
        system=[_block(part) for part in system] or None,
        messages=[{"role": turn.role, "content": [_block(part) for part in turn.parts]} for turn in turns],
        stop_sequences=conversation.stop or None,
        stream=stream or None,
    )
    tools = conversation.tools
    if tools or search or runs_code:
        fields["tools"] = [
            _tool(tool, enforces_schemas and tool.strict and limits.admit(tool.schema)) for tool in tools
        ]
        draft.note_lost_strictness(tools, fields["tools"])
        choice = _tool_choice(conversation)
        if search:
            fields["tools"].append(_web_search_tool(search))
            draft.searches_web = True
        if runs_code:
            fields["tools"].append({"type": "code_execution_20250825", "name": "code_execution"})
            draft.hosted_tools.append("code_execution")
        if search and search.is_forced:
            choice = {"type": "tool", "name": _WEB_SEARCH}
        if choice != {"type": "auto"}:
            fields["tool_choice"] = choice
    if destination.provider.vendor.resells_claude:
        fit_to_cloud(draft)
    fit(draft, None)


def _hosts(tool: str, draft: Draft) -> bool:
    destination = draft.destination
    return destination.profile.is_claude and tool not in destination.provider.vendor.missing_anthropic_tools


def _web_search(conversation: Conversation, draft: Draft) -> WebSearch | None:
    """The search that the request asks for, if this target can run it."""
    search = conversation.web_search
    if not (search and _hosts(_WEB_SEARCH, draft)):
        return None
    is_name_taken = any(tool.name == _WEB_SEARCH for tool in conversation.tools)
    has_both_lists = search.allowed_domains and search.blocked_domains
    return None if is_name_taken or has_both_lists else search


def _web_search_tool(search: WebSearch) -> Json:
    return present(
        type="web_search_20250305",  # the version that every cloud with a search has
        name=_WEB_SEARCH,
        allowed_domains=search.allowed_domains or None,
        blocked_domains=search.blocked_domains or None,
        user_location={"type": "approximate"} | search.location if search.location else None,
        max_uses=search.max_uses,
    )


def _tools_in_history(turns: list[Turn]) -> list[Tool]:
    names = dict.fromkeys(part.name for turn in turns for part in turn.parts if type(part) is ToolCall)
    return [Tool(name, description=None, schema={}) for name in names]


def _block(part: Part) -> Json:
    if type(part) is Text:
        return _cached({"type": "text", "text": part.text}, part.cache)
    if type(part) is ToolCall:
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments_object(part)}
    if type(part) is ToolResult:
        content = [_block(piece) for piece in part.parts if is_filled(piece)]
        if part.is_error and not content:  # an error may not be empty
            content = [_block(Text(FILLER))]
        result: Json = {"type": "tool_result", "tool_use_id": part.id}
        if content:
            result["content"] = content
        if part.is_error:
            result["is_error"] = True
        return _cached(result, part.cache)
    if type(part) is SignedReasoning:
        return part.block
    if type(part) is Media:
        return present(type=part.kind, source=_source(part), title=(part.kind == "document" and part.name) or None)
    raise TypeError("unsigned reasoning cannot be sent")


def _cached(block: Json, cache: Json | None) -> Json:
    return block | {"cache_control": cache} if cache else block


def _source(media: Media) -> Json:
    if media.url and media.kind in ("image", "document"):
        return {"type": "url", "url": media.url}
    mime = media_type(media)
    if mime in (_IMAGE_TYPES if media.kind == "image" else ("application/pdf",)):
        return {"type": "base64", "media_type": mime, "data": media.data}
    if media.kind == "document" and media.mime.startswith("text/"):
        return {"type": "text", "media_type": "text/plain", "data": _document_text(media)}
    raise UntranslatableException(f"the Messages API takes no {media.kind} of this type")


def _document_text(media: Media) -> str:
    try:
        return base64.b64decode(media.data).decode()
    except ValueError:
        raise MalformedError("a text document must be UTF-8 in base 64") from None


def _tool(tool: Tool, strict: bool) -> Json:
    schema = schemas.as_object(tool.schema)
    schema = schemas.for_claude_strict(schema) if strict else schema
    definition = present(name=tool.name, description=tool.description, input_schema=schema, strict=strict or None)
    return _cached(definition, tool.cache)


def _tool_choice(conversation: Conversation) -> Json:
    if conversation.tool_choice == "none":
        return {"type": "none"}
    kind = "any" if conversation.tool_choice == "required" else "auto"
    if conversation.forced_tool:
        kind = "tool"
    serial = not conversation.parallel_tools or None
    return present(type=kind, name=conversation.forced_tool, disable_parallel_tool_use=serial)
