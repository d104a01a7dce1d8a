"""What the load runs share: a provider's answers, a client of the three endpoints, and the gateway's own figures."""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

from benchmarks.provider import chunk

ENDPOINTS = ("chat/completions", "messages", "responses")
OPENING, ENDING = chunk({"role": "assistant"}), chunk({}, "stop") + b"data: [DONE]\n\n"


class Failed(Exception):
    """A client saw an error, or an answer that did not end."""


@asynccontextmanager
async def serving(handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> AsyncIterator[str]:
    async def quietly(request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await handler(request)
        except ConnectionError:  # the gateway has closed the call
            return web.Response()

    runner = web.ServerRunner(web.Server(quietly, handler_cancellation=True, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def read_call(request: web.BaseRequest) -> tuple[str, int, bool]:
    """Return who was called, the number that starts the prompt, and whether to stream."""
    body = await request.json()
    first_word = body["messages"][-1]["content"].partition(" ")[0]
    number = int(first_word) if first_word.isdigit() else 0  # the gateway's own test calls have no number
    return request.path.split("/")[1], number, bool(body.get("stream"))


def words(provider: str, number: int, count: int) -> list[str]:
    """No two answers share a word, so one that is cut, spliced or sent to the wrong client shows."""
    return [f"{provider}-{number}-é{place} " for place in range(count)]


def completion(text: str) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return json.dumps({"id": "chatcmpl-1", "object": "chat.completion", "model": "m", "choices": [choice]}).encode()


async def start_reply(request: web.BaseRequest, stream: bool) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream" if stream else "application/json"})
    await response.prepare(request)
    return response


def client(url: str, seconds: float = 60) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        url, connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=seconds)
    )


def post(http: aiohttp.ClientSession, endpoint: str, route: str, prompt: str, stream: bool) -> Any:
    messages = [{"role": "user", "content": prompt}]
    fields = {"input": prompt} if endpoint == "responses" else {"messages": messages, "max_tokens": 1000}
    return http.post(f"/v1/{endpoint}", json={"model": route, "stream": stream} | fields)


async def ask(http: aiohttp.ClientSession, endpoint: str, route: str, prompt: str, stream: bool) -> str:
    """Return the text of a whole answer, or raise Failed. It never retries."""
    try:
        async with post(http, endpoint, route, prompt, stream) as response:
            reply = await response.text()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Failed(repr(error)) from None
    try:
        return streamed_text(endpoint, reply) if stream else _plain_text(endpoint, json.loads(reply))
    except (LookupError, ValueError):
        raise Failed(f"HTTP {response.status}: {reply[-400:]}") from None


def streamed_text(endpoint: str, reply: str) -> str:
    events = [json.loads(line[6:]) for line in reply.split("\n") if line.startswith("data: {")]
    if endpoint == "chat/completions":
        whole = reply.endswith("data: [DONE]\n\n") and events[-1]["choices"][0]["finish_reason"] == "stop"
        pieces = [choice["delta"].get("content") or "" for event in events for choice in event["choices"]]
    elif endpoint == "messages":
        whole = events[-1]["type"] == "message_stop"
        pieces = [event["delta"]["text"] for event in events if event["type"] == "content_block_delta"]
    else:
        whole = events[-1]["type"] == "response.completed"
        pieces = [event["delta"] for event in events if event["type"] == "response.output_text.delta"]
    if not whole:
        raise ValueError("the stream did not end")
    return "".join(pieces)


def _plain_text(endpoint: str, reply: Any) -> str:
    if endpoint == "chat/completions":
        return reply["choices"][0]["message"]["content"]
    return (reply if endpoint == "messages" else reply["output"][0])["content"][0]["text"]


async def scrape(url: str) -> Callable[..., int]:
    """Return a function that sums a metric over the series that have the given labels."""
    async with aiohttp.request("GET", f"{url}/metrics", raise_for_status=True) as response:
        page = await response.text()

    def total(name: str, **labels: str) -> int:
        if f"# TYPE gateway_{name} " not in page:
            raise LookupError(f"/metrics has no gateway_{name}")
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        series = re.findall(rf"\ngateway_{name}(\{{.*\}})? (\S+)", page)
        return round(sum(float(value) for has, value in series if all(label in has for label in wanted)))

    return total


def log_lines(folder: Path, event: str) -> list[str]:
    """From every gateway that ran in the folder."""
    found = []
    for log in folder.glob("gateway-*.log"):
        with log.open() as lines:
            found += [line.rstrip() for line in lines if f'"{event}"' in line]
    return found


def verdict(conditions: Mapping[str, bool], evidence: list[str]) -> int:
    print()
    for condition, holds in conditions.items():
        print(f"{'ok  ' if holds else 'FAIL'} {condition}")
    for line in evidence[:10]:
        print(f"     {line}")
    return 0 if all(conditions.values()) else 1
