"""Valid requests and replies that use every part of each format, and the ways to damage them."""

from tests.rig import Call, Think

WRONG_VALUES = (None, True, 0, -7, 1.5, 10**30, "", "x", [], ["x"], [None], [[]], [{}], {}, {"x": 1}, {"type": []})


def mutations(value):
    """Every copy of `value` in which one value, at any depth, is replaced or left out."""
    yield from WRONG_VALUES
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {name: kept for name, kept in value.items() if name != key}
            yield from (value | {key: changed} for changed in mutations(inner))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            before, after = value[:index], value[index + 1 :]
            yield before + after
            yield from ([*before, changed, *after] for changed in mutations(inner))


URL = "https://example.com/a"
PNG = "data:image/png;base64,AAAA"
CACHE = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"$ref": "#/$defs/word"},
        "b": {"type": ["array", "null"], "items": {"enum": ["x"]}},
        "c": {"anyOf": [{"const": 1}], "allOf": [{"description": "d"}]},
    },
    "required": ["a"],
    "additionalProperties": False,
    "$defs": {"word": {"type": "string", "format": "date"}},
}
SMALL_SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CHAT_THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
CHAT_IMAGE = {"type": "image_url", "image_url": {"url": PNG, "detail": "low"}}
TEXT = {"type": "text", "text": "Hi"}
TUNING = {"temperature": 0.5, "top_p": 0.9}

CHAT_REQUEST = TUNING | {
    "messages": [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "name": "Ann", "content": [TEXT | CACHE, CHAT_IMAGE]},
        {"role": "user", "content": [{"type": "file", "file": {"file_data": "AAAA", "filename": "a.pdf"}}]},
        {
            "role": "assistant",
            "content": [CHAT_THINKING, TEXT],
            "reasoning_details": [{"type": "reasoning.encrypted", "data": "gwseal1_e30="}],
            "tool_calls": [CHAT_CALL | {"extra_content": {"google": {"thought_signature": "s"}}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "Done"},
    ],
    "tools": [
        {"type": "function", "function": {"name": "f", "description": "d", "parameters": SCHEMA, "strict": True}}
    ],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "parallel_tool_calls": False,
    "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SMALL_SCHEMA, "strict": True}},
    "max_tokens": 5000,
    "stop": ["END"],
    "n": 1,
    "seed": 1,
    "reasoning_effort": "low",
    "stream_options": {"include_usage": True},
}
MESSAGES_REQUEST = TUNING | {
    "system": [TEXT | CACHE],
    "messages": [
        {
            "role": "user",
            "content": [
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
                {"type": "document", "title": "t", "context": "c", "source": {"type": "text", "data": "Hi"}},
                {"type": "search_result", "title": "t", "source": URL, "content": [TEXT]},
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm", "signature": "s"},
                TEXT | {"citations": [{"type": "web_search_result_location", "url": URL, "encrypted_index": "e"}]},
                {"type": "tool_use", "id": "c", "name": "f", "input": {"a": "b"}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [TEXT], "is_error": True}]},
    ],
    "tools": [{"name": "f", "description": "d", "input_schema": SMALL_SCHEMA, "input_examples": [{}]} | CACHE],
    "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": True},
    "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SMALL_SCHEMA}},
    "thinking": {"type": "enabled", "budget_tokens": 2000},
    "max_tokens": 5000,
    "stop_sequences": ["END"],
}
RESPONSES_REQUEST = TUNING | {
    "instructions": "Be brief",
    "input": [
        {"type": "additional_tools", "tools": [{"type": "custom", "name": "g", "format": {"definition": "d"}}]},
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}, {"type": "input_image", "image_url": PNG}]},
        {"type": "reasoning", "id": "rs_1", "summary": [TEXT], "encrypted_content": "e"},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "namespace": "n", "name": "f", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "d", "name": "g", "input": "x"},
        {"type": "function_call_output", "call_id": "c", "output": "Done"},
        {"type": "custom_tool_call_output", "call_id": "d", "output": "Done"},
    ],
    "tools": [
        {"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f", "parameters": SMALL_SCHEMA}]}
    ],
    "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "custom", "name": "g"}]},
    "text": {"format": {"type": "json_schema", "name": "n", "schema": SMALL_SCHEMA}},
    "reasoning": {"effort": "low"},
    "include": ["reasoning.encrypted_content"],
    "max_output_tokens": 5000,
    "store": False,
}
REQUESTS = {
    "chat/completions": CHAT_REQUEST,
    "messages": MESSAGES_REQUEST,
    "messages/count_tokens": MESSAGES_REQUEST,
    "responses": RESPONSES_REQUEST,
    "completions": {"prompt": ["Hi"], "n": 2, "max_tokens": 5, "stream_options": {"include_usage": True}},
    "embeddings": {"input": ["Hi"], "dimensions": 2, "encoding_format": "base64"},
    "images/generations": {"prompt": "A cat", "n": 1},
}

ANSWER_PARTS = [Think("Hm"), "Hi", Call("f", {"a": "b"})]
PAGE = {"url": URL, "title": "t"}
RARER_REPLIES = {  # what the rig's answers never hold
    "chat": {
        "choices": [
            {
                "finish_reason": "stop",
                "message": {
                    "content": [CHAT_THINKING, TEXT],
                    "images": [CHAT_IMAGE],
                    "refusal": "No",
                    "audio": {"id": ""},
                    "function_call": {"arguments": ""},
                    "annotations": [{"url_citation": PAGE | {"end_index": 2}}],
                    "executed_tools": [{"search_results": {"results": [PAGE]}}],
                },
            }
        ],
        "citations": [URL],
        "search_results": [PAGE],
    },
    "messages": {
        "content": [TEXT | {"citations": [PAGE]}, {"type": "redacted_thinking", "data": "d"}],
        "stop_reason": "end_turn",
    },
    "responses": {
        "id": "resp_1",
        "status": "incomplete",
        "incomplete_details": {"reason": "max_output_tokens"},
        "output": [{"type": "custom_tool_call", "call_id": "c", "name": "g", "input": "x"}],
    },
    "gemini": {
        "candidates": [
            {
                "finishReason": "STOP",
                "content": {"parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]},
                "groundingMetadata": {"groundingChunks": [{"web": {"uri": URL, "title": "t"}}]},
                "citationMetadata": {"citationSources": [{"uri": URL}]},
            }
        ],
        "promptFeedback": {"blockReason": "SAFETY"},
    },
    "bedrock": {
        "output": {
            "message": {
                "content": [
                    {"reasoningContent": {"redactedContent": "AAAA"}},
                    {"citationsContent": {"content": [TEXT], "citations": [{"location": {"web": PAGE}}]}},
                ]
            }
        },
        "stopReason": "end_turn",
    },
}
EMBEDDING_REPLY = {  # every vendor's fields at once
    "data": [{"index": 0, "embedding": [0.5, 1.0]}],
    "usage": {"prompt_tokens": 1},
    "embeddings": [{"values": [0.5, 1.0]}],
    "predictions": [{"embeddings": {"values": [0.5, 1.0], "statistics": {"token_count": 1}}}],
    "embedding": [0.5, 1.0],
    "inputTextTokenCount": 1,
}
ERROR_REPLY = {
    "error": {
        "code": 429,
        "type": "rate_limit",
        "param": "model",
        "message": "Try again in 2s",
        "metadata": {"headers": {"Retry-After": "2"}, "raw": "{}", "reasons": ["x"]},
        "details": [{"reason": "r", "retryDelay": "2s", "violations": [{"quotaId": "PerDay"}]}],
    }
}
