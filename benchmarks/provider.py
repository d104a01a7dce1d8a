"""A provider that costs almost nothing. Usage: python -m benchmarks.provider PORT [PEM_FILE_FOR_TLS]

/answers replies at once, /streams sends 100 chunks 2 ms apart, and /refuses fails in a way that opens no circuit.
/agent sends 300 events as OpenAI writes them: text, then a tool call in pieces, then usage.
/claude sends the same answer as Anthropic writes it.
/answers/TYPE replies as that type of provider, and /pieces streams a tool call in as many pieces as the request says.
"""

import asyncio
import json
import ssl
import sys
from typing import Any

import uvloop
from aiohttp import web

CHUNKS, GAP = 100, 0.002
CLAUDE = "claude-sonnet-4-6"

_HEAD = {"id": "chatcmpl-9f2c1b7a0d5e4c3b8a6f", "created": 1_790_000_000, "model": "gpt-4o-mini"}
_USAGE = {"prompt_tokens": 12, "completion_tokens": 100, "total_tokens": 112}
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": "A short answer. " * 10}, "finish_reason": "stop"}
_ANSWER = json.dumps(_HEAD | {"object": "chat.completion", "choices": [_CHOICE], "usage": _USAGE}).encode()
_OTHER_ANSWERS = {
    "anthropic": {"type": "message", "content": [{"type": "text", "text": "Yes"}], "stop_reason": "end_turn"},
    "gemini": {"candidates": [{"content": {"parts": [{"text": "Yes"}]}, "finishReason": "STOP"}]},
    "bedrock": {"output": {"message": {"content": [{"text": "Yes"}]}}, "stopReason": "end_turn"},
}
_REFUSAL = json.dumps(
    {"error": {"message": "Request too large", "type": "tokens", "code": "rate_limit_exceeded"}}
).encode()


def chunk(delta: dict[str, Any], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    return f"data: {json.dumps(_HEAD | {'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n".encode()


_OPENING, _WORD, _ENDING = (
    chunk({"role": "assistant"}),
    chunk({"content": " word"}),
    chunk({}, "stop") + b"data: [DONE]\n\n",
)


def tool_call_in(pieces: int) -> bytes:
    def piece(arguments: str) -> bytes:
        return chunk({"tool_calls": [{"index": 0, "id": "call_1", "function": {"name": "f", "arguments": arguments}}]})

    ending = piece('"}') + chunk({}, "tool_calls") + b"data: [DONE]\n\n"
    return _OPENING + piece('{"text": "') + piece("a few {more} words}") * pieces + ending


def _agent_turn() -> list[bytes]:
    head = _HEAD | {"object": "chat.completion.chunk", "service_tier": "default", "system_fingerprint": "fp_560af6e559"}

    def event(choices: list[Any], usage: dict[str, int] | None = None) -> bytes:
        payload = head | {"choices": choices, "usage": usage, "obfuscation": "Qx3v9"}
        return f"data: {json.dumps(payload, separators=(',', ':'))}\n\n".encode()

    def delta(finish: str | None = None, **fields: Any) -> bytes:
        return event([{"index": 0, "delta": fields, "logprobs": None, "finish_reason": finish}])

    def arguments(piece: str) -> bytes:
        return delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}])

    call = {"index": 0, "id": "call_8fJ2kQ", "type": "function", "function": {"name": "tool_0", "arguments": ""}}
    return [
        delta(role="assistant", content="", refusal=None),
        *[delta(content=(" word", " more")[number % 2]) for number in range(239)],  # LiteLLM stops at repeats
        delta(tool_calls=[call]),
        arguments('{"path":"'),
        *[arguments("part/")] * 55,
        arguments('"}'),
        delta("tool_calls"),
        event([], _USAGE) + b"data: [DONE]\n\n",
    ]


def _claude_turn() -> list[bytes]:
    def event(kind: str, **fields: Any) -> bytes:
        return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields, separators=(',', ':'))}\n\n".encode()

    def text(piece: str) -> bytes:
        return event("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})

    def arguments(piece: str) -> bytes:
        return event("content_block_delta", index=1, delta={"type": "input_json_delta", "partial_json": piece})

    message = {"id": "msg_01XFDUDYJgAACzvnptvVoYEL", "type": "message", "role": "assistant", "model": CLAUDE}
    call = {"type": "tool_use", "id": "toolu_01T1x1fJ34qAmk2tNTrN7Up6", "name": "tool_0", "input": {}}
    return [
        event("message_start", message=message | {"content": [], "usage": {"input_tokens": 12, "output_tokens": 1}}),
        event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        *[text((" word", " more")[number % 2]) for number in range(236)],
        event("content_block_stop", index=0),
        event("content_block_start", index=1, content_block=call),
        arguments('{"path":"'),
        *[arguments("part/")] * 55,
        arguments('"}'),
        event("content_block_stop", index=1),
        event("message_delta", delta={"stop_reason": "tool_use", "stop_sequence": None}, usage={"output_tokens": 100}),
        event("message_stop"),
    ]


_TURNS = {"agent": _agent_turn(), "claude": _claude_turn()}


async def handle(request: web.BaseRequest) -> web.StreamResponse:
    if request.path.startswith("/pieces"):
        return web.Response(body=tool_call_in((await request.json())["pieces"]), content_type="text/event-stream")
    if request.path.endswith("/models"):
        return web.json_response({"object": "list", "data": [{"id": _HEAD["model"], "object": "model"}]})
    while await request.content.readany():
        pass
    if request.path.startswith("/answers"):
        if other := _OTHER_ANSWERS.get(request.path.removeprefix("/answers/").partition("/")[0]):
            return web.json_response(other)
        return web.Response(body=_ANSWER, content_type="application/json")
    if request.path.startswith("/refuses"):
        return web.Response(body=_REFUSAL, status=429, content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    if turn := _TURNS.get(request.path.split("/")[1]):
        for event in turn[:-1]:
            await response.write(event)
            await asyncio.sleep(GAP)
        await response.write_eof(turn[-1])
        return response
    await response.write(_OPENING)
    for _ in range(CHUNKS):
        await asyncio.sleep(GAP)
        await response.write(_WORD)
    await response.write_eof(_ENDING)
    return response


async def main() -> None:
    server = web.Server(handle, handler_cancellation=True, access_log=None)
    tls = None
    if len(sys.argv) > 2:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(sys.argv[2])
    listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", int(sys.argv[1]), ssl=tls)
    await listener.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
