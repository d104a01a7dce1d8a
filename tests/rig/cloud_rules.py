"""The requests that Gemini, Vertex and Bedrock refuse, with shapes taken from google-genai and botocore."""

import base64
import functools
import json
import re

from tests.rig import rules
from tests.rig.wire_formats import signature

_DUMMIES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
DUMMY_SIGNATURES = (*_DUMMIES, *(base64.b64encode(dummy.encode()).decode() for dummy in _DUMMIES))


@functools.cache
def gemini_request():
    """Loaded on demand, as is botocore's model: most tests need neither, and both are slow to import."""
    import pydantic
    from google.genai import types

    class Request(pydantic.BaseModel, extra="forbid"):
        contents: list[types.Content]
        systemInstruction: types.Content | None = None
        generationConfig: types.GenerationConfig | None = None
        tools: list[types.Tool] = []
        toolConfig: types.ToolConfig | None = None
        safetySettings: list[types.SafetySetting] = []

    return Request


def gemini_objections(body, model, issuer, vertex=False):
    try:
        gemini_request().model_validate_json(json.dumps(body))
    except ValueError as error:
        yield f"Invalid JSON payload received. {error}"
        return
    config, contents = body.get("generationConfig", {}), body["contents"]
    if len(config.get("stopSequences", [])) > 5:
        yield "stop_sequences: at most 5"
    if not 0 <= config.get("temperature", 0) <= 2:
        yield "temperature must be in the range [0.0, 2.0]"
    cap = config.get("maxOutputTokens", 1)
    if cap < 1 or (cap > 65_536 and not re.search(r"gemini-[4-9]", model)):
        yield "maxOutputTokens is out of range"
    old = bool(re.search(r"gemini-[12]\.", model))
    if old and "thinkingLevel" in config.get("thinkingConfig", {}):
        yield "Thinking level is not supported for this model."
    if old and body.get("tools") and config.get("responseMimeType") == "application/json":
        yield "Function calling with a response mime type: 'application/json' is unsupported"
    yield from _gemini_schema(config.get("responseJsonSchema", {}))
    for function in (one for tool in body.get("tools", []) for one in tool.get("functionDeclarations", [])):
        if not re.fullmatch(r"[a-zA-Z_][\w.:-]{0,127}", function["name"], re.ASCII):
            yield "Invalid function name."
        yield from _gemini_schema(function.get("parametersJsonSchema", {}))
    if not contents or not all(turn.get("parts") for turn in contents):
        yield "contents.parts must not be empty."
        return
    calls, before, unsigned = [], None, False
    for turn in contents:
        parts = turn["parts"]
        if turn.get("role") not in ("user", "model"):
            yield "Please use a valid role: user, model."
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        if [result.get("name") for result in results] != [call["name"] for call in calls]:
            yield "Please ensure that the number of function response parts is equal to the number of function calls"
        calling = [part for part in parts if "functionCall" in part]
        calls = [part["functionCall"] for part in calling]
        if calls and before != "user":
            yield "Please ensure that function call turn comes immediately after a user turn"
        if vertex and any("id" in one for one in calls + results):
            yield 'Invalid JSON payload received. Unknown name "id"'
        if any(part.get("text") == "" and len(part) == 1 for part in parts):
            yield "Unable to submit request because it must have a text parameter."
        if {part.get("thoughtSignature") for part in parts} - {None, signature(issuer), *DUMMY_SIGNATURES}:
            yield "Corrupted thought signature."
        # Only the turn under way, since the user last spoke, needs signatures.
        unsigned &= turn["role"] == "model" or bool(results)
        unsigned |= bool(calling) and "thoughtSignature" not in calling[0]
        before = turn["role"]
    if unsigned and not old:
        yield "Function call is missing a thought_signature in functionCall parts."


def _gemini_schema(schema):
    if unsupported := schema.keys() & {"const", "allOf"}:
        yield f"schema: {sorted(unsupported)} not supported"
    if "$ref" in schema and not all(key.startswith("$") for key in schema):
        yield "schema: $ref takes no siblings"
    for child in rules.subschemas(schema):
        yield from _gemini_schema(child)


@functools.cache
def bedrock_operation(name="Converse"):
    import botocore.loaders
    import botocore.model

    description = botocore.loaders.Loader().load_service_model("bedrock-runtime", "service-2")
    return botocore.model.ServiceModel(description).operation_model(name)


def aws_mismatch(value, shape, where="body"):
    """Like botocore's own validator, but it also holds a value to the model's enums, patterns and maxima."""
    kind, limits = shape.type_name, shape.metadata
    if getattr(shape, "is_document_type", False):
        return
    expected = {"structure": dict, "map": dict, "list": list, "string": str, "blob": str, "boolean": bool}
    if not isinstance(value, expected.get(kind, int if kind in ("integer", "long") else int | float)):
        yield f"{where}: expected {kind}"
    elif kind == "structure":
        if odd := (value.keys() - shape.members.keys()) | (set(shape.required_members) - value.keys()):
            yield f"{where}: unknown or missing fields {sorted(odd)}"
        if shape.is_tagged_union and len(value) != 1:
            yield f"{where}: exactly one member must be set"
        for name in value.keys() & shape.members.keys():
            yield from aws_mismatch(value[name], shape.members[name], f"{where}.{name}")
    else:
        size = value if isinstance(value, int | float) else len(value)
        if not limits.get("min", size) <= size <= limits.get("max", size):
            yield f"{where}: out of range"
        if value not in limits.get("enum", [value]) or not re.fullmatch(limits.get("pattern", "(?s).*"), str(value)):
            yield f"{where}: failed to satisfy constraint"
        for index, item in enumerate(value if kind == "list" else ()):
            yield from aws_mismatch(item, shape.member, f"{where}.{index}")


def bedrock_objections(body, model, issuer):
    if reasons := list(aws_mismatch(body | {"modelId": "m"}, bedrock_operation().input_shape)):
        yield from reasons
        return
    messages = body.get("messages", [])
    if not messages or any(one["role"] != ("user", "assistant")[i % 2] for i, one in enumerate(messages)):
        yield "A conversation must start with a user message and alternate between user and assistant roles."
    blocks = [block for message in messages for block in message["content"]]
    inner = [piece for block in blocks for piece in block.get("toolResult", {}).get("content", [])]
    if any(not block.get("text", ".").strip() for block in blocks + inner + body.get("system", [])):
        yield "The text field in the ContentBlock object is blank."
    if "toolConfig" not in body and any(block.keys() & {"toolUse", "toolResult"} for block in blocks):
        yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    names = [block["document"]["name"] for block in blocks if "document" in block]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"([A-Za-z0-9()\[\]-] ?)+", name) for name in names):
        yield "The document file name is invalid or repeated."
    calls = []
    for content in (message["content"] for message in messages):
        kinds = {kind for block in content for kind in block}
        if not content or ("document" in kinds and "text" not in kinds):
            yield "The content field is empty, or has a document with no text block."
        if sorted(calls) != sorted(block["toolResult"]["toolUseId"] for block in content if "toolResult" in block):
            yield "Expected toolResult blocks for each toolUse of the previous turn."
        calls = [block["toolUse"]["toolUseId"] for block in content if "toolUse" in block]
    tools = body.get("toolConfig", {}).get("tools", [])
    points = [block for block in blocks + tools + body.get("system", []) if "cachePoint" in block]
    if len(points) > (4 if re.search("claude|nova|arn:", model) else 0):
        yield "The model does not support this many cache points."
    is_new_claude = re.search(r"claude-(opus-4-[7-9]|[a-z]+-5)", model)
    if is_new_claude and any("strict" in tool.get("toolSpec", {}) for tool in tools):
        yield "tools.0.custom.strict: Extra inputs are not permitted"
    if "outputConfig" in body and (is_new_claude or re.search("nova|llama4", model)):
        yield "This model doesn't support the outputConfig field."
    if "us.openai.gpt-" in model and "temperature" in body.get("inferenceConfig", {}):
        yield "This model doesn't support the temperature field."
    if "claude" in model:
        yield from (f"The model returned the following errors: {r}" for r in _claude_on_bedrock(body, model, issuer))


def _claude_on_bedrock(body, model, issuer):
    """Claude keeps its own rules behind Converse."""

    def blocks(content):
        for block in content:
            if use := block.get("toolUse"):
                yield {"type": "tool_use", "id": use["toolUseId"], "name": use["name"], "input": use["input"]}
            elif result := block.get("toolResult"):
                yield {"type": "tool_result", "tool_use_id": result["toolUseId"]}
            elif thought := block.get("reasoningContent", {}).get("reasoningText"):
                yield {"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature", "")}
            elif "audio" in block:
                yield block
            elif "cachePoint" not in block:
                yield {"type": "text", "text": "."}

    inference = body.get("inferenceConfig", {})
    native = {"model": model[model.index("claude") :], "max_tokens": inference.get("maxTokens", 4096)}
    native |= {new: inference[old] for old, new in (("temperature",) * 2, ("topP", "top_p")) if old in inference}
    native |= body.get("additionalModelRequestFields", {})
    native["messages"] = [{"role": one["role"], "content": list(blocks(one["content"]))} for one in body["messages"]]
    if body.get("toolConfig", {}).get("toolChoice", {}).keys() & {"any", "tool"}:
        native |= {"tool_choice": {"type": "any"}, "tools": [{"name": "f", "input_schema": {"type": "object"}}]}
    if structure := body.get("outputConfig", {}).get("textFormat", {}).get("structure"):
        shape = {"type": "json_schema", "schema": json.loads(structure["jsonSchema"]["schema"])}
        native["output_config"] = native.get("output_config", {}) | {"format": shape}
    yield from rules.messages_objections(native, {"anthropic-version": "2023-06-01"}, issuer)
