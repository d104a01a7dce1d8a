"""The neutral form as a generateContent request."""

import mimetypes

from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.neutral import schemas
from providers.neutral.history import arguments_object, check_arguments, framed, lift_media, result_text
from providers.neutral.signed_reasoning import FOREIGN_THOUGHT
from providers.neutral.types import Conversation, Media, Part, SignedReasoning, Text, ToolCall, ToolResult, WebSearch
from providers.wire import Json, present
from providers.wire.checked import required

MAX_STOPS = 5
MAX_THINKING_BUDGET = 24_576

_HOSTED_TOOLS = {"code_execution": "codeExecution", "web_fetch": "urlContext"}
_SAMPLING = {"temperature": "temperature", "top_p": "topP", "top_k": "topK", "seed": "seed"}


def encode(conversation: Conversation, draft: Draft, stream: bool) -> None:
    check_arguments(conversation.turns)
    destination = draft.destination
    wanted = conversation.format
    system = [part.text for part in conversation.system]
    config = {_SAMPLING[name]: value for name, value in conversation.sampling.items() if name in _SAMPLING}
    draft.dropped += [name for name in conversation.sampling if name not in _SAMPLING]
    config |= present(
        maxOutputTokens=conversation.max_tokens and destination.capped(conversation.max_tokens),
        stopSequences=draft.limit_stops(conversation.stop, MAX_STOPS),
        thinkingConfig=_thinking(conversation, draft),
    )
    if wanted and conversation.tools and not destination.profile.schema_with_tools:
        if wanted.strict:
            raise UntranslatableException("this model cannot enforce a JSON schema while it has tools")
        system.append(schemas.as_instruction(wanted))
    elif wanted:
        schema = wanted.schema and schemas.for_gemini(schemas.of_format(wanted))
        if wanted.description and not schema:
            system.append(schemas.as_instruction(wanted))
        config |= present(responseMimeType="application/json", responseJsonSchema=schema)

    names: dict[str, str] = {}
    takes_ids = destination.server.function_call_ids
    draft.fields = present(
        systemInstruction={"parts": [{"text": text} for text in system]} if system else None,
        contents=[
            {"role": "user", "parts": [_part(part, names, takes_ids) for part in lift_media(turn.parts)]}
            if turn.role == "user"
            else {"role": "model", "parts": _model_parts(turn.parts, names, takes_ids)}
            for turn in framed(conversation.turns, destination.prefill)
        ],
        generationConfig=config or None,
    )
    if conversation.tools:
        _add_tools(conversation, draft)
    if conversation.web_search:
        _add_web_search(conversation.web_search, conversation, draft)
    if conversation.hosted_tools and _add_hosted(
        [_HOSTED_TOOLS[kind] for kind in conversation.hosted_tools], conversation, draft
    ):
        draft.hosted_tools += conversation.hosted_tools


def _model_parts(parts: list[Part], names: dict[str, str], takes_ids: bool) -> list[Json]:
    """A signature belongs on the turn's first call, or else on its last part."""
    encoded = [_part(part, names, takes_ids) for part in parts if type(part) is not SignedReasoning]
    signatures = [required(part.block, "thoughtSignature", str) for part in parts if type(part) is SignedReasoning]
    call = next((part for part in encoded if "functionCall" in part), None)
    if call:
        call["thoughtSignature"] = signatures[-1] if signatures else FOREIGN_THOUGHT
    elif signatures:
        encoded[-1]["thoughtSignature"] = signatures[-1]
    return encoded


def _part(part: Part, names: dict[str, str], takes_ids: bool) -> Json:
    if type(part) is Text:
        return {"text": part.text}
    if type(part) is ToolCall:
        names[part.id] = part.name
        return {"functionCall": _with_id({"name": part.name, "args": arguments_object(part)}, part.id, takes_ids)}
    if type(part) is ToolResult:
        response = {"error" if part.is_error else "output": result_text(part)}
        return {"functionResponse": _with_id({"name": names[part.id], "response": response}, part.id, takes_ids)}
    assert type(part) is Media
    if not part.url:
        return {"inlineData": {"mimeType": part.mime, "data": part.data}}
    usual = {"image": "image/jpeg", "video": "video/mp4"}.get(part.kind, "application/pdf")
    return {"fileData": {"mimeType": mimetypes.guess_type(part.url.partition("?")[0])[0] or usual, "fileUri": part.url}}


def _with_id(function: Json, call_id: str, takes_ids: bool) -> Json:
    return {"id": call_id, **function} if takes_ids else function


def _add_tools(conversation: Conversation, draft: Draft) -> None:
    declarations = [
        present(
            name=tool.name,
            description=tool.description,
            parametersJsonSchema=schemas.for_gemini(schemas.as_object(tool.schema)),
        )
        for tool in conversation.tools
    ]
    draft.fields["tools"] = [{"functionDeclarations": declarations}]
    draft.note_lost_strictness(conversation.tools, declarations)
    if conversation.tool_choice != "auto":
        mode = "NONE" if conversation.tool_choice == "none" else "ANY"
        forced = conversation.forced_tool
        draft.fields["toolConfig"] = {
            "functionCallingConfig": present(mode=mode, allowedFunctionNames=forced and [forced])
        }
    if not conversation.parallel_tools:
        draft.dropped.append("parallel_tool_calls")


def _add_hosted(names: list[str], conversation: Conversation, draft: Draft) -> bool:
    """Return whether the model can run these tools of Google's in this request."""
    destination = draft.destination
    if (conversation.tools or conversation.format) and not destination.profile.search_with_tools:
        return False
    draft.fields.setdefault("tools", []).extend({name: {}} for name in names)
    if conversation.tools and destination.server.reports_hosted_calls:
        draft.fields["toolConfig"] = {"includeServerSideToolInvocations": True}
    return True


def _add_web_search(search: WebSearch, conversation: Conversation, draft: Draft) -> None:
    """Google's search can't keep to given domains, and the model alone decides when to use it."""
    if search.allowed_domains or search.blocked_domains or conversation.tool_choice != "auto":
        return
    if not _add_hosted(["googleSearch"], conversation, draft):
        return
    draft.searches_web = True
    unsent = {
        "tool_choice": search.is_forced,
        "web_search.user_location": search.location,
        "web_search.max_uses": search.max_uses,
    }
    draft.dropped += [name for name, given in unsent.items() if given]


def _thinking(conversation: Conversation, draft: Draft) -> Json | None:
    profile = draft.destination.profile
    if conversation.effort is None:
        return None
    if profile.never_reasons:
        draft.dropped.append("reasoning_effort")
        return None
    levels = profile.thinking_levels
    if conversation.effort == "none":  # as little as the model allows
        return {"thinkingLevel": levels[0]} if levels else {"thinkingBudget": profile.least_thinking_budget}
    if not levels:
        return {"includeThoughts": True, "thinkingBudget": min(conversation.budget, MAX_THINKING_BUDGET)}
    level = conversation.plain_effort.upper()
    if level not in levels:
        level = levels[0] if level == "LOW" else levels[-1]
    return {"includeThoughts": True, "thinkingLevel": level}
