"""What each Claude model takes, at any vendor. The rules follow its version, so a newer model gets the newest."""

import re
from typing import Any

_NAME = re.compile(r"claude-(?:(?P<family>[a-z]+)-)?(?P<major>\d)(?:[-.](?P<minor>\d)(?!\d))?")
_ALWAYS_THINKING = ("fable", "mythos")


def claude_fields(name: str) -> dict[str, Any]:
    """The fields of the `ModelProfile` for a lower-case name. There are none if it is not Claude's."""
    match = _NAME.search(name)
    if not match:
        return {}
    family = match["family"]
    version = float(f"{match['major']}.{match['minor'] or 0}")
    return {
        "is_claude": True,
        "max_output": _max_output(family, version),
        "prefill": version < 4.6,
        "audio_input": False,
        "system_turns": version >= 4.8 and (family, version) != ("sonnet", 5),  # which takes one, and ignores it
        "turn_effort": version > 5 or (family, version) == ("opus", 5),
        "sampling": version < 4.7,
        "top_p_with_temperature": version < 4.1,
        "never_reasons": version < 3.7,
        "reasons_by_default": version >= 5,
        "adaptive_thinking": version >= 4.6,
        "thinking_budget": version < 4.7,
        "thinking_off": family not in _ALWAYS_THINKING and (version < 5.5 or family == "haiku"),
        "efforts_that_need_thinking": ("xhigh", "max") if version >= 5 and family != "sonnet" else (),
        "thinking_between_tools": family == "sonnet" and version == 5.5,
        "output_effort": version >= 4.6 or (family == "opus" and version == 4.5),
        "missing_output_efforts": _missing_efforts(version),
        "forced_tools": version < 5.1 or family == "haiku",
        "enforces_schemas": version >= 4.1,
        "converse_schemas": 4.5 <= version < 4.7,
        "converse_strict_tools": 4.5 <= version < 4.7,
        "bedrock_messages": version >= 4.7,  # from which Converse takes no schemas
        "bedrock_counts_tokens": version < 4.7,
        "converse_rich_blocks": True,
        "converse_cache_points": version >= 3.7 or "3-5-haiku" in name,
        "converse_tool_cache_points": True,
        "converse_cache_ttl": version >= 4.5,
    }


def _max_output(family: str | None, version: float) -> int:
    if version >= 4.6:
        return 128_000
    if version >= 3.7:
        return 32_000 if family == "opus" and version < 4.5 else 64_000
    return 8192 if version >= 3.5 else 4096


def _missing_efforts(version: float) -> tuple[str, ...]:
    if version >= 4.7:
        return ()
    return ("xhigh",) if version >= 4.6 else ("xhigh", "max")
