"""The inputs of large_inputs.py. Ten times the usual size of most is close to a limit of the gateway."""

from collections.abc import Callable
from dataclasses import dataclass

from providers.wire import Json

HELLO = [{"role": "user", "content": "Hello"}]


@dataclass(frozen=True)
class LargeInput:
    build: Callable[[int], Json]
    usual: int
    route: str
    path: str = "chat/completions"
    status: int = 200
    tenfold_status: int | None = None  # where it differs


def _asking_for(schema: Json) -> Json:
    function = {"name": "f", "parameters": schema, "strict": True}
    return {"messages": HELLO, "tools": [{"type": "function", "function": function}]}


def _property(number: int) -> Json:
    return {"properties": {f"p{number}": {"type": "string"}}, "required": [f"p{number}"]}


def nested_schema(levels: int) -> Json:
    schema: Json = {"type": "string"}
    for _ in range(levels):
        schema = {"type": "array", "prefixItems": [schema]}
    shape = {"name": "x", "schema": {"type": "object", "properties": {"a": schema}}}
    return {"messages": HELLO, "response_format": {"type": "json_schema", "json_schema": shape}}


def wide_any_of(choices: int) -> Json:
    return _asking_for({"anyOf": [_property(number) for number in range(choices)]})


def nested_all_of(members: int) -> Json:
    schema = {"allOf": [_property(number) for number in range(members)]}
    for level in range(100):
        schema = {"allOf": [schema, _property(-level)]}
    return _asking_for({"properties": {"a": schema}})


def schema_nodes(nodes: int) -> Json:
    return _asking_for({"properties": {f"p{number}": {"minimum": 1} for number in range(nodes)}})


def tiny_messages(count: int) -> Json:
    return {"messages": [{"role": ("assistant", "user")[number % 2], "content": "a"} for number in range(count)]}


def tiny_parts(count: int) -> Json:
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}] * count}]}


def thoughts(count: int) -> Json:
    blocks = [{"type": "thinking", "thinking": "Hm. " * 20, "signature": "s"}] * count
    return {"messages": [*HELLO, {"role": "assistant", "content": [*blocks, {"type": "text", "text": "a"}]}, *HELLO]}


def tool_calls(count: int) -> Json:
    call = {"id": "same.id", "type": "function", "function": {"name": "a.b", "arguments": '{"a":[1]}'}}
    results = [{"role": "tool", "tool_call_id": "same.id", "content": "a"}] * count
    return {"messages": [*HELLO, {"role": "assistant", "tool_calls": [call] * count}, *results]}


def allowed_tools(count: int) -> Json:
    tools = [{"type": "function", "function": {"name": f"f{number}"}} for number in range(count)]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools}}
    return {"messages": HELLO, "tools": tools, "tool_choice": choice}


def namespace(members: int) -> Json:
    tools = [{"type": "function", "name": f"f{number}"} for number in range(members)]
    return {"input": "Hi", "tools": [{"type": "namespace", "name": "n", "description": "a" * members, "tools": tools}]}


def argument_pieces(count: int) -> Json:
    """The provider streams so many pieces of one tool call, and repeats its name in each."""
    return {"messages": HELLO, "stream": True, "pieces": count}


def escaped_text(characters: int) -> Json:
    return {"messages": [{"role": "user", "content": '\\"' * (characters // 2)}]}


def long_history(tokens: int) -> Json:
    """Messages of 100 tokens, and a 1 MB image for each 50,000 tokens."""
    turns = [{"role": ("assistant", "user")[number % 2], "content": "word " * 100} for number in range(tokens // 100)]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "AAAA" * 333_333}}
    return {"messages": [*HELLO, *turns, {"role": "user", "content": [image] * (tokens // 50_000)}]}


def wide_object(fields: int) -> Json:
    return {"messages": HELLO, "metadata": {str(number): 0 for number in range(fields)}}


def empty_arrays(count: int) -> Json:
    return {"messages": [[]] * count}


INPUTS = {
    "nested-schema": LargeInput(nested_schema, 12, "anthropic"),
    "wide-any-of": LargeInput(wide_any_of, 6000, "anthropic"),
    "nested-all-of": LargeInput(nested_all_of, 6000, "gemini"),
    "schema-nodes": LargeInput(schema_nodes, 24_000, "bedrock"),
    "messages": LargeInput(tiny_messages, 9900, "anthropic"),
    "messages-passed": LargeInput(tiny_messages, 24_000, "anthropic", path="messages"),
    "parts": LargeInput(tiny_parts, 9900, "gemini"),
    "thoughts": LargeInput(thoughts, 4900, "openai", path="messages"),
    "tool-calls": LargeInput(tool_calls, 4900, "anthropic"),
    "allowed-tools": LargeInput(allowed_tools, 2000, "gemini"),
    "namespace": LargeInput(namespace, 2000, "anthropic", path="responses"),
    "argument-pieces": LargeInput(argument_pieces, 2000, "pieces"),
    "escaped-text": LargeInput(escaped_text, 3_000_000, "anthropic"),
    "long-history": LargeInput(long_history, 100_000, "anthropic"),
    "wide-object": LargeInput(wide_object, 48_000, "anthropic"),
    "too-many-messages": LargeInput(tiny_messages, 24_000, "anthropic", tenfold_status=400),
    "too-many-tools": LargeInput(namespace, 24_000, "anthropic", path="responses", status=400),
    "past-the-limits": LargeInput(empty_arrays, 2_000_000, "openai", status=400),
}
