"""An agent for each endpoint: the official SDK, a history, and every reply held to the SDK's own types.

async with AGENTS["messages"](route, stream=True) as agent:
    said = await agent.ask("Weather in Oslo?", **agent.tools("weather"))
"""

import functools
import json
from dataclasses import dataclass

import anthropic
import openai
import pydantic
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from tests.rig.process import CLIENT_KEY, PATIENCE

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
_ADDED_BY_SDK = ("parsed", "parsed_arguments", "parsed_output")

adapter = functools.cache(pydantic.TypeAdapter)


@dataclass
class Said:
    """An answer, the same from every endpoint. `finish` is under chat completions' name."""

    text: str
    reasoning: str
    calls: list[tuple[str, dict]]
    finish: str
    usage: tuple[int, int, int]
    """Tokens in, out and cached."""


def payloads(stream):
    lines = stream.decode().split("\n")
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ") and line != "data: [DONE]"]


def _as_sent(value):
    if isinstance(value, dict):
        return {key: _as_sent(item) for key, item in value.items() if item is not None and key not in _ADDED_BY_SDK}
    return [_as_sent(item) for item in value] if isinstance(value, list) else value


class Agent:
    def __init__(self, route, stream=False):
        self.route, self.stream, self.history, self.call_ids = route, stream, [], []
        self.response = None
        """The latest HTTP response."""

    async def __aenter__(self):
        self.connect(self.route.gateway)
        return self

    async def __aexit__(self, *_):
        await self.client.close()

    def connect(self, gateway):
        async def keep(response):
            await response.aread()
            self.response = response

        # Plain HTTP on loopback: loading the CA bundle would take longer than the test.
        http = self.sdk.DefaultAsyncHttpxClient(trust_env=False, verify=False, event_hooks={"response": [keep]})
        options = {"api_key": CLIENT_KEY, "max_retries": 0, "timeout": PATIENCE, "http_client": http}
        self.client = self.client_type(base_url=gateway.url + self.prefix, **options)

    async def ask(self, content, **options):
        """Begin a new conversation."""
        self.history = [{"role": "user", "content": content}]
        return await self.turn(**options)

    async def turn(self, **options):
        """Send the history, and add the answer to it."""
        said = await self._turn(model=self.route.name, **options)
        if self.stream:
            for payload in payloads(self.response.content):
                if payload.get("type") != "ping":
                    adapter(self.event_type).validate_python(payload, strict=True)
        else:
            adapter(self.reply_type).validate_json(self.response.content, strict=True)
        return said


class ChatAgent(Agent):
    sdk, client_type, prefix = openai, openai.AsyncOpenAI, "/v1"
    reply_type, event_type = ChatCompletion, ChatCompletionChunk

    @staticmethod
    def thinking():
        return {"reasoning_effort": "low"}

    @staticmethod
    def tools(*names, schema=CITY):
        return {"tools": [{"type": "function", "function": {"name": name, "parameters": schema}} for name in names]}

    def results(self, *texts):
        pairs = zip(self.call_ids, texts, strict=True)
        self.history += [{"role": "tool", "tool_call_id": call_id, "content": text} for call_id, text in pairs]

    async def _turn(self, **options):
        api = self.client.chat.completions
        if self.stream:
            async with api.stream(messages=self.history, stream_options={"include_usage": True}, **options) as events:
                await events.until_done()
            reply = events.current_completion_snapshot
        else:
            reply = await api.create(messages=self.history, **options)
        message, usage = _as_sent(reply.choices[0].message.to_dict(warnings=False)), reply.usage
        calls = message.get("tool_calls", [])
        for position, call in enumerate(calls):
            assert call.pop("index", position) == position
        self.history.append(message)
        self.call_ids = [call["id"] for call in calls]
        return Said(
            message.get("content", ""),
            message.get("reasoning_content", ""),
            [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls],
            reply.choices[0].finish_reason,
            usage
            and (
                usage.prompt_tokens,
                usage.completion_tokens,
                getattr(usage.prompt_tokens_details, "cached_tokens", 0),
            ),
        )


class ResponsesAgent(Agent):
    sdk, client_type, prefix = openai, openai.AsyncOpenAI, "/v1"
    reply_type, event_type = Response, ResponseStreamEvent

    @staticmethod
    def thinking():
        return {"reasoning": {"effort": "low"}, "store": False, "include": ["reasoning.encrypted_content"]}

    @staticmethod
    def tools(*names, schema=CITY):
        return {"tools": [{"type": "function", "name": name, "parameters": schema} for name in names]}

    def results(self, *texts):
        for call, text in zip(self.calls, texts, strict=True):
            self.history.append({"type": f"{call['type']}_output", "call_id": call["call_id"], "output": text})

    async def _turn(self, **options):
        if self.stream:
            async with self.client.responses.stream(input=self.history, **options) as stream:
                events = [event async for event in stream]
            reply = events[-1].response
            self._check_story(events, reply)
        else:
            reply = await self.client.responses.create(input=self.history, **options)
        output, usage = [_as_sent(item.to_dict(warnings=False)) for item in reply.output], reply.usage
        self.history += output
        self.calls = [item for item in output if "call_id" in item]
        self.call_ids = [call["call_id"] for call in self.calls]
        cut_by = reply.incomplete_details and reply.incomplete_details.reason
        return Said(
            reply.output_text,
            "".join(part["text"] for item in output for part in item.get("summary", ())),
            [
                (call["name"], call["input"] if "input" in call else json.loads(call["arguments"]))
                for call in self.calls
            ],
            {"max_output_tokens": "length", None: "tool_calls" if self.calls else "stop"}.get(cut_by, cut_by),
            (usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens),
        )

    @staticmethod
    def _check_story(events, reply):
        """The SDK takes its final answer from the last event alone, but other clients add up the ones before."""
        assert [event.sequence_number for event in events] == list(range(len(events)))
        done = [event.item.to_dict() for event in events if event.type == "response.output_item.done"]
        assert _as_sent(done) == _as_sent([item.to_dict(warnings=False) for item in reply.output])
        for item in done:
            deltas = [event.delta for event in events if event.type.endswith(".delta") and event.item_id == item["id"]]
            texts = [part["text"] for part in item.get("content") or item.get("summary") or ()]
            assert "".join(deltas) == item.get("arguments", item.get("input", "".join(texts)))


class MessagesAgent(Agent):
    sdk, client_type, prefix = anthropic, anthropic.AsyncAnthropic, ""
    reply_type, event_type = Message, RawMessageStreamEvent

    @staticmethod
    def thinking():
        return {"thinking": {"type": "enabled", "budget_tokens": 2048}}

    @staticmethod
    def tools(*names, schema=CITY):
        return {"tools": [{"name": name, "input_schema": schema} for name in names]}

    def results(self, *texts):
        pairs = zip(self.call_ids, texts, strict=True)
        content = [{"type": "tool_result", "tool_use_id": call_id, "content": text} for call_id, text in pairs]
        self.history.append({"role": "user", "content": content})

    async def _turn(self, **options):
        options = {"max_tokens": 4096, "messages": self.history} | options
        if self.stream:
            async with self.client.messages.stream(**options) as events:
                reply = await events.get_final_message()
        else:
            reply = await self.client.messages.create(**options)
        self.reply = reply
        blocks, usage = [_as_sent(block.to_dict(warnings=False)) for block in reply.content], reply.usage
        self.history.append({"role": "assistant", "content": blocks})
        self.call_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        finishes = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
        cached = usage.cache_read_input_tokens or 0
        return Said(
            "".join(block.get("text", "") for block in blocks),
            "".join(block.get("thinking", "") for block in blocks),
            [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
            finishes.get(reply.stop_reason, "stop"),
            (usage.input_tokens + cached, usage.output_tokens, cached),
        )


AGENTS = {"chat": ChatAgent, "responses": ResponsesAgent, "messages": MessagesAgent}
