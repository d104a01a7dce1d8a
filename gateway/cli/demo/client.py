"""An ordinary OpenAI client, which notes what it sees."""

import json
from dataclasses import dataclass

import aiohttp

from gateway.cli.demo.wire import Json


@dataclass(frozen=True)
class Reply:
    run_id: str
    status: int
    provider: str | None
    text: str
    error: Json | None


async def ask(http: aiohttp.ClientSession, model: str, **options: object) -> Reply:
    body = {"model": model, "messages": [{"role": "user", "content": "Hello"}], **options}
    async with http.post("/v1/chat/completions", json=body) as response:
        if response.content_type == "text/event-stream":
            parts = _chunks(await response.text())
        else:
            parts = [await response.json()]
    choices = (choice for part in parts for choice in part.get("choices", ()))
    return Reply(
        run_id=response.headers["x-request-id"],
        status=response.status,
        provider=response.headers.get("x-gateway-provider"),
        text="".join(_text(choice) for choice in choices),
        error=next((part["error"] for part in parts if "error" in part), None),
    )


def _chunks(stream: str) -> list[Json]:
    data = (line[5:].strip() for line in stream.splitlines() if line.startswith("data:"))
    return [json.loads(item) for item in data if item != "[DONE]"]


def _text(choice: Json) -> str:
    return (choice.get("message") or choice["delta"]).get("content") or ""
