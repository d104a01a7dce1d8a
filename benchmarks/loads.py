"""The requests that the proxies are measured on."""

import json
from dataclasses import dataclass
from typing import Any

_TURN = 'Here is `parse_row()`:\n    return {"id": row[0], "name": row[1].strip()}\nWhy does it fail on an empty line? '
_HELLO = [{"role": "user", "content": "Hello"}]


@dataclass(frozen=True)
class Load:
    title: str
    route: str
    request: dict[str, Any]
    max_ratio: float | None = None  # the gateway's target, as a multiple of the copying proxy's CPU


def _agent_request() -> dict[str, Any]:
    """50 KB: instructions, 12 tools, and 20 calls with their results."""
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    tools = [
        {"type": "function", "function": {"name": f"tool_{n}", "description": _TURN * 4, "parameters": parameters}}
        for n in range(12)
    ]
    messages: list[dict[str, Any]] = [{"role": "system", "content": _TURN * 40}, {"role": "user", "content": _TURN}]
    for n in range(20):
        function = {"name": "tool_0", "arguments": json.dumps({"path": f"src/module_{n}.py"})}
        call = {"id": f"call_{n:024}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "I will read it.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": _TURN * 14})
    return {"messages": messages, "tools": tools, "stream": True, "stream_options": {"include_usage": True}}


_LONG_HISTORY = [{"role": ("user", "assistant")[turn % 2], "content": _TURN * 17} for turn in range(101)]

LOADS = {
    "agent": Load("Agent turn over TLS", "agent", _agent_request(), max_ratio=1.3),
    "small": Load("Small request", "answers", {"messages": _HELLO}),
    "large": Load("200 KB request", "answers", {"messages": _LONG_HISTORY}),
    "stream": Load("Stream of 100 chunks", "streams", {"messages": _HELLO, "stream": True}),
    "hop": Load("Small request with a hop", "hops", {"messages": _HELLO}),
}
