"""JSON Schemas made valid for vendors that take only a subset. What is cut out is kept in the description."""

from collections.abc import Callable, Iterator
from typing import Any

from providers.neutral import Format
from providers.wire import Json, dumps

_MAPS = ("properties", "$defs", "definitions")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_CLAUDE_KEYS = frozenset(
    (*_MAPS, "type", "title", "description", "required", "items", "enum", "const", "anyOf", "allOf", "$ref", "format")
)
_CLAUDE_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def as_object(schema: Json) -> Json:
    """A tool's parameters must be one object, with no alternatives at the top."""
    shaped: Json = {"type": "object", "properties": {}} | schema
    alternatives: Json = {key: shaped.pop(key) for key in ("anyOf", "oneOf", "allOf") if key in shaped}
    for choices in alternatives.values():
        for choice in choices:
            shaped["properties"] = choice.get("properties", {}) | shaped["properties"]
    return _described(shaped, alternatives)


def is_closed(schema: Json) -> bool:
    """Whether forbidding unlisted properties, as strict modes do, leaves the schema's meaning intact."""
    return not any(
        node.get("additionalProperties") or ("properties" not in node and "additionalProperties" not in node)
        for node in _nodes(schema)
        if _is_object(node)
    )


def fits_openai_strict(schema: Json) -> bool:
    return all(
        node.get("additionalProperties") is False and set(node.get("required", ())) == set(node.get("properties", ()))
        for node in _nodes(schema)
        if _is_object(node)
    ) and not any("oneOf" in node or "allOf" in node for node in _nodes(schema))


def for_claude_strict(schema: Json) -> Json:
    def fit(node: Json) -> Json:
        node.pop("additionalProperties", None)
        node.pop("$schema", None)
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        cut = {
            key: node.pop(key)
            for key, value in list(node.items())
            if (key not in _CLAUDE_KEYS and not (key == "minItems" and value in (0, 1)))
            or (key == "format" and value not in _CLAUDE_FORMATS)
        }
        return _described(node | {"additionalProperties": False} if _is_object(node) else node, cut)

    return _rewrite(schema, fit)


def for_gemini(schema: Json) -> Json:
    def fit(node: Json) -> Json:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        for member in node.pop("allOf", ()):
            both: Json = {}
            if "properties" in member:
                both["properties"] = member["properties"] | node.get("properties", {})
            if "required" in member:
                both["required"] = list(dict.fromkeys(member["required"] + node.get("required", [])))
            node = member | node | both
        node.pop("$schema", None)
        return {key: value for key, value in node.items() if key.startswith("$")} if "$ref" in node else node

    return _rewrite(schema, fit)


def as_instruction(wanted: Format) -> str:
    """The format in words, for a target that cannot enforce it."""
    shape = f" that matches this JSON Schema: {dumps(wanted.schema).decode()}" if wanted.schema else "."
    return f"Reply with nothing but one JSON object, with no code fence{shape}"


def _is_object(node: Json) -> bool:
    return node.get("type") == "object" or "properties" in node


def _described(node: Json, cut: Json) -> Json:
    if cut:
        node["description"] = f"{node.get('description', '')} {dumps(cut).decode()}".strip()
    return node


def _nodes(node: Any) -> Iterator[Json]:
    if isinstance(node, dict):
        yield node
        maps = (child for key in _MAPS for child in node.get(key, {}).values())
        for child in (node.get("items"), *maps, *(child for key in _LISTS for child in node.get(key, ()))):
            yield from _nodes(child)


def _rewrite(schema: Json, fit: Callable[[Json], Json]) -> Json:
    def visit(child: Any) -> Any:
        return _rewrite(child, fit) if isinstance(child, dict) else child

    node = dict(schema)
    for key, value in schema.items():
        if key in _MAPS:
            node[key] = {name: visit(child) for name, child in value.items()}
        elif key in _LISTS:
            node[key] = [visit(child) for child in value]
        elif key == "items":
            node[key] = visit(value)
    return fit(node)
