"""The tools that OpenAI defines and the client runs. For another model each is a function, named after its type."""

from typing import NamedTuple

from providers.neutral.history import arguments_object
from providers.neutral.types import Text, ToolCall, ToolResult
from providers.wire import Json, as_list, dig, dumps
from providers.wire.checked import optional, required

_STRING = {"type": "string"}
_STRINGS = {"type": "array", "items": _STRING}
_INTEGER = {"type": "integer"}


class _ClientTool(NamedTuple):
    description: str
    properties: Json
    required: list[str]
    arguments_key: str  # where a call's item holds the function's arguments
    defaults: Json  # what that object needs besides


_TOOLS = {
    "shell": _ClientTool(
        "Run shell commands on the user's machine, in order.",
        {"commands": _STRINGS, "timeout_ms": _INTEGER, "max_output_length": _INTEGER},
        required=["commands"],
        arguments_key="action",
        defaults={},
    ),
    "local_shell": _ClientTool(
        'Run a program on the user\'s machine. `command` is its name and arguments, such as ["bash", "-lc", "ls"].',
        {"command": _STRINGS, "working_directory": _STRING, "timeout_ms": _INTEGER},
        required=["command"],
        arguments_key="action",
        defaults={"type": "exec", "env": {}},
    ),
    "apply_patch": _ClientTool(
        "Create, update or delete one file. To create one, `diff` is its lines, each after a `+`. To update one, it"
        " is hunks that each open with a line `@@`, and whose lines start with a space (context), `-` or `+`. It has"
        " no file headers and no line numbers.",
        {"type": _STRING | {"enum": ["create_file", "update_file", "delete_file"]}, "path": _STRING, "diff": _STRING},
        required=["type", "path"],
        arguments_key="operation",
        defaults={},
    ),
}
CALL_TYPES = {f"{name}_call": name for name in _TOOLS}
OUTPUT_TYPES = tuple(f"{kind}_output" for kind in CALL_TYPES)


def is_client_tool(tool: Json) -> bool:
    """A shell in a container is the provider's to run."""
    return tool.get("type") in tuple(_TOOLS) and dig(tool, "environment", "type") in (None, "local")


def function_fields(tool: Json) -> Json:
    known = _TOOLS[tool["type"]]
    description = known.description
    if skills := dig(tool, "environment", "skills"):
        description += f"\n\nSkills, each with a SKILL.md to read at its path: {dumps(skills).decode()}"
    parameters = {"type": "object", "properties": known.properties, "required": known.required}
    return {"name": tool["type"], "description": description, "parameters": parameters}


def read_call(item: Json) -> ToolCall:
    name = CALL_TYPES[item["type"]]
    arguments = required(item, _TOOLS[name].arguments_key, dict)
    return ToolCall(required(item, "call_id", str), name, dumps(arguments).decode())


def read_output(item: Json) -> ToolResult:
    output = item.get("output") or item.get("status") or ""
    said = output if isinstance(output, str) else "\n".join(dumps(one).decode() for one in as_list(output))
    call_id = optional(item, "call_id", str) or required(item, "id", str)
    return ToolResult(call_id, [Text(said)], is_error=item.get("status") == "failed")


def call_fields(item_type: str, arguments: str) -> Json:
    """A function's arguments as they stand in the item of a call."""
    known = _TOOLS[CALL_TYPES[item_type]]
    return {known.arguments_key: known.defaults | arguments_object(ToolCall("", "", arguments))}
