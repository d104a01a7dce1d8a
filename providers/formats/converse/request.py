"""The neutral form as a Converse request."""

import re
from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.forced_calls import call_instruction
from providers.formats.messages.fitting import fit_sampling, fit_thinking, thinking_settings
from providers.neutral import schemas
from providers.neutral.history import FILLER, arguments_object, check_arguments, framed, lift_media, result_text
from providers.neutral.images import media_type
from providers.neutral.types import Conversation, Media, Part, SignedReasoning, Text, Tool, ToolCall, ToolResult, Turn
from providers.profiles.models import ModelProfile
from providers.wire import Json, dumps, present
from providers.wire.checked import required

_IMAGES = {f"image/{name}": name for name in ("png", "jpeg", "gif", "webp")}
_AUDIO = {f"audio/{name}": name for name in ("mp3", "wav")}
_DOCUMENTS = {
    "application/pdf": "pdf",
    "text/csv": "csv",
    "text/html": "html",
    "text/plain": "txt",
    "text/markdown": "md",
}


def encode(conversation: Conversation, draft: Draft, stream: bool) -> None:
    destination = draft.destination
    wanted = conversation.format
    profile = destination.profile
    uses_tools = bool(conversation.tools) and conversation.tool_choice != "none"
    system = list(conversation.system)
    if uses_tools and conversation.tool_choice == "required" and not profile.forced_tools:
        system.append(Text(call_instruction(conversation.forced_tool)))
        conversation = replace(conversation, tool_choice="auto", forced_tool=None)
    turns = framed(conversation.turns, destination.prefill)
    if uses_tools:
        check_arguments(turns)
    else:  # tool blocks need a toolConfig, and that cannot forbid further calls
        turns = [Turn(turn.role, [_in_words(part) for part in lift_media(turn.parts)]) for turn in turns]
    settings = _settings(conversation, draft, turns)

    output = None
    limits = schemas.ClaudeSchemaLimits()
    if wanted and wanted.schema and profile.converse_schemas and limits.admit(wanted.schema):
        schema = schemas.for_claude_strict(schemas.of_format(wanted))
        definition = {"name": wanted.name, "schema": dumps(schema).decode()}
        output = {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": definition}}}
    elif wanted and wanted.strict:
        raise UntranslatableException("this model cannot enforce the JSON schema")
    elif wanted:
        system.append(Text(schemas.as_instruction(wanted)))

    blocks = _Blocks(profile)
    inference = present(
        maxTokens=settings.pop("max_tokens", None),
        temperature=settings.pop("temperature", None),
        topP=settings.pop("top_p", None),
        stopSequences=conversation.stop or None,
    )
    draft.fields = present(
        system=[block for part in system for block in blocks.of(part)] or None,
        messages=[message for turn in turns for message in blocks.messages(turn)],
        inferenceConfig=inference or None,
        toolConfig=_tool_config(conversation, draft, limits) if uses_tools else None,
        outputConfig=output,
        additionalModelRequestFields=settings or None,
    )
    last = draft.fields["messages"][-1]
    if last["role"] == "assistant" and "cachePoint" in last["content"][-1]:
        last["content"].pop()  # a prefill ends in its text
    if last["role"] == "assistant" and "text" in last["content"][-1]:
        last["content"][-1] = {"text": required(last["content"][-1], "text", str).rstrip()}


def _settings(conversation: Conversation, draft: Draft, turns: list[Turn]) -> Json:
    """Sampling, cap and thinking under Anthropic's names, whose rules Claude keeps here too."""
    destination = draft.destination
    profile = destination.profile
    cap = conversation.max_tokens or (destination.default_cap if profile.is_claude else None)
    draft.fields = conversation.sampling | present(max_tokens=cap and destination.capped(cap))
    draft.drop("seed", "presence_penalty", "frequency_penalty")
    if not profile.is_claude:
        draft.drop("top_k")
    if profile.is_claude:
        draft.fields |= thinking_settings(conversation, profile)
        fit_thinking(
            draft, may_think=conversation.tool_choice != "required" and _began_with_reasoning(turns), fit_budget=True
        )
    elif conversation.effort not in (None, "none"):
        draft.dropped.append("reasoning_effort")
    fit_sampling(draft, thinking="thinking" in draft.fields)
    return draft.fields


def _began_with_reasoning(turns: list[Turn]) -> bool:
    opening: Part | None = None
    for turn in reversed(turns):
        if turn.role == "assistant":
            opening = turn.parts[0]
        elif type(turn.parts[0]) is not ToolResult:
            break
    return opening is None or type(opening) is SignedReasoning


def _in_words(part: Part) -> Part:
    if type(part) is ToolCall:
        return Text(f"[Called {part.name} with {part.arguments or '{}'}]")
    if type(part) is ToolResult:
        return Text(f"[Tool result: {result_text(part, marks_error=True)}]", part.cache)
    return part


class _Blocks:
    def __init__(self, profile: ModelProfile) -> None:
        self._profile = profile
        self._rich_blocks = profile.converse_rich_blocks
        self._takes_audio = profile.audio_input
        self._document_numbers = count(1)

    def messages(self, turn: Turn) -> Iterator[Json]:
        content: list[Json] = []
        for part in lift_media(turn.parts):
            content += self.of(part)
        while "reasoningContent" in content[-1]:
            content.pop()
        kinds = [kind for block in content for kind in block]
        if "document" in kinds and "text" not in kinds:
            content.append({"text": FILLER})
        results = kinds.count("toolResult")
        if not self._rich_blocks and 0 < results < len(content):  # some models allow nothing beside a result
            yield {"role": "user", "content": content[:results]}
            yield {"role": "assistant", "content": [{"text": FILLER}]}
            content = content[results:]
        yield {"role": turn.role, "content": content}

    def of(self, part: Part) -> list[Json]:
        if type(part) is Text:
            return self._cached({"text": part.text}, part.cache)
        if type(part) is ToolCall:
            return [{"toolUse": {"toolUseId": part.id, "name": part.name, "input": arguments_object(part)}}]
        if type(part) is ToolResult:
            said = result_text(part, marks_error=not self._rich_blocks)
            result = {"toolUseId": part.id, "content": [{"text": said if said.strip() else FILLER}]}
            if part.is_error and self._rich_blocks:
                result["status"] = "error"
            return self._cached({"toolResult": result}, part.cache)
        if type(part) is SignedReasoning:
            return [part.block]
        assert type(part) is Media
        return [self._media(part)]

    def _cached(self, block: Json, cache: Json | None) -> list[Json]:
        return [block, *_cache_point(cache, self._profile)] if cache else [block]

    def _media(self, media: Media) -> Json:
        if media.kind == "video" or (media.kind == "audio" and not self._takes_audio):
            raise UntranslatableException(f"this model takes no {media.kind}")
        kind = {"image": _IMAGES, "audio": _AUDIO, "document": _DOCUMENTS}[media.kind].get(media_type(media))
        if not kind:
            raise UntranslatableException(f"Bedrock takes no {media.kind} of this type, nor one given by URL")
        block = {"format": kind, "source": {"bytes": media.data}}
        if media.kind == "document":  # names must be plain and unique
            words = re.findall(r"[A-Za-z0-9-]+", media.name[:100]) or ["document"]
            block["name"] = " ".join([*words, str(next(self._document_numbers))])
        return {media.kind: block}


def _cache_point(mark: Json | None, profile: ModelProfile) -> list[Json]:
    if not (mark and profile.converse_cache_points):
        return []
    return [{"cachePoint": present(type="default", ttl=mark.get("ttl") if profile.converse_cache_ttl else None)}]


def _tool_config(conversation: Conversation, draft: Draft, limits: schemas.ClaudeSchemaLimits) -> Json:
    profile = draft.destination.profile
    entries: list[Json] = []
    for tool in conversation.tools:
        entries.append(_tool(tool, strict=profile.converse_strict_tools and tool.strict and limits.admit(tool.schema)))
        if profile.converse_tool_cache_points:
            entries += _cache_point(tool.cache, profile)
    draft.note_lost_strictness(conversation.tools, [entry["toolSpec"] for entry in entries if "toolSpec" in entry])
    config: Json = {"tools": entries}
    if conversation.tool_choice == "required":
        config["toolChoice"] = {"tool": {"name": conversation.forced_tool}} if conversation.forced_tool else {"any": {}}
    if not conversation.parallel_tools:
        draft.dropped.append("parallel_tool_calls")
    return config


def _tool(tool: Tool, *, strict: bool) -> Json:
    schema = schemas.as_object(tool.schema)
    shape = {"json": schemas.for_claude_strict(schema) if strict else schema}
    spec = present(name=tool.name, description=tool.description or None, inputSchema=shape, strict=strict or None)
    return {"toolSpec": spec}
