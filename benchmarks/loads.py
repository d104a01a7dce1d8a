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


def _agent_request(calls: int) -> dict[str, Any]:
    """Instructions, 12 tools, and earlier calls with their results, at 2 KB a call."""
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    tools = [
        {"type": "function", "function": {"name": f"tool_{n}", "description": _TURN * 4, "parameters": parameters}}
        for n in range(12)
    ]
    messages: list[dict[str, Any]] = [{"role": "system", "content": _TURN * 40}, {"role": "user", "content": _TURN}]
    for n in range(calls):
        function = {"name": "tool_0", "arguments": json.dumps({"path": f"src/module_{n}.py"})}
        call = {"id": f"call_{n:024}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "I will read it.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": _TURN * 14})
    return {"messages": messages, "tools": tools, "stream": True, "stream_options": {"include_usage": True}}


LOADS = {
    "turn": Load("200 KB turn, 300 events", "agent", _agent_request(100)),
    "claude": Load("200 KB turn for Claude", "claude", _agent_request(100)),
    "history": Load("4 MB turn for Claude", "claude", _agent_request(2100)),
    "stream": Load("Short prompt, 100 events", "streams", {"messages": _HELLO, "stream": True}),
    "small": Load("Small request", "answers", {"messages": _HELLO}),
    "hop": Load("Small request with a hop", "hops", {"messages": _HELLO}),
}
