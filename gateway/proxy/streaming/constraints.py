"""Whether a server holds an answer to a grammar. It would start a continuation at the grammar's root again."""

import re
from collections.abc import Mapping
from typing import Any

from gateway.proxy.context import RequestContext
from providers.formats.conversation import ConversationEndpoint
from providers.wire import dig, field

# Each server has fields of its own for this, but they all name them with the same few words.
_CONSTRAINT = re.compile(
    r"schema|grammar|guided|structur|constrain|regex|bnf|lark|json|^(response_?|output_?)?(format|mime_?type)$"
    r"|^(allowed_)?choices?$",
    re.IGNORECASE,
)
# The names inside these are the client's own, or describe something other than the answer's text.
_CONVERSATION = ("messages", "input", "system", "instructions", "prompt", "prediction")
_CONTENT = (*_CONVERSATION, "tools", "functions", "tool_choice", "metadata", "audio")
_DEEPEST = 3  # as in extra_body.nvext.guided_json


def is_constrained(context: RequestContext, endpoint: ConversationEndpoint) -> bool:
    """By the API's own field, by a server's, or by one that a target's `override` adds."""
    fields = context.request.fields
    settings = {name: field(fields, name) for name in fields if name not in _CONTENT}
    overrides = [target.destination.override for target in context.route.targets]
    return endpoint.is_structured(context.request) or any(map(_names_constraint, (settings, *overrides)))


def _names_constraint(settings: Mapping[str, Any], depth: int = 1) -> bool:
    for name, value in settings.items():
        if name in _CONTENT or value in (None, False, "", "text", "text/plain") or dig(value, "type") == "text":
            continue
        if _CONSTRAINT.search(str(name)):
            return True
        if depth < _DEEPEST and isinstance(value, Mapping) and _names_constraint(value, depth + 1):
            return True
    return False
