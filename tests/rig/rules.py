"""The requests that real providers refuse.

Shapes are checked against the vendors' own SDK types, so that a translator can't pass by agreeing
with itself. Each `*_objections` function yields the reasons for which the provider would say 400.
"""

import base64
import functools
import json
import re
import types
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from anthropic.types.message_create_params import MessageCreateParamsBase
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from typing_extensions import get_type_hints, is_typeddict

from tests.rig.wire_formats import mark, signature

_NAME = re.compile(r"[a-zA-Z0-9_-]+")
_SAMPLING = {"temperature", "top_p", "top_k"}
_ADAPTIVE_CLAUDE = re.compile(r"claude-(opus-4-[7-9]|[a-z]+-5)")
_NO_PREFILL_CLAUDE = re.compile(r"claude-[a-z]+-(4-[6-9]|5)")


@functools.cache
def _fields(shape):
    return get_type_hints(shape, include_extras=True)


def mismatch(value, shape, where="body"):
    """Say how a JSON value departs from an SDK request type, or return None."""
    origin, args = get_origin(shape), get_args(shape)
    if origin in (Required, NotRequired, Annotated):
        return mismatch(value, args[0], where)
    if origin in (Union, types.UnionType):
        reasons = [mismatch(value, option, where) for option in args]
        # The option that got deepest into the value is most likely the one that was meant.
        return max(reasons, key=lambda reason: reason.index(":")) if all(reasons) else None
    if origin is Literal:
        return None if value in args else f"{where}: not one of {args}"
    if is_typeddict(shape) and isinstance(value, dict):
        return _object_mismatch(value, _fields(shape), where)
    if origin and issubclass(origin, Mapping):
        fits = isinstance(value, dict)
    elif origin and issubclass(origin, Iterable) and isinstance(value, list):
        reasons = (mismatch(item, args[0], f"{where}.{i}") for i, item in enumerate(value))
        return next(filter(None, reasons), None)
    else:
        fits = shape in (Any, object, type(value)) or (shape is float and type(value) is int)
    return None if fits else f"{where}: unexpected {type(value).__name__}"


def _object_mismatch(value, fields, where):
    for name, shape in fields.items():
        if get_origin(shape) is Required and name not in value:
            return f"{where}: {name} is required"
    if unknown := value.keys() - fields.keys():
        return f"{where}: unknown fields {sorted(unknown)}"
    reasons = (mismatch(item, fields[name], f"{where}.{name}") for name, item in value.items())
    return next(filter(None, reasons), None)


def _without(body, *names):
    return {name: value for name, value in body.items() if name not in names}


def subschemas(schema):
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    children += [*schema.get("anyOf", []), *schema.get("allOf", []), schema.get("items")]
    return filter(None, children)


def _without_extras(message, issuer):
    """Beyond the SDK's types, a server takes a tool's name, and its own reasoning but no other's."""
    if isinstance(message, dict) and message.get("role") == "tool":
        return _without(message, "name")
    details = isinstance(message, dict) and message.get("reasoning_details")
    own = details and all(one.get("signature") == signature(issuer, one.get("text")) for one in details)
    return _without(message, "reasoning_details", "reasoning_content") if own else message


def chat_objections(body, headers, issuer=""):
    body = {name: value for name, value in body.items() if value is not None}
    if isinstance(body.get("messages"), list):
        body = body | {"messages": [_without_extras(message, issuer) for message in body["messages"]]}
        if any(isinstance(message, dict) and "reasoning_details" in message for message in body["messages"]):
            yield "Invalid `signature` in `thinking` block"
    if reason := mismatch(_without(body, "stream"), CompletionCreateParamsBase):
        yield reason
        return
    yield from _gpt_in_chat(body)
    if "stream_options" in body and not body.get("stream"):
        yield "stream_options is only allowed when stream is true"
    if not 0 <= (body.get("temperature") or 0) <= 2:
        yield "temperature must be from 0 to 2"
    if isinstance(body.get("stop"), list) and len(body["stop"]) > 4:
        yield "stop takes at most 4 strings"
    for tool in body.get("tools", []):
        name = tool[tool["type"]]["name"]
        if not _NAME.fullmatch(name) or len(name) > 64:
            yield f"invalid tool name {name}"
    waiting = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "a tool message must answer a call of the message before it"
            waiting.discard(message["tool_call_id"])
            continue
        if waiting:
            break
        waiting = {call["id"] for call in message.get("tool_calls", [])}
        if any(len(call_id) > 40 for call_id in waiting):
            yield "tool call id: string too long, the maximum is 40"
    if waiting:
        yield "each tool call must be followed by a tool message"


def _gpt_version(model):
    found = re.match(r"gpt-(\d(\.\d)?)", model)
    return float(found[1]) if found else 0


def _gpt_in_chat(body):
    version, effort = _gpt_version(body["model"]), body.get("reasoning_effort")
    if version >= 5 and re.search("-(codex|pro)", body["model"]):
        yield "This model is only supported in v1/responses"
    reasons = effort != "none" and (effort or version >= 5.6)
    if version >= 5.4 and reasons and body.get("tools"):
        yield "Function tools with reasoning_effort are not supported in /v1/chat/completions"


def _gpt_in_responses(body):
    version, effort = _gpt_version(body.get("model", "")), (body.get("reasoning") or {}).get("effort")
    if version >= 5.1 and effort == "minimal":
        yield "Unsupported value: 'minimal' is not supported with this model"
    if effort == "none" and re.search(r"astra|6\.[12]-sol", body.get("model", "")):
        yield "Unsupported value: 'none' is not supported with this model"
    if version >= 5 and effort not in (None, "none") and _SAMPLING & body.keys():
        yield "Unsupported parameter: sampling settings are not supported with this model"
    if any(_lacks_items(tool.get("parameters") or {}) for tool in body.get("tools", [])):
        yield "Invalid schema for function: array schema missing items"


def _lacks_items(schema):
    return (schema.get("type") == "array" and "items" not in schema) or any(map(_lacks_items, subschemas(schema)))


def _with_defaults(value):
    """The Responses API supplies some fields that its SDK's types demand."""
    if isinstance(value, list):
        return [_with_defaults(item) for item in value]
    if not isinstance(value, dict):
        return value
    defaults = {
        "function": {"strict": None, "parameters": None},
        "input_image": {"detail": "auto"},
        "output_text": {"annotations": []},
    }.get(str(value.get("type")), {})
    if value.get("role") == "assistant" and isinstance(value.get("content"), list):
        defaults = {"id": "msg", "status": "completed", "type": "message"}
    return defaults | value | {key: _with_defaults(value[key]) for key in ("input", "content", "tools") if key in value}


def responses_objections(body, headers, issuer=""):
    if reason := mismatch(_with_defaults(_without(body, "stream")), ResponseCreateParamsBase):
        yield reason
        return
    yield from _gpt_in_responses(body)
    if (body.get("max_output_tokens") or 16) < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16"
    if any(not _NAME.fullmatch(name := tool.get("name", "f")) or len(name) > 64 for tool in body.get("tools", [])):
        yield "Invalid 'tools.name': string does not match pattern"
    items = body["input"] if isinstance(body.get("input"), list) else []
    calls, results, reasoned = set(), set(), False
    for item in items:
        kind, item_id = item.get("type") or "message", item.get("id") or ""
        if len(item.get("call_id") or "") > 64 or len(item_id) > 64:
            yield "Invalid 'input.call_id': string too long. Expected a string with maximum length 64"
        if kind == "reasoning":
            reasoned = True
            if item.get("encrypted_content") not in (None, signature(issuer)):
                yield f"The encrypted content for item {item_id} could not be verified."
            if not item.get("encrypted_content") and mark(issuer) not in item_id:
                yield f"Item with id '{item_id}' not found."
        elif kind in ("message", "function_call") and re.fullmatch(r"[a-z]+_[0-9a-f]{13,}r", item_id) and not reasoned:
            yield f"Item '{item_id}' of type '{kind}' was provided without its required 'reasoning' item."
        if kind.startswith(("function_call", "custom_tool_call")):
            (results if kind.endswith("_output") else calls).add(item["call_id"])
    if calls - results:
        yield "No tool output found for function call."
    if results - calls and not (body.get("previous_response_id") or body.get("conversation")):
        yield "No tool call found for function call output."


def messages_objections(body, headers, issuer="", issued=()):
    """`issued` holds the signatures that a test made up for this provider."""
    if headers.get("anthropic-version") not in ("2023-06-01", "2026-10-21"):
        yield "anthropic-version: header is required"
    if reason := mismatch(_without(body, "stream", *_SAMPLING), MessageCreateParamsBase):
        yield reason
        return
    yield from _claude_sampling(body, headers)
    yield from _claude_turns(body)
    for block in (block for _, turn in _turns(body) for block in turn if block["type"] == "thinking"):
        if block["signature"] not in (signature(issuer, block["thinking"]), *issued):
            yield "messages.1.content.0: Invalid `signature` in `thinking` block"
    yield from _claude_thinking(body)
    yield from _claude_tools(body)
    yield from _claude_model(body)
    if any(not stop.strip() for stop in body.get("stop_sequences", [])):
        yield "stop_sequences: each must contain non-whitespace"
    if output := body.get("output_config", {}).get("format"):
        yield from _claude_strict_schema(output["schema"])


def _claude_sampling(body, headers):
    given = _SAMPLING & body.keys()
    banned = headers["anthropic-version"] == "2026-10-21" or _ADAPTIVE_CLAUDE.match(body["model"])
    if given and banned:
        yield f"{sorted(given)} not supported"
    if any(mismatch(body[name], float) for name in given):
        yield "sampling settings must be numbers"
    elif not 0 <= body.get("temperature", 0) <= 1:
        yield "temperature: range: 0..1"
    if {"temperature", "top_p"} <= given and re.search(r"-4-[56]", body["model"]):
        yield "temperature and top_p cannot both be specified"


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _turns(body):
    """Consecutive messages of one role count as one turn."""
    turns = []
    for message in body["messages"]:
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(_blocks(message["content"]))
    return turns


def _claude_turns(body):
    turns = _turns(body)
    if not turns or not all(message["content"] for message in body["messages"]):
        yield "messages: at least one is required, and each must have content"
        return
    if turns[-1][0] == "assistant" and _NO_PREFILL_CLAUDE.match(body["model"]):
        yield "this model does not support assistant message prefill"
    blocks = [*_blocks(body.get("system") or []), *(b for _, turn in turns for b in turn)]
    blocks += [inner for b in blocks for inner in _blocks(b.get("content") or [])]
    if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
        yield "text content blocks must contain non-whitespace text"
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    if len(set(ids)) < len(ids) or not all(map(_NAME.fullmatch, ids)):
        yield "tool_use ids must be unique and match ^[a-zA-Z0-9_-]+$"
    calls = []
    for role, turn in turns:
        if role == "system" and not re.match(r"claude-(opus-4-8|[a-z]+-5)", body["model"]):
            yield "messages: use the top-level system parameter"
        results = [block["tool_use_id"] for block in turn if block["type"] == "tool_result"]
        leading = all(block["type"] == "tool_result" for block in turn[: len(results)])
        if sorted(results) != sorted(calls) or not leading:
            yield "the next message must begin with one tool_result for each tool_use"
        calls = [block["id"] for block in turn if block["type"] == "tool_use"]


def _claude_thinking(body):
    turns, thinking = _turns(body), body.get("thinking", {"type": "disabled"})
    if thinking["type"] != "disabled" and body.get("temperature", 1) != 1:
        yield "temperature may only be 1 when thinking is on"
    if thinking["type"] != "enabled":
        return
    if _ADAPTIVE_CLAUDE.match(body["model"]):
        yield "thinking.type enabled is not supported for this model"
    if not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        yield "thinking.budget_tokens must be at least 1024 and less than max_tokens"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "thinking may not be enabled when tool_choice forces tool use"
    # A tool loop is one long assistant turn, and only its first step has to think.
    openings, first_step = [turn[0]["type"] for _, turn in turns], None
    while len(openings) > 1 and openings.pop() == "tool_result":
        first_step = openings.pop()
    if first_step not in (None, "thinking", "redacted_thinking"):
        yield "a final assistant message must start with a thinking block"


def _claude_model(body):
    model, thinking = body["model"], body.get("thinking", {}).get("type")
    if thinking == "disabled" and re.match(r"claude-(fable|mythos|(opus|sonnet)-5-[5-9])", model):
        yield "thinking.type disabled is not supported for this model"
    if thinking == "between_tools" and not model.startswith("claude-sonnet-5-5"):
        yield "thinking.type between_tools is not supported for this model"
    if body.get("output_config", {}).get("effort") == "xhigh" and re.search(r"-4-[56]", model):
        yield "this model does not support effort level xhigh"
    if json.dumps(body).count('"cache_control": {') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    for source in (block["source"] for _, turn in _turns(body) for block in turn if block["type"] == "image"):
        is_jpeg = source.get("data", "").startswith(base64.b64encode(b"\xff\xd8\xff").decode())
        if is_jpeg and source["media_type"] != "image/jpeg":
            yield "Image does not match the provided media type"
    enforced = [tool["input_schema"] for tool in body.get("tools", []) if tool.get("strict")]
    if sum(len(one.get("properties", {})) - len(one.get("required", [])) for one in enforced) > 24:
        yield "Schemas contain too many optional parameters"


def _claude_tools(body):
    if "tool_choice" in body and not body.get("tools"):
        yield "tool_choice may only be specified while providing tools"
    for tool in body.get("tools", []):
        if not _NAME.fullmatch(tool.get("name", "toolset")):
            yield f"invalid tool name {tool['name']}"
        if tool.get("input_schema", {"type": "object"}).get("type") != "object":
            yield "input_schema.type: must be object"
        if tool.get("strict"):
            yield from _claude_strict_schema(tool["input_schema"])


def _claude_strict_schema(schema):
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        yield "schema: additionalProperties must be false"
    bounds = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    if unsupported := schema.keys() & {"oneOf", *bounds}:
        yield f"schema: {sorted(unsupported)} not supported"
    if "anyOf" in schema and "type" in schema:
        yield "schema: type is not supported beside anyOf"
    if schema.get("$ref") == "#" or any(f'/{n}"' in json.dumps(d) for n, d in schema.get("$defs", {}).items()):
        yield "schema: circular reference"
    if schema.get("minItems", 0) > 1:
        yield "schema: minItems must be 0 or 1"
    for child in subschemas(schema):
        yield from _claude_strict_schema(child)
