"""Things a provider can do with a request. Each is `async (request, hit) -> response`."""

import asyncio
import base64
import json
import re
import struct
from collections.abc import Awaitable, Callable

from aiohttp import web

from tests.rig import claude_clouds, wire
from tests.rig.wire_formats import Answer, content_type

Behaviour = Callable[..., Awaitable[web.StreamResponse]]

CUT = object()
"""A step of `streams`: drop the connection."""


def replies(status, body, headers=None, content_type="application/json"):
    """Send `body` as it is if text or bytes, else as JSON."""
    payload = body if isinstance(body, str | bytes) else json.dumps(body)

    async def behaviour(request, hit):
        return web.Response(status=status, body=payload, headers=headers, content_type=content_type)

    return behaviour


def fails(status, code="server_error", message="It went wrong", headers=None):
    return replies(status, wire.error(code, message), headers)


def limited(seconds=None):
    headers = {} if seconds is None else {"Retry-After": str(seconds)}
    return fails(429, "rate_limit_exceeded", "Rate limit reached", headers)


def streams(*steps, content_type="text/event-stream"):
    """A step is text or bytes to send, seconds to pause, a `threading.Event` to await, or CUT."""

    async def behaviour(request, hit):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        for step in steps:
            if step is CUT:
                request.transport.close()
                break
            if isinstance(step, str | bytes):
                await response.write(step.encode() if isinstance(step, str) else step)
                hit.sent += len(step)
            else:
                await _pause(step)
        return response

    return behaviour


def after(pause, behaviour):
    """Do `behaviour` after some seconds, or once a `threading.Event` is set."""

    async def delayed(request, hit):
        await _pause(pause)
        return await behaviour(request, hit)

    return delayed


async def _pause(until):
    if isinstance(until, int | float):
        await asyncio.sleep(until)
        return
    while not until.is_set():
        await asyncio.sleep(0.01)


def answers(*parts, finish=None, cached=0, edit=None):
    """Answer with text, `Think` and `Call` parts, in the format and mode that was asked for.

    `finish` is under chat completions' name. `edit` turns a stream's frames into the steps of `streams`, as in
    `edit=lambda frames: [*frames[:3], CUT]`.
    """

    async def behaviour(request, hit):
        usage_in_stream = bool((hit.body.get("stream_options") or {}).get("include_usage"))
        answer = Answer(parts, finish, cached, hit.provider.name, usage_in_stream)
        if not hit.stream:
            return await replies(200, answer.whole(hit.wire_format))(request, hit)
        frames = answer.frames(hit.wire_format)
        is_invoke = hit.path.endswith("/invoke-with-response-stream")
        steps = (edit or list)(claude_clouds.invoke_frames(frames) if is_invoke else frames)
        return await streams(*steps, content_type=content_type("bedrock" if is_invoke else hit.wire_format))(
            request, hit
        )

    return behaviour


def says(*content, finish=None, usage=None):
    """Answer in the format and mode that was asked for. Claude also takes content blocks."""

    async def behaviour(request, hit):
        if hit.wire_format in ("responses", "gemini", "bedrock") or re.search("Predict$|/invoke", hit.path):
            return await answers(*content, finish=finish)(request, hit)
        if hit.path.endswith("/messages"):
            blocks = [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]
            hit.provider.issued.update(block["signature"] for block in blocks if "signature" in block)
            answer = blocks, finish or "end_turn", usage or wire.CLAUDE_USAGE
            whole, frames = wire.claude_message(*answer), wire.claude_frames(*answer)
        elif hit.path.endswith("/chat/completions"):
            whole, frames = _chat("".join(content), finish or "stop", usage or wire.USAGE, hit.body)
        else:
            whole = wire.legacy_completion("".join(content))
            parts = [wire.legacy_completion(p, None) for p in wire.pieces("".join(content))]
            frames = [*map(wire.data, [*parts, wire.legacy_completion("")]), wire.DONE]
        chosen = streams(*frames) if hit.body.get("stream") else replies(200, whole)
        return await chosen(request, hit)

    return behaviour


def _chat(text, finish, usage, body):
    frames = [wire.OPENING, *map(wire.text, wire.pieces(text)), wire.chunk(finish=finish)]
    if (body.get("stream_options") or {}).get("include_usage"):
        frames.append(wire.chunk(choices=[], usage=usage))
    return wire.completion(text, finish, usage=usage), [*frames, wire.DONE]


def embeds(vector, missing=0):
    """Give `vector` for each input but the last `missing`, in the encoding that was asked for."""

    async def behaviour(request, hit):
        inputs, value = hit.body["input"], vector
        single = isinstance(inputs, str) or isinstance(inputs[0], int)
        if hit.body.get("encoding_format") == "base64":
            value = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        count = (1 if single else len(inputs)) - missing
        rows = [{"object": "embedding", "index": i, "embedding": value} for i in range(count)]
        usage = {"prompt_tokens": 2, "total_tokens": 2}
        return web.json_response({"object": "list", "data": rows, "model": "m", "usage": usage})

    return behaviour


async def hangs(request, hit):
    await asyncio.Event().wait()


async def resets(request, hit):
    request.transport.abort()
    return web.Response()
