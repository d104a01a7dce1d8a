"""One test's route: its providers, a client, and its share of the gateway's logs and metrics."""

import openai
import pytest

from tests.rig.behaviours import says

HELLO = [{"role": "user", "content": "Hello"}]
OPENAI = {"type": "openai"}
CLAUDE = {"type": "anthropic", "model": "claude-sonnet-4-5"}
RESPONSES = {"type": "openai", "model": "gpt-5", "settings": {"responses": True}}
AZURE = {"type": "azure", "model": "gpt-5", "settings": {"responses": True}}
AZURE_DATED = {**AZURE, "settings": {"responses": True, "api_version": "2025-04-01-preview"}}
GEMINI = {"type": "gemini", "model": "gemini-3-flash"}
VERTEX = {"type": "vertex", "model": "gemini-3-flash", "settings": {"project": "rig", "location": "europe-west4"}}
BEDROCK = {"type": "bedrock", "model": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}
PROVIDERS = {
    "openai": OPENAI,
    "responses": RESPONSES,
    "azure": AZURE,
    "azure-dated": AZURE_DATED,
    "anthropic": CLAUDE,
    "gemini": GEMINI,
    "vertex": VERTEX,
    "bedrock": BEDROCK,
}

chain = pytest.mark.chain
"""`@chain(*providers, **route_settings)`; with no providers, two of `OPENAI`.

A provider is a dict of `Provider` fields, and may also hold `listening`, `settings` (more keys
for its entry in the file) and `target` (more keys for its place in the route).
"""


def text_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


async def refusal(call):
    """The error that the SDK raises for `call`."""
    with pytest.raises(openai.APIError) as raised:
        await call
    return raised.value


class Route:
    """Its providers are `a`, `b`, `c` and so on. Unless told otherwise, `a` says "from a"."""

    gateway = None
    client = None

    def __init__(self, name, upstream, specs, settings):
        self.name, self.providers, self.provider_config = name, [], {}
        self.config = {"targets": [], **settings}
        for letter, spec in zip("abcdefghij", specs or (OPENAI, OPENAI), strict=False):
            options = {"name": f"{name}-{letter}", **spec}
            entry, target = options.pop("settings", {}), options.pop("target", {})
            provider = upstream.provider(**options).will(says(f"from {letter}"))
            self.providers.append(provider)
            self.provider_config[provider.name] = provider.config | entry
            place = {"provider": provider.name, "model": provider.model, **target}
            self.config["targets"].append(place if target else provider.target)
            setattr(self, letter, provider)

    @property
    def calls(self):
        """How many requests each provider has received."""
        return [len(provider.hits) for provider in self.providers]

    async def chat(self, messages=HELLO, **options):
        completions = self.client.chat.completions
        return await completions.create(model=self.name, messages=messages, **options)

    async def chunks(self, messages=HELLO, **options):
        return [chunk async for chunk in await self.chat(messages, stream=True, **options)]

    async def ask(self, messages=HELLO, *, stream=False, **options):
        """The text of the answer."""
        if stream:
            return text_of(await self.chunks(messages, **options))
        return (await self.chat(messages, **options)).choices[0].message.content

    async def post(self, headers=None, **fields):
        """A chat request without the SDK, for a look at the status, headers or bytes."""
        body = {"model": self.name, "messages": HELLO, **fields}
        path = "/v1/chat/completions"
        return await self.gateway.request("POST", path, json=body, headers=headers)

    def logs(self, event=None):
        return self.gateway.logs(route=self.name, **({"event": event} if event else {}))

    async def metric(self, name, **labels):
        return await self.gateway.metric(name, route=self.name, **labels)
