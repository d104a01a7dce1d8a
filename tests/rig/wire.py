"""What each format's answers look like on the wire, whole and as stream frames."""

import json
import re

DONE = "data: [DONE]\n\n"
USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
CLAUDE_USAGE = {"input_tokens": 11, "output_tokens": 7}
_HEAD = {"id": "chatcmpl-rig", "created": 1_700_000_000, "model": "served-model"}


def data(payload):
    return f"data: {json.dumps(payload, ensure_ascii=False)}\n\n"


def pieces(text):
    return re.findall(r"\s*\S+|\s+", text)


def error(code="server_error", message="It went wrong", type=None):
    return {"error": {"message": message, "type": type or code, "param": None, "code": code}}


def completion(text, finish="stop", **fields):
    message = {"role": "assistant", "content": text}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {**_HEAD, "object": "chat.completion", "choices": choices, "usage": USAGE, **fields}


def chunk(delta=None, finish=None, **fields):
    choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
    return data({**_HEAD, "object": "chat.completion.chunk", "choices": choices, **fields})


def text(content):
    return chunk({"content": content})


OPENING = chunk({"role": "assistant", "content": ""})
ENDING = chunk(finish="stop") + DONE


def legacy_completion(text, finish="stop"):
    choices = [{"index": 0, "text": text, "finish_reason": finish, "logprobs": None}]
    return {**_HEAD, "object": "text_completion", "choices": choices}


def claude_error(type, message, **fields):
    return {"type": "error", "error": {"type": type, "message": message, **fields}}


def claude_message(blocks, stop="end_turn", usage=CLAUDE_USAGE):
    return {
        "id": "msg_rig",
        "type": "message",
        "role": "assistant",
        "model": "served-model",
        "content": blocks,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": usage,
    }


def event(type, **fields):
    return f"event: {type}\n" + data({"type": type, **fields})


def claude_frames(blocks, stop="end_turn", usage=CLAUDE_USAGE):
    """The frames that stream `claude_message(blocks, stop, usage)`."""
    opening = claude_message([], None, {**usage, "output_tokens": 1})
    frames = [event("message_start", message=opening), event("ping")]
    for index, block in enumerate(blocks):
        start, deltas = _split_block(block)
        frames.append(event("content_block_start", index=index, content_block=start))
        frames += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
        frames.append(event("content_block_stop", index=index))
    ending = {"stop_reason": stop, "stop_sequence": None}
    total = {"output_tokens": usage["output_tokens"]}
    return [*frames, event("message_delta", delta=ending, usage=total), event("message_stop")]


def _split_block(block):
    match block["type"]:
        case "text":
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
            return block | {"text": ""}, deltas
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            return block | {"thinking": "", "signature": ""}, deltas
        case "tool_use":
            # A call with no arguments streams one empty piece, not "{}".
            parts = ["", *pieces(json.dumps(block["input"]) if block["input"] else "")]
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            return block | {"input": {}}, deltas
    return block, []


def compact(value):
    return json.dumps(value, separators=(",", ":"))
