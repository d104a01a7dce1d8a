"""Writes the priority file as a person would: a comment on each section, and a line for each target."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import yaml

from gateway.cli.litellm.convert import Imported
from gateway.cli.litellm.variables import Template

_COMMENTS = {
    "providers": "One for each address and key.",
    "defaults": "For every route. Retries are on the same target; without them a request moves on at once.",
    "routes": "A route's name is the model that clients send. Targets are tried in order; equal priorities share.",
    "clients": "Add a client for each team, to see and limit what each spends.",
    "notify": "Told when a route leaves its first choice, fails or returns.",
    "server": "LiteLLM's usual port. To serve other machines, add host: 0.0.0.0",
}


def write(imported: Imported) -> str:
    lines = ["# Imported from LiteLLM. Try it with: llm-gateway check --config FILE", "#"]
    lines += [f"# {line}" for line in imported.report]
    for name, section in imported.settings.items():
        if section:
            lines += ["", f"# {_COMMENTS[name]}", *_block({name: section}, indent="")]
    return "\n".join(lines) + "\n"


def _block(mapping: dict[str, Any], indent: str) -> Iterator[str]:
    for key, value in mapping.items():
        start = f"{indent}{_scalar(key)}:"
        if value and isinstance(value, dict):
            yield start
            yield from _block(value, indent + "  ")
        elif isinstance(value, list):
            yield start
            yield from (f"{indent}  - {_inline(item)}" for item in value)
        else:
            yield f"{start} {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(key)}: {_inline(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, float):
        return format(Decimal(str(value)), "f")  # in an override, 1e-06 would be read as text
    if not isinstance(value, str):
        return json.dumps(value)
    return _scalar(value if isinstance(value, Template) else value.replace("${", "$${"))


def _scalar(text: str) -> str:
    is_keyword = text.lower() in ("null", "true", "false", "yes", "no", "on", "off")
    if re.fullmatch(r"[A-Za-z][\w./-]*", text, re.ASCII) and not is_keyword:
        return text
    return yaml.safe_dump(str(text), default_style='"', width=2**30).strip()
