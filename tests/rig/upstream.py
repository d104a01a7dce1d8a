"""Scripted providers on loopback, served from a thread so that they outlive any one test's loop."""

import asyncio
import json
import re
import secrets
import socket
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web

from tests.rig import claude_clouds, cloud_rules, rules, wire
from tests.rig.behaviours import Behaviour, replies, says

_OPERATIONS = {
    "chat": r"/chat/completions$",
    "responses": r"/responses$",
    "messages": r"/messages$|claude.+(:rawPredict|:streamRawPredict|/invoke|/invoke-with-response-stream)$",
    "gemini": r":(generateContent|streamGenerateContent)$",
    "bedrock": r"/converse(-stream)?$",
}
_PATHS = {
    "azure": r"/anthropic/v1/messages|"
    r"/openai/(v1/[a-z/]+|(deployments/[^/]+/chat/completions|responses)\?api-version=.+)",
    "gemini": r"/v1beta/models/[^/]+:(generateContent|streamGenerateContent\?alt=sse)",
    "vertex": r"/v1(/projects/[^/]+/locations/[^/]+)?/publishers/"
    r"(google/models/[^/]+:(gen\w+|stream\w+\?alt=sse)|anthropic/models/[^/]+:\w+Predict)",
    "bedrock": r"/model/.+/(converse(-stream)?|invoke(-with-response-stream)?)",
}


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
    refused: str | None = None
    query: str = ""
    method: str = "POST"
    provider: "Provider | None" = field(default=None, repr=False)

    @property
    def wire_format(self):
        """Which kind of conversation this is, if it is one."""
        return next((name for name, pattern in _OPERATIONS.items() if re.search(pattern, self.path)), None)

    @property
    def is_test_call(self):
        return "x-gateway-test-call" in self.headers

    @property
    def stream(self):
        return bool(self.body.get("stream")) or self.path.endswith((":streamGenerateContent", "-stream"))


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
    test_calls: list[Hit] = field(default_factory=list)
    """The gateway's own. They are not among `hits`."""
    on_test_call: Behaviour | None = None
    """With none, a test call meets the next behaviour of the script without using it up."""
    script: list[Behaviour] = field(default_factory=lambda: [says("hello")])
    issued: set[str] = field(default_factory=set)

    def __post_init__(self):
        # Loaded now, or the first request would stall every provider.
        if self.strict and self.type in ("gemini", "vertex"):
            cloud_rules.gemini_request()
        elif self.strict and self.type == "bedrock":
            cloud_rules.bedrock_operation()

    @property
    def url(self):
        return f"{self.origin}/{self.name}" + ("/v1" if self.type == "openai" else "")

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

    def will(self, *behaviours, on_test_call=None):
        """Meet the coming requests with these in turn, then keep to the last."""
        self.script, self.on_test_call = list(behaviours), on_test_call
        return self

    async def serve(self, request):
        raw = await request.read()
        body = json.loads(raw) if request.content_type == "application/json" else {}
        peer = request.transport.get_extra_info("peername")
        hit = Hit(request.path.removeprefix(f"/{self.name}"), request.headers, raw, body, peer)
        hit.query, hit.method, hit.provider = request.query_string, request.method, self
        (self.test_calls if hit.is_test_call else self.hits).append(hit)
        try:
            return await (self._refusal(hit) or self._next(hit))(request, hit)
        finally:
            hit.ended = time.monotonic()

    def _next(self, hit):
        if hit.is_test_call:
            return self.on_test_call or self.script[0]
        return self.script.pop(0) if len(self.script) > 1 else self.script[0]

    def _refusal(self, hit):
        if not (self.strict and hit.wire_format):
            return None
        if not re.fullmatch(_PATHS.get(self.type, ".*"), f"{hit.path}?{hit.query}".removesuffix("?")):
            return replies(404, wire.error("404", "Resource not found"))
        if not (reason := next(self._objections(hit), None)):
            return None
        hit.refused = reason
        if self.type == "bedrock":
            return replies(400, {"message": reason}, {"x-amzn-errortype": "ValidationException"})
        if hit.wire_format == "gemini":
            return replies(400, {"error": {"code": 400, "message": reason, "status": "INVALID_ARGUMENT"}})
        if hit.wire_format == "messages":
            return replies(400, wire.claude_error("invalid_request_error", reason))
        code = "invalid_encrypted_content" if "encrypted content" in reason else "invalid_request_error"
        return replies(404 if reason.endswith("not found.") else 400, wire.error(code, reason, "invalid_request_error"))

    def _objections(self, hit):
        if hit.wire_format == "gemini":
            return cloud_rules.gemini_objections(hit.body, hit.path, self.name, vertex=self.type == "vertex")
        if hit.wire_format == "bedrock":
            return cloud_rules.bedrock_objections(hit.body, hit.path.rpartition("/")[0], self.name)
        if hit.wire_format == "messages" and self.type in ("vertex", "bedrock", "azure"):
            return claude_clouds.objections(hit, self.type, self.name, self.issued)
        if hit.wire_format == "messages":
            return rules.messages_objections(hit.body, hit.headers, self.name, self.issued)
        check = rules.chat_objections if hit.wire_format == "chat" else rules.responses_objections
        return check(hit.body, hit.headers, self.name)


class Upstream:
    """Any number of providers, each on a port of its own so that they share no pooled connection."""

    def __init__(self, tls=None):
        self._providers = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        # Bound but never listening: it refuses connections, and nobody else can take the port.
        self._closed_endpoint = socket.socket()
        self._closed_endpoint.bind(("127.0.0.1", 0))
        self._tls = tls
        self._runner = self._run(self._start())

    def provider(self, name, *, listening=True, **options):
        port = self._run(self._listen()) if listening else self._closed_endpoint.getsockname()[1]
        self._providers[name] = Provider(name, f"{'https' if self._tls else 'http'}://127.0.0.1:{port}", **options)
        return self._providers[name]

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._closed_endpoint.close()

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
