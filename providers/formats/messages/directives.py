"""A system message among `messages` can change the effort or the tools, or expire.

For a target that lacks one of these features, each function here applies it to the request and takes it out.
"""

from msgspec import Raw

from providers.errors import UntranslatableException
from providers.neutral.dependents import without_empty_directives
from providers.wire import Json, as_list, dig, dumps, field
from providers.wire.checked import array_of, checked, required

_TOOL_CHANGES = ("tool_addition", "tool_removal")


def apply_efforts(fields: Json) -> bool:
    """The last effort becomes the request's. Like the functions below, it returns whether anything changed."""
    messages = messages_if_any(fields, "output_config")
    configs = [message["output_config"] for message in messages if message.get("output_config")]
    if not configs:
        return False
    last = checked(configs[-1], dict, "output_config")
    fields["output_config"] = checked(field(fields, "output_config") or {}, dict, "output_config") | last
    fields["messages"] = without_empty_directives([without(message, "output_config") for message in messages])
    return True


def apply_expiry(fields: Json) -> bool:
    messages = messages_if_any(fields, "clear_at")
    if not any("clear_at" in message for message in messages):
        return False
    last_user = max((index for index, message in enumerate(messages) if message.get("role") == "user"), default=0)
    fields["messages"] = [
        without(message, "clear_at")
        for index, message in enumerate(messages)
        if index >= last_user or message.get("clear_at") != "next_user_message"
    ]
    return True


def apply_tool_changes(fields: Json) -> bool:
    """The request's tools become those that are on offer after the last change."""
    messages = messages_if_any(fields, *_TOOL_CHANGES)
    changes = [block for message in messages for block in _tool_changes(message)]
    if not changes:
        return False
    declared = array_of(field(fields, "tools"), dict, "tools")
    tools = {str(tool.get("name", index)): tool for index, tool in enumerate(declared)}
    last_changes = {}
    for change in changes:
        tool = required(change, "tool", dict)
        if tool.get("type") == "tool_definition":
            tool = required(tool, "definition", dict)
            tools[required(tool, "name", str)] = tool
        elif tool.get("type") != "tool_reference":
            raise UntranslatableException("a change of MCP tools cannot be translated for this provider")
        last_changes[required(tool, "name", str)] = change["type"]
    fields["tools"] = [
        without(tool, "defer_loading") if name in last_changes else tool
        for name, tool in tools.items()
        if last_changes.get(name) != "tool_removal"
    ]
    fields["messages"] = without_empty_directives(list(map(_without_tool_changes, messages)))
    return True


def messages_if_any(fields: Json, *words: str) -> list[Json]:
    """The messages, parsed only if one of the words stands in them as a key or a whole value."""
    given = fields.get("messages")
    if isinstance(given, Raw):
        encoded = bytes(given)
        if not any(dumps(word) in encoded for word in words):
            return []
    return array_of(field(fields, "messages"), dict, "messages")


def without(holder: Json, name: str) -> Json:
    return {key: value for key, value in holder.items() if key != name}


def _tool_changes(message: Json) -> list[Json]:
    blocks = as_list(message.get("content")) if message.get("role") == "system" else []
    return [block for block in blocks if dig(block, "type") in _TOOL_CHANGES]


def _without_tool_changes(message: Json) -> Json:
    if not _tool_changes(message):
        return message
    return message | {"content": [block for block in message["content"] if dig(block, "type") not in _TOOL_CHANGES]}
