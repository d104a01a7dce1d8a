"""JSON Schemas made valid for vendors that take only a subset. What is cut out is kept in the description.

Each rewrite fits a node before its children and never enters what it cut out, so no part is copied or escaped twice.
"""

import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from providers.neutral.types import Format
from providers.wire import Json, dumps
from providers.wire.checked import array_of, optional

_MAPS = ("properties", "$defs", "definitions")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_CLAUDE_KEYS = frozenset(
    (*_MAPS, "type", "title", "description", "required", "items", "enum", "const", "anyOf", "allOf", "$ref")
)
_CLAUDE_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_BEYOND_CLAUDE_PATTERNS = re.compile(r"\(\?[^:]|\\[1-9bBkpP]|\{[\d,]*\d{3}")  # look-arounds, references, long counts


class ClaudeSchemaLimits:
    """How much Claude can still enforce in one request. The limits are for all its schemas together."""

    def __init__(self) -> None:
        self._schemas = 20
        self._optional_fields = 24
        self._union_fields = 16

    def admit(self, schema: Json) -> bool:
        """Whether the schema can be enforced beside those admitted so far. If so, it is counted."""
        if not (self._schemas and is_closed(schema)) or _is_recursive(schema):
            return False
        optional_fields = 0
        union_fields = 0
        for node in _nodes(schema):
            properties = _children(node, "properties")
            optional_fields += len(properties.keys() - _required(node))
            union_fields += sum(map(_is_union, _schemas_among(list(properties.values()))))
        if optional_fields > self._optional_fields or union_fields > self._union_fields:
            return False
        self._schemas -= 1
        self._optional_fields -= optional_fields
        self._union_fields -= union_fields
        return True


def as_object(schema: Json) -> Json:
    """A tool's parameters must be one object, with no alternatives at the top."""
    shaped: Json = {"type": "object", "properties": {}} | schema
    alternatives: Json = {key: shaped.pop(key) for key in ("anyOf", "oneOf", "allOf") if key in shaped}
    properties = dict(_children(shaped, "properties"))
    shaped["properties"] = properties
    for choices in alternatives.values():
        for choice in _schemas_among(choices):
            for name, child in _children(choice, "properties").items():
                properties.setdefault(name, child)
    return _described(shaped, alternatives)


def of_format(wanted: Format) -> Json:
    """The format's schema with the format's description in it, for a format that has no other place for one."""
    schema = wanted.schema or {}
    if not wanted.description or wanted.description == schema.get("description"):
        return schema
    return schema | {"description": f"{wanted.description}\n\n{schema.get('description', '')}".strip()}


def is_closed(schema: Json) -> bool:
    """Whether forbidding unlisted properties, as strict modes do, leaves the schema's meaning intact."""
    return not any(
        node.get("additionalProperties") or ("properties" not in node and "additionalProperties" not in node)
        for node in _nodes(schema)
        if _is_object(node)
    )


def fits_openai_strict(schema: Json) -> bool:
    return all(
        node.get("additionalProperties") is False and set(_required(node)) == set(_children(node, "properties"))
        for node in _nodes(schema)
        if _is_object(node)
    ) and not any("oneOf" in node or "allOf" in node for node in _nodes(schema))


def lacks_items(schema: Json) -> bool:
    return any(map(_is_bare_array, _nodes(schema)))


def with_items(schema: Json) -> Json:
    """OpenAI demands that each array has `items`. An empty schema allows anything, as leaving it out does."""
    return _rewrite(schema, lambda node: node | {"items": {}} if _is_bare_array(node) else node)


def for_claude_strict(schema: Json) -> Json:
    def fit(node: Json) -> Json:
        node.pop("additionalProperties", None)
        node.pop("$schema", None)
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        cut = {key: node.pop(key) for key, value in list(node.items()) if not _claude_enforces(key, value)}
        if "anyOf" in node and node.keys() & {"properties", "items"}:
            cut["anyOf"] = node.pop("anyOf")
        elif "anyOf" in node and "type" in node:  # Claude refuses the two side by side
            _move_type_into_choices(node)
        return _described(node | {"additionalProperties": False} if _is_object(node) else node, cut)

    return _rewrite(schema, fit)


def _claude_enforces(key: str, value: Any) -> bool:
    if key == "minItems":
        return value in (0, 1)
    if key == "format":
        return value in _CLAUDE_FORMATS
    if key == "pattern":
        return isinstance(value, str) and not _BEYOND_CLAUDE_PATTERNS.search(value)
    return key in _CLAUDE_KEYS


def _move_type_into_choices(node: Json) -> None:
    kind = node.pop("type")
    choices = _schemas_among(node["anyOf"])
    node["anyOf"] = [choice if choice.keys() & {"$ref", "anyOf"} else {"type": kind} | choice for choice in choices]


def _is_union(node: Json) -> bool:
    return "anyOf" in node or "oneOf" in node or isinstance(node.get("type"), list)


def _is_recursive(schema: Json) -> bool:
    """A reference to anything but a definition, such as to the root, is taken to be."""
    references = {
        f"#/{key}/{name}": _references(definition)
        for key in ("$defs", "definitions")
        for name, definition in _children(schema, key).items()
    }
    try:
        TopologicalSorter(references).prepare()
    except CycleError:
        return True
    return not _references(schema) <= references.keys()


def _references(schema: Json) -> set[str]:
    return {str(node["$ref"]) for node in _nodes(schema) if "$ref" in node}


def for_gemini(schema: Json) -> Json:
    def fit(node: Json) -> Json:
        if "allOf" in node:
            node = _merged(node)
        if "const" in node:
            node["enum"] = [node.pop("const")]
        node.pop("$schema", None)
        return _with_lone_reference(node) if "$ref" in node else node

    return _rewrite(schema, fit)


def as_instruction(wanted: Format) -> str:
    """The format in words, for a target that cannot enforce it."""
    shape = f" that matches this JSON Schema: {dumps(wanted.schema).decode()}" if wanted.schema else "."
    purpose = f"\n{wanted.description}" if wanted.description else ""
    return f"Reply with nothing but one JSON object, with no code fence{shape}{purpose}"


def _merged(node: Json) -> Json:
    """One schema for a node and its `allOf`, however nested. Of two that differ, the later goes in the description."""
    merged: Json = {}
    clashes: list[Json] = []
    members = [node]
    for member in members:  # it grows as nested members are found
        for key, value in member.items():
            if key == "allOf":
                members += _schemas_among(value)
            elif key == "required":
                merged.setdefault(key, []).extend(_required(member))
            elif key in _MAPS:
                children = merged.setdefault(key, {})
                for name, child in _children(member, key).items():
                    if children.setdefault(name, child) != child:
                        clashes.append({key: {name: child}})
            elif merged.setdefault(key, value) != value:
                clashes.append({key: value})
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(merged["required"]))
    return _described(merged, {"allOf": clashes} if clashes else {})


def _with_lone_reference(node: Json) -> Json:
    """Gemini allows beside `$ref` only keywords that begin with `$`. Beside an `anyOf` of one it allows them all."""
    if node.get("properties") == {}:
        del node["properties"]
    if all(key.startswith("$") or key == "type" for key in node):
        node.pop("type", None)  # the schema referred to has it
        return node
    cut = {"anyOf": node["anyOf"]} if "anyOf" in node else {}
    node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return _described(node, cut)


def _is_object(node: Json) -> bool:
    kind = node.get("type")
    return kind == "object" or "properties" in node or (isinstance(kind, list) and "object" in kind)


def _is_bare_array(node: Json) -> bool:
    kind = node.get("type")
    return "items" not in node and (kind == "array" or (isinstance(kind, list) and "array" in kind))


def _described(node: Json, cut: Json) -> Json:
    if cut:
        node["description"] = f"{node.get('description', '')} {dumps(cut).decode()}".strip()
    return node


def _children(node: Json, key: str) -> Json:
    return optional(node, key, dict) or {}


def _required(node: Json) -> list[str]:
    return array_of(node.get("required"), str, "required")


def _schemas_among(values: object) -> list[Json]:
    """`true` and `false` are schemas too, with nothing in them to fit."""
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []


def _nodes(schema: Json) -> Iterator[Json]:
    waiting: list[Any] = [schema]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict):
            continue
        yield node
        for key, value in node.items():
            if key in _MAPS:
                waiting += _children(node, key).values()
            elif key in _LISTS:
                waiting += _schemas_among(value)
            elif key == "items":
                waiting.append(value)


def _rewrite(schema: Json, fit: Callable[[Json], Json]) -> Json:
    """`fit` is given a copy of each node, which it may change."""

    def visit(child: Any) -> Any:
        if not (child and isinstance(child, dict)):
            return child
        node = fit(dict(child))
        for key, value in node.items():
            if key in _MAPS:
                node[key] = {name: visit(member) for name, member in _children(node, key).items()}
            elif key in _LISTS and isinstance(value, list):
                node[key] = [visit(member) for member in value]
            elif key == "items":
                node[key] = visit(value)
        return node

    rewritten: Json = visit(schema)
    return rewritten
