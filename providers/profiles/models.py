"""What a model takes, judged by its name. A name we don't know gets the request as the client wrote it."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from providers.profiles.bedrock import bedrock_fields
from providers.profiles.claude import claude_fields


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelProfile:
    is_claude: bool = False  # Anthropic's rules for sampling, caps and thinking hold in whichever format carries it

    # OpenAI's two APIs
    chat_api: bool = True  # if not, it has only Responses
    chat_tools_with_reasoning: bool = True  # if not, only Responses takes function tools while it reasons
    chat_tools_need_effort_none: bool = False  # for that, leaving the effort out is not enough

    # Input and output
    max_output: int | None = None  # it refuses a higher cap
    prefill: bool | None = None  # it carries on from a final assistant message; None is unknown
    stop_strings: bool = True  # if not, the gateway enforces them on a translated request
    audio_input: bool = True
    one_system_message: bool = False  # its chat template takes only one, at the start
    needs_reasoning_content: bool = False  # it refuses a past tool call that comes without `reasoning_content`
    system_turns: bool = True  # it takes the `system` role among Anthropic's `messages`
    message_phases: bool = False  # it wants to be told which of its past messages were final answers

    # Sampling
    sampling: bool = True  # if not, it refuses temperature, top_p and top_k
    penalties: bool = True  # if not, it refuses presence_penalty and frequency_penalty
    top_p_with_temperature: bool = True  # if not, it refuses the two together

    # Effort and thinking
    never_reasons: bool = False  # it refuses every reasoning setting
    takes_effort: bool = False  # it is known to take OpenAI's `reasoning_effort`
    missing_efforts: tuple[str, ...] = ()  # the levels of `reasoning_effort` that it refuses
    openai_reasoning: bool = False  # it refuses `max_tokens`, and sampling settings while it reasons
    reasons_by_default: bool = False  # it reasons even when no effort is given
    adaptive_thinking: bool | None = None  # it takes Anthropic's `thinking: adaptive`; None is unknown
    thinking_budget: bool = True  # it takes Anthropic's `budget_tokens`
    thinking_off: bool = True  # it takes Anthropic's `thinking: disabled`
    thinking_between_tools: bool = True  # it takes Anthropic's `thinking: between_tools`
    missing_output_efforts: tuple[str, ...] = ()  # the levels of `output_config.effort` that it refuses
    output_effort: bool = True  # it takes Anthropic's `output_config.effort`
    efforts_that_need_thinking: tuple[str, ...] = ()  # the levels of it that it refuses with `thinking: disabled`
    turn_effort: bool = True  # it takes an `output_config` on a system message
    reasoning_context: bool = True  # it takes OpenAI's `reasoning.context`
    thinking_levels: tuple[str, ...] = ("LOW", "MEDIUM", "HIGH")  # Gemini's; with none, it takes `thinkingBudget`
    least_thinking_budget: int = 0  # above 0 where Gemini's thinking can't be turned off

    # Tools and schemas
    forced_tools: bool = True  # it can be made to call a tool; if not, it is told to
    enforces_schemas: bool = True  # through Messages, for answers and for strict tools
    arrays_need_items: bool = False  # it refuses a tool whose schema has an array with no `items`
    always_searches: bool = False  # it searches the web for each answer, and takes `web_search_options`
    search_with_tools: bool = True  # Gemini can search the web in a request that has function tools or a schema
    schema_with_tools: bool = True  # Gemini can enforce an answer's schema in a request that has tools
    bedrock_messages: bool = False  # on Bedrock, a Messages request goes to InvokeModel as it is, not to Converse
    bedrock_counts_tokens: bool = False  # Bedrock's runtime has CountTokens for it
    converse_schemas: bool = True  # it takes Converse's `outputConfig`
    converse_strict_tools: bool = False  # it takes Converse's `toolSpec.strict`
    converse_rich_blocks: bool = False  # it takes a tool result's status, and text beside a result

    # Prompt caching
    converse_cache_points: bool = False  # it takes them in the system prompt and the messages
    converse_tool_cache_points: bool = False  # it takes them among the tools too
    converse_cache_ttl: bool = False  # a cache point can have a `ttl`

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
    _Rule(r"^gpt-(5\.([4-9]|\d\d)|[6-9])(?!.*-chat)", chat_tools_with_reasoning=False),
    _Rule(r"^(gpt-[5-9]|o[1-9]).*-(codex|pro|deep-research)(-|$)|^(codex-|computer-use-)", chat_api=False),
    _Rule(r"^gpt-(5\.([6-9]|\d\d)|[6-9])(?!.*-chat)", chat_tools_need_effort_none=True),
    _Rule(r"^o[1-9]|(^|/)gpt-oss", missing_efforts=("none", "minimal", "xhigh", "max")),
    _Rule(r"^gpt-[5-9]", missing_efforts=("minimal",)),
    _Rule(r"^gpt-5(-|$)", missing_efforts=("none", "xhigh", "max")),
    _Rule(r"^gpt-5\.1(-|$)(?!codex-max)", missing_efforts=("minimal", "xhigh", "max")),
    _Rule(r"^gpt-5\.[2-5](-|$)", missing_efforts=("minimal", "max")),
    _Rule(r"^gpt-5.*-(codex|pro)(-|$)", missing_efforts=("none", "minimal", "max")),
    _Rule(r"^gpt-([6-9].*-astra|(6\.\d+|[7-9][.\d]*)-sol)", missing_efforts=("none", "minimal")),
    _Rule(r"^gpt-([6-9]|5\.([4-9]|\d\d))(?!.*-chat)", max_output=128_000),
    _Rule(r"(^|/)(gpt-\d|o[1-9])", arrays_need_items=True),
    _Rule(r"^gpt-(5\.([3-9]|\d\d)|[6-9])(?!.*-chat)", message_phases=True),
    _Rule(r"^(o[1-9]|gpt-5(\.[1-3])?)(-|$)", reasoning_context=False),
    _Rule(r"^gpt-.*-search-", always_searches=True),
    # Google
    _Rule(r"gemini-", max_output=65_536),
    _Rule(r"gemini-[4-9]", max_output=None),
    _Rule(r"gemini-(1\.5|2\.0)", max_output=8192),
    _Rule(r"^gemini-(1\.5|2\.0)", never_reasons=True),
    _Rule(r"(^|/)gemini-(2\.5|[3-9])", takes_effort=True, missing_efforts=("xhigh", "max")),
    _Rule(r"gemini-[12]\.", thinking_levels=(), schema_with_tools=False, search_with_tools=False),
    _Rule(r"gemini-[12]\.\d-pro", least_thinking_budget=128),
    _Rule(r"gemini-3-pro", thinking_levels=("LOW", "HIGH")),
    _Rule(r"gemma-[4-9]|gemini-3\.1-flash-lite-image", thinking_levels=("MINIMAL", "HIGH")),
    _Rule(r"(^|/)gemini-[4-9]", missing_efforts=("none", "minimal", "xhigh", "max")),
    # Others. A name with a maker's prefix is a relay's, which has rules of its own.
    _Rule(r"^grok-(3-mini|[4-9]|code|build)(?!.*non-reasoning)", stop_strings=False, penalties=False),
    _Rule(r"^kimi-(k2-thinking|k2\.[5-9]|k[3-9])|^deepseek-(reasoner|flash|v[4-9])", needs_reasoning_content=True),
    _Rule(r"^sonar", always_searches=True),
    _Rule(r"qwen-?(3\.[5-9]|[4-9](?![\db]))", one_system_message=True),
)


@lru_cache(maxsize=1024)
def profile_of(model: str) -> ModelProfile:
    name = model.lower()
    claude = claude_fields(name)
    if claude:
        return ModelProfile(**claude)
    profile = ModelProfile()
    for rule in _RULES:
        if rule.names.search(name):
            profile = replace(profile, **rule.fields)
    return replace(profile, **bedrock_fields(name))
