"""The CPU time to read an agent's request and translate it, for each endpoint and provider format.

Run `python -m benchmarks.translation`.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.models import MODELS
from gateway.clock import Clock
from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.state.ttl_table import TtlTable
from providers.destination import Destination
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import Plan, Upstream
from providers.formats.registry import all_endpoints
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.provider import Provider
from providers.vendors.table import VENDORS
from providers.wire import Json

SMALL, LARGE = 200_000, 2_000_000
ROUNDS = 15

SYSTEM = "You are a coding agent. Read a file before you change it, and run the tests — all of them — after.\n" * 40
SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "The file, relative to the repository's root."},
        "lines": {"type": "array", "items": {"type": "integer", "minimum": 1}, "description": "First and last."},
        "mode": {"type": "string", "enum": ["text", "outline", "diff"]},
    },
    "required": ["path"],
    "additionalProperties": False,
}
TOOLS = [
    {"name": f"{verb}_{noun}", "description": f"Use this to {verb} a {noun} of the repository. " * 8}
    for verb in ("read", "edit", "search", "run")
    for noun in ("file", "test", "folder")
]


class Step(NamedTuple):
    """The model says something and calls a tool, which answers. Now and then the user speaks first."""

    question: str | None
    remark: str
    call_id: str
    tool: str
    arguments: Json
    result: str


def steps(count: int) -> Iterator[Step]:
    for n in range(count):
        line = f'    if row["id"] == {n}:\n        return render(row, "café")\n'
        yield Step(
            None if n % 8 else f"Test {n} fails since the last change. Find out why, and fix it.",
            f"The fault may be in module {n}, so I will look at how it renders a row.",
            hashlib.sha256(b"%d" % n).hexdigest()[:24],
            TOOLS[n % len(TOOLS)]["name"],
            {"path": f"src/module_{n}.py", "lines": [1, 80], "mode": "text"},
            line * (2, 10, 22, 56)[n % 4],
        )


def chat_body(count: int) -> Json:
    messages: list[Json] = [{"role": "system", "content": SYSTEM}]
    for step in steps(count):
        call_id, function = f"call_{step.call_id}", {"name": step.tool, "arguments": json.dumps(step.arguments)}
        if step.question:
            messages.append({"role": "user", "content": step.question})
        calls = [{"id": call_id, "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": step.remark, "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": step.result})
    tools = [{"type": "function", "function": tool | {"parameters": SCHEMA}} for tool in TOOLS]
    return {"messages": messages, "tools": tools}


def responses_body(count: int) -> Json:
    items: list[Json] = []
    for step in steps(count):
        call = {"call_id": f"call_{step.call_id}"}
        if step.question:
            items.append({"role": "user", "content": [{"type": "input_text", "text": step.question}]})
        items += [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.remark}]},
            call | {"type": "function_call", "name": step.tool, "arguments": json.dumps(step.arguments)},
            call | {"type": "function_call_output", "output": step.result},
        ]
    tools = [tool | {"type": "function", "parameters": SCHEMA} for tool in TOOLS]
    return {"instructions": SYSTEM, "input": items, "tools": tools, "store": False}


def messages_body(count: int) -> Json:
    messages: list[Json] = []
    for step in steps(count):
        call_id = f"toolu_{step.call_id}"
        if step.question:
            messages.append({"role": "user", "content": step.question})
        call = {"type": "tool_use", "id": call_id, "name": step.tool, "input": step.arguments}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": step.result}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": step.remark}, call]})
        messages.append({"role": "user", "content": [result]})
    tools = [tool | {"input_schema": SCHEMA} for tool in TOOLS]
    return {"system": SYSTEM, "messages": messages, "tools": tools, "max_tokens": 8192}


BODIES = {"chat/completions": chat_body, "responses": responses_body, "messages": messages_body}


def sized(build: Callable[[int], Json], size: int) -> bytes:
    """A request of `size` bytes or a little more."""
    count = 80
    while True:
        body = json.dumps(build(count) | {"model": "agent", "stream": True}, ensure_ascii=False).encode()
        if len(body) >= size:
            return body
        count = max(count + 1, count * size // len(body))


class Case(NamedTuple):
    endpoint: ConversationEndpoint
    destination: Destination
    bodies: tuple[bytes, bytes]

    def cost_ms(self, body: bytes, reasoning_memory: ReasoningMemory) -> float:
        upstream = Upstream(
            self.destination, "account", ReasoningFilter(self.destination.provider.name, reasoning_memory)
        )
        started = time.thread_time()
        plan = self.endpoint.plan(self.endpoint.read(body, {}, time.time), upstream)
        spent = time.thread_time() - started
        if not (isinstance(plan, Plan) and plan.writer and len(plan.call.body) > 0.8 * len(body)):
            raise RuntimeError(
                f"{self.endpoint.operation} was not translated whole for {upstream.destination.provider.vendor.name}"
            )
        return spent * 1000


def cases() -> Iterator[Case]:
    for operation, build in BODIES.items():
        endpoint, bodies = all_endpoints()[f"/v1/{operation}"], (sized(build, SMALL), sized(build, LARGE))
        assert isinstance(endpoint, ConversationEndpoint)
        for kind, model in MODELS.items():
            destination = Destination(Provider(kind, VENDORS[kind]("http://127.0.0.1")), model)
            if endpoint.format_name not in destination.wire_formats:
                yield Case(endpoint, destination, bodies)


def main() -> None:
    reasoning_memory, every_case = ReasoningMemory(TtlTable("issuers"), Clock()), list(cases())
    readings: list[tuple[list[float], list[float]]] = [([], []) for _ in every_case]
    # The cases take turns and each keeps its best reading, so that a busy moment counts against none of them.
    for _ in range(ROUNDS):
        for case, (small, large) in zip(every_case, readings, strict=True):
            small += [case.cost_ms(case.bodies[0], reasoning_memory) for _ in range(3)]
            large.append(case.cost_ms(case.bodies[1], reasoning_memory))

    print(f"{'Endpoint':18}{'Provider':11}{'200 KB, ms':>12}{'2 MB, ms':>10}{'Growth per byte':>17}")
    for case, (small, large) in zip(every_case, readings, strict=True):
        growth = (min(large) / len(case.bodies[1])) / (min(small) / len(case.bodies[0]))
        vendor = case.destination.provider.vendor.name
        row = f"{case.endpoint.operation:18}{vendor:11}{min(small):12.2f}{min(large):10.1f}"
        print(f"{row}{growth:16.2f}x")


if __name__ == "__main__":
    main()
