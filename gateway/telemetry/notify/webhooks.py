"""Posts messages beside the requests, which never wait for it. No URL leaves this module, since it is the secret."""

import asyncio
import re
from collections import deque

import aiohttp
import msgspec

from gateway.clock import Clock
from gateway.config.load import Webhook
from gateway.events import Emit, WebhookCalled
from gateway.telemetry.encodable import encode_anyway
from providers.wire import Json

TIMEOUT_SECONDS = 5
RETRY_DELAYS = (1, 5, 30)
MAX_WAITING = 20

_GOOGLE_CHAT = re.compile(r"/v1/spaces/[^/?]+/(messages|webhooks)\b")  # it refuses any field that it does not know


class WebhookSender:
    """Each webhook has a queue of its own, so messages keep their order and a dead one delays no other."""

    def __init__(self, webhook: Webhook, emit: Emit, clock: Clock) -> None:
        self._webhook = webhook
        self._emit = emit
        self._clock = clock
        self._waiting: deque[bytes] = deque()
        self._task: asyncio.Task[None] | None = None

    def send(self, message: Json) -> None:
        if len(self._waiting) >= MAX_WAITING:
            self._waiting.popleft()
            self._report("failed", "too many messages were waiting")
        if _GOOGLE_CHAT.search(self._webhook.url):
            message = {"text": message["text"]}
        self._waiting.append(encode_anyway(msgspec.json.encode, message))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        while self._waiting:
            await self._deliver(self._waiting.popleft())

    async def _deliver(self, body: bytes) -> None:
        for delay in (*RETRY_DELAYS, None):
            try:
                status = await self._post(body)
            except Exception as error:  # its text can hold the URL
                reason = type(error).__name__
                may_pass = True
            else:
                if 200 <= status < 300:
                    self._report("delivered", None)
                    return
                reason = f"HTTP {status}"
                may_pass = status in (408, 429) or status >= 500
            if delay is None or not may_pass:
                self._report("failed", reason)
                return
            self._report("retried", reason)
            await self._clock.sleep(delay)

    async def _post(self, body: bytes) -> int:
        headers = {"Content-Type": "application/json", "User-Agent": "llm-gateway"}
        async with (
            aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session,
            session.post(self._webhook.url, data=body, proxy=self._webhook.proxy, allow_redirects=False) as response,
        ):
            return response.status

    def _report(self, outcome: str, reason: str | None) -> None:
        self._emit(WebhookCalled(webhook=self._webhook.number, outcome=outcome, reason=reason))
