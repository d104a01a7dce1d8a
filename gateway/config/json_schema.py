"""The JSON Schema for editors: pydantic's, widened to the short forms and variables that the file allows."""

from typing import Any

from gateway.config.schema import Settings
from providers.wire import Json

_VARIABLE = {"type": "string", "pattern": r"\$\{.+\}|^[0-9.]+$"}
_INCLUDED_ROUTE = {
    "type": "object",
    "properties": {"route": {"type": "string"}},
    "required": ["route"],
    "maxProperties": 1,
}


def json_schema() -> Json:
    schema: Json = _widened(Settings.model_json_schema())
    kinds = schema["$defs"]
    route_targets = kinds["RouteSettings"]["properties"]["targets"]["anyOf"][0]
    kinds["TargetSettings"] = {"anyOf": [kinds["TargetSettings"], _INCLUDED_ROUTE, {"type": "string"}]}
    kinds["RouteSettings"] = {"anyOf": [kinds["RouteSettings"], route_targets, {"type": "string"}]}
    kinds["ClientSettings"] = {"anyOf": [kinds["ClientSettings"], {"type": "string"}]}
    kinds["ProviderSettings"]["type"] = ["object", "null"]
    kinds["TeamSettings"]["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "llm-gateway priority file"}


def _widened(node: Any) -> Any:
    if isinstance(node, list):
        return [_widened(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _widened(value) for key, value in node.items() if key != "title"}
    if node.get("additionalProperties") is False:
        node["patternProperties"] = {"^x-": {}}
    if node.get("type") == "array":
        return {"anyOf": [node, node["items"]]}
    return {"anyOf": [node, _VARIABLE]} if node.get("type") in ("integer", "number", "boolean") else node
