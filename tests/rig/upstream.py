"""Scripted providers on loopback, served from a thread so that they outlive any one test's loop."""

import asyncio
import json
import secrets
import socket
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web

from tests.rig import rules, wire
from tests.rig.behaviours import Behaviour, replies, says

_RULES = {"/chat/completions": rules.chat_objections, "/messages": rules.messages_objections}


@dataclass
class Hit:
    """One request that a provider received. Times are `time.monotonic()`."""

    path: str
    headers: Mapping[str, str]
    raw: bytes
    body: dict
    peer: tuple
    at: float = field(default_factory=time.monotonic)
    ended: float | None = None
    sent: int = 0


@dataclass
class Provider:
    name: str
    origin: str
    type: str = "openai"
    model: str = "gpt-4o-mini"
    strict: bool = True
    """Refuse, with a 400, whatever the real provider would."""
    key: str = field(default_factory=lambda: f"sk-test-{secrets.token_hex(16)}")
    hits: list[Hit] = field(default_factory=list)
    script: list[Behaviour] = field(default_factory=lambda: [says("hello")])

    @property
    def url(self):
        return f"{self.origin}/{self.name}" + ("" if self.type == "anthropic" else "/v1")

    @property
    def config(self):
        return {"type": self.type, "base_url": self.url, "api_key": self.key}

    @property
    def target(self):
        return f"{self.name}/{self.model}"

    @property
    def body(self):
        """The body of the latest request."""
        return self.hits[-1].body

    def will(self, *behaviours):
        """Meet the coming requests with these in turn, then keep to the last."""
        self.script = list(behaviours)
        return self

    async def serve(self, request):
        raw = await request.read()
        body = json.loads(raw) if request.content_type == "application/json" else {}
        peer = request.transport.get_extra_info("peername")
        hit = Hit(request.path.removeprefix(f"/{self.name}"), request.headers, raw, body, peer)
        self.hits.append(hit)
        try:
            return await (self._refusal(hit) or self._next())(request, hit)
        finally:
            hit.ended = time.monotonic()

    def _next(self):
        return self.script.pop(0) if len(self.script) > 1 else self.script[0]

    def _refusal(self, hit):
        check = _RULES.get(hit.path.removeprefix("/v1")) if self.strict else None
        reason = check and next(check(hit.body, hit.headers), None)
        if not reason:
            return None
        envelope = wire.claude_error if self.type == "anthropic" else wire.error
        return replies(400, envelope("invalid_request_error", reason))


class Upstream:
    """Any number of providers, each on a port of its own so that they share no pooled connection."""

    def __init__(self, tls=None):
        self._providers = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        # Bound but never listening: it refuses connections, and nobody else can take the port.
        self._closed_door = socket.socket()
        self._closed_door.bind(("127.0.0.1", 0))
        self._tls = tls
        self._runner = self._run(self._start())

    def provider(self, name, *, listening=True, **options):
        port = self._run(self._listen()) if listening else self._closed_door.getsockname()[1]
        self._providers[name] = Provider(name, f"{'https' if self._tls else 'http'}://127.0.0.1:{port}", **options)
        return self._providers[name]

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._closed_door.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{name}/{rest:.*}", self._dispatch)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        await runner.setup()
        return runner

    async def _listen(self):
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(self._runner, listener, ssl_context=self._tls, backlog=1024).start()
        return listener.getsockname()[1]

    async def _dispatch(self, request):
        return await self._providers[request.match_info["name"]].serve(request)
