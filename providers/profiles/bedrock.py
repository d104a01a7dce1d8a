"""What the models other than Claude take on Amazon Bedrock, judged by Bedrock's names for them."""

import re
from typing import Any

# Every rule that matches applies.
_RULES: dict[str, dict[str, Any]] = {
    r"amazon\.nova-(micro|lite|pro)": {"max_output": 10_000},
    r"amazon\.nova": {"converse_rich_blocks": True, "converse_cache_points": True, "converse_schemas": False},
    r"meta\.llama": {"forced_tools": False},
    r"meta\.llama4": {"converse_schemas": False},
    r"\.openai\.gpt-(?!oss)": {"sampling": False},
    # An ARN can hide the model's name, so nothing that the client asked for is held back from it.
    r"^arn:": {"converse_rich_blocks": True},
    r"^arn:.*:(application-inference-profile|provisioned-model)/": {"converse_cache_points": True},
}


def bedrock_fields(name: str) -> dict[str, Any]:
    """The fields of the `ModelProfile` for a lower-case name."""
    fields: dict[str, Any] = {}
    for names, given in _RULES.items():
        if re.search(names, name):
            fields |= given
    return fields
