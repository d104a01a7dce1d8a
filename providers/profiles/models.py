"""What a model takes, judged by its name. A name we don't know gets the request as the client wrote it."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelProfile:
    is_claude: bool = False  # Anthropic's rules for sampling, caps and thinking hold in whichever format carries it

    # Input and output
    max_output: int | None = None  # it refuses a higher cap
    prefill: bool | None = None  # it carries on from a final assistant message; None is unknown
    stop_strings: bool = True  # if not, the gateway enforces them on a translated request
    audio_input: bool = True

    # Sampling
    sampling: bool = True  # if not, it refuses temperature, top_p and top_k
    top_p_with_temperature: bool = True  # if not, it refuses the two together

    # Effort and thinking
    never_reasons: bool = False  # it refuses every reasoning setting
    takes_effort: bool = False  # it is known to take OpenAI's `reasoning_effort`
    openai_reasoning: bool = False  # it refuses `max_tokens`, and sampling settings while it reasons
    reasons_by_default: bool = False  # it reasons even when no effort is given
    adaptive_thinking: bool | None = None  # it takes Anthropic's `thinking: adaptive`; None is unknown
    thinking_budget: bool = True  # it takes Anthropic's `budget_tokens`
    output_effort: bool = True  # it takes Anthropic's `output_config.effort`
    thinking_levels: bool = True  # it takes Gemini's `thinkingLevel`; if not, it takes `thinkingBudget`
    medium_thinking_level: bool = True  # if not, it has only LOW and HIGH
    least_thinking_budget: int = 0  # above 0 where Gemini's thinking can't be turned off

    # Tools and schemas
    forced_tools: bool = True  # it can be made to call a tool
    enforces_schemas: bool = True  # through Messages, for answers and for strict tools
    schema_with_tools: bool = True  # Gemini can enforce an answer's schema in a request that has tools
    converse_schemas: bool = True  # it takes Converse's `outputConfig`
    converse_strict_tools: bool = False  # it takes Converse's `toolSpec.strict`
    converse_rich_blocks: bool = False  # it takes cache points, a tool result's status, and text beside a result

    def reasons_with(self, effort: object) -> bool:
        """Whether OpenAI's model reasons at this effort, and so refuses sampling settings."""
        return self.openai_reasoning and effort != "none" and bool(effort or self.reasons_by_default)


class _Rule:
    """Fields of the profile of each model whose lower-case name matches."""

    def __init__(self, names: str, **fields: Any) -> None:
        self.names = re.compile(names)
        self.fields = fields


# Every rule that matches applies, and a later one overrides an earlier one.
_RULES = (
    # OpenAI
    _Rule(r"^gpt-[34]", never_reasons=True),
    _Rule(r"gpt-4\.1", max_output=32_768),
    _Rule(r"gpt-4o", max_output=16_384),
    _Rule(r"gpt-4o-2024-05|gpt-4-turbo|gpt-3\.5", max_output=4096),
    _Rule(r"(^|/)(gpt-(oss|[5-9])|o[1-9])", takes_effort=True),
    _Rule(r"^(o[1-9](-|$)|gpt-[5-9](?!-chat))", openai_reasoning=True, reasons_by_default=True, stop_strings=False),
    _Rule(r"^(o1|o3-mini)", stop_strings=True),
    _Rule(r"^gpt-5\.[1-4](?!-(codex|pro|chat))", reasons_by_default=False),
    # Google
    _Rule(r"gemini-", max_output=65_536),
    _Rule(r"gemini-(1\.5|2\.0)", max_output=8192),
    _Rule(r"^gemini-(1\.5|2\.0)", never_reasons=True),
    _Rule(r"(^|/)gemini-(2\.5|[3-9])", takes_effort=True),
    _Rule(r"gemini-[12]\.", thinking_levels=False, schema_with_tools=False),
    _Rule(r"gemini-[12]\.\d-pro", least_thinking_budget=128),
    _Rule(r"gemini-3-pro", medium_thinking_level=False),
    # Amazon
    _Rule(r"amazon\.nova-(micro|lite|pro)", max_output=10_000),
    _Rule(r"amazon\.nova", converse_rich_blocks=True),
    _Rule(r"^arn:", converse_rich_blocks=True),  # an ARN hides the model's name, so nothing is held back from it
)

_CLAUDE = re.compile(r"claude-(?:(?P<family>[a-z]+)-)?(?P<major>\d)(?:[-.](?P<minor>\d)(?!\d))?")


@lru_cache(maxsize=1024)
def profile_of(model: str) -> ModelProfile:
    name = model.lower()
    if claude := _CLAUDE.search(name):
        return _claude(claude["family"], version=float(f"{claude['major']}.{claude['minor'] or 0}"))
    profile = ModelProfile()
    for rule in _RULES:
        if rule.names.search(name):
            profile = replace(profile, **rule.fields)
    return profile


def _claude(family: str | None, version: float) -> ModelProfile:
    """Claude's rules follow its version, so a newer model than we know gets the newest rules."""
    return ModelProfile(
        is_claude=True,
        max_output=_claude_max_output(family, version),
        prefill=version < 4.6,
        audio_input=False,
        sampling=version < 4.7,
        top_p_with_temperature=version < 4.1,
        never_reasons=version < 3.7,
        adaptive_thinking=version >= 4.6,
        thinking_budget=version < 4.7,
        output_effort=version >= 4.6 or (family == "opus" and version == 4.5),
        forced_tools=version < 5.1 or family == "haiku",
        enforces_schemas=version >= 4.1,
        converse_schemas=version >= 4.5,
        converse_strict_tools=version >= 4.5,
        converse_rich_blocks=True,
    )


def _claude_max_output(family: str | None, version: float) -> int:
    if version >= 4.6:
        return 128_000
    if version >= 3.7:
        return 32_000 if family == "opus" and version < 4.5 else 64_000
    return 8192 if version >= 3.5 else 4096
