"""The fake providers of the outage benchmark. They cannot tell a proxy's test call from a client's short request."""

import asyncio
import enum
import json
import math
import random
import re
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from benchmarks import traffic
from benchmarks.provider import chunk

OUTAGE_BEGINS, OUTAGE_ENDS = 45, 165  # seconds
PROMPT_TOKENS_PER_SECOND, OUTPUT_TOKENS_PER_SECOND = 10_000, 60
START_SECONDS = 0.4
TOKENS_PER_EVENT = 10
HANGING_SHARE, FREEZING_SHARE, BROWN_OUT_SLOWDOWN = 1 / 4, 1 / 2, 6


class Outage(enum.Enum):
    ERRORS = "Every call gets a 503"
    HANG = "Every call hangs"
    SOME_HANG = "One call in four hangs"
    BROWN_OUT = "Six times slower"
    FREEZES = "Half of streams freeze"
    CALM = "No outage"

    @property
    def route(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class Work:
    """What a request asks of a model. A client's prompt begins with these four numbers."""

    seed: int
    prompt_tokens: int
    thinking_tokens: int
    answer_tokens: int

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        prompt = next(message["content"] for message in body["messages"] if message["role"] == "user")
        if numbers := re.match(r"(\d+) (\d+) (\d+) (\d+)", prompt):
            return cls(*map(int, numbers.groups()))
        return cls(0, len(prompt) // 4, 0, body.get("max_tokens") or body["max_completion_tokens"])

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.thinking_tokens + self.answer_tokens

    def usage(self) -> dict[str, int]:
        output = self.thinking_tokens + self.answer_tokens
        return {"prompt_tokens": self.prompt_tokens, "completion_tokens": output, "total_tokens": self.tokens}

    def prompt(self) -> str:
        numbers = f"{self.seed} {self.prompt_tokens} {self.thinking_tokens} {self.answer_tokens}"
        return numbers + " the" * self.prompt_tokens

    def words(self) -> list[str]:
        return [f" {place % 1000:03}" for place in range(self.answer_tokens)]

    def reading_seconds(self, earlier_calls: int = 0) -> float:
        luck = random.Random(f"{self.seed} {earlier_calls}").lognormvariate(0, 0.35)
        return (START_SECONDS + self.prompt_tokens / PROMPT_TOKENS_PER_SECOND) * luck

    def healthy_seconds(self) -> float:
        return self.reading_seconds() + (self.thinking_tokens + self.answer_tokens) / OUTPUT_TOKENS_PER_SECOND


class Provider:
    """It bills the tokens that it reads and writes, and stops when its caller leaves. An error or a hang is free."""

    def __init__(self, outage: Outage) -> None:
        self.outage = outage
        self.billed_tokens = 0
        self._began = math.inf
        self._calls: Counter[Work] = Counter()

    def start_clock(self) -> None:
        self._began, self.billed_tokens = time.monotonic(), 0

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "POST":  # LiteLLM asks for more than answers when it starts
            return web.Response(status=404)
        body = await request.json()
        work = Work.of(body)
        earlier_calls = self._calls[work]
        self._calls[work] += 1
        # A request has the same luck behind every proxy, and new luck each time that it is sent again.
        luck = random.Random(f"fault {work.seed} {earlier_calls}").random()
        if self._suffers(Outage.ERRORS):
            await asyncio.sleep(0.1)
            return web.json_response({"error": {"message": "Overloaded.", "type": "server_error"}}, status=503)
        if self._suffers(Outage.SOME_HANG) and luck < HANGING_SHARE:
            await asyncio.Event().wait()
        freezes = self._suffers(Outage.FREEZES) and luck < FREEZING_SHARE

        await self._spend(work.reading_seconds(earlier_calls))
        self.billed_tokens += work.prompt_tokens
        words = work.words()
        if (last := body["messages"][-1])["role"] == "assistant":  # a proxy asks it to carry on a broken answer
            words = words[len(last["content"].split()) :]
        else:
            await self._generate(work.thinking_tokens)
        if body.get("stream"):
            return await self._stream(request, words, work.usage(), freezes=freezes)
        await self._generate(len(words))
        return web.json_response(json.loads(traffic.completion("".join(words))) | {"usage": work.usage()})

    async def _stream(
        self, request: web.BaseRequest, words: list[str], usage: dict[str, int], *, freezes: bool
    ) -> web.StreamResponse:
        response = await traffic.start_reply(request, stream=True)
        await response.write(traffic.OPENING)
        for start in range(0, len(words), TOKENS_PER_EVENT):
            piece = words[start : start + TOKENS_PER_EVENT]
            await self._generate(len(piece))
            await response.write(chunk({"content": "".join(piece)}))
            if freezes and start + len(piece) >= len(words) / 2:
                await asyncio.Event().wait()
        # Without the usage, a proxy may spend CPU on counting the tokens itself.
        last = json.loads(chunk({}, "stop").removeprefix(b"data: ")) | {"usage": usage}
        await response.write(f"data: {json.dumps(last)}\n\ndata: [DONE]\n\n".encode())
        return response

    async def _generate(self, tokens: int) -> None:
        for start in range(0, tokens, TOKENS_PER_EVENT):
            count = min(TOKENS_PER_EVENT, tokens - start)
            await self._spend(count / OUTPUT_TOKENS_PER_SECOND)
            self.billed_tokens += count

    async def _spend(self, seconds: float) -> None:
        """A hang or a brown-out also catches the calls under way, and they go on when it ends."""
        if self._suffers(Outage.HANG):
            await asyncio.sleep(self._began + OUTAGE_ENDS - time.monotonic())
        await asyncio.sleep(seconds * (BROWN_OUT_SLOWDOWN if self._suffers(Outage.BROWN_OUT) else 1))

    def _suffers(self, outage: Outage) -> bool:
        return self.outage is outage and OUTAGE_BEGINS <= time.monotonic() - self._began < OUTAGE_ENDS
