"""What a server takes, whichever model it runs. A preset names one of these profiles."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerProfile:
    # The one output cap that it honours. It would ignore or refuse the other.
    cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    # Whether it takes `stream_options.include_usage`, which makes a stream report its tokens. None is unknown.
    stream_usage: bool | None = None
    # If set, it refuses a request that has any other field.
    only_fields: frozenset[str] | None = None
    # Fields of OpenAI's that it refuses, where it has no closed list.
    refused_fields: tuple[str, ...] = ()
    # Levels of `reasoning_effort` that it refuses.
    missing_efforts: tuple[str, ...] = ()
    # If set, it refuses any other `service_tier`.
    service_tiers: tuple[str, ...] | None = None
    # Its own names for OpenAI's fields.
    renamed: Mapping[str, str] = field(default_factory=dict)
    # It refuses the developer role, and message keys beyond the basic ones.
    plain_messages: bool = False
    # It takes a system message in mid-conversation. Many open models' chat templates refuse one.
    late_system_messages: bool = False
    # It demands nine-character tool ids, no empty message, and no user turn straight after a tool result.
    strict_turns: bool = False
    # It refuses a past tool call that comes without `reasoning_content`.
    needs_reasoning_content: bool = False
    # It refuses a past tool call that comes without a thought signature.
    needs_thought_signature: bool = False
    # It refuses a forced tool call unless thinking is turned off.
    thinking_blocks_forced_tools: bool = False
    # Whether it can enforce a JSON schema. If not, a request for one goes to another target.
    json_schema: bool = True
    # Whether Gemini's function calls take an id. If not, calls and results are paired by their order.
    function_call_ids: bool = True
    # Whether Gemini must be told to report its searches before it will search beside function tools.
    reports_hosted_calls: bool = True
    # The type of the tool with which any of its models can search the web.
    web_search_tool: str | None = None
    # Whether each whole stream has a finish reason, so that one without it was cut. None is learned from its streams.
    sends_finish_reason: bool | None = True
    # Whether tokens that are read from the prompt cache count against its rate limit.
    rate_counts_cache_reads: bool = True
    # Its rate limit counts a call's whole output cap, however little of that is used.
    rate_counts_output_cap: bool = False


_COMMON_FIELDS = (
    "model messages prompt input encoding_format temperature top_p max_tokens stream stop response_format tools"
    " tool_choice parallel_tool_calls presence_penalty n reasoning_effort"
)

UNKNOWN = ServerProfile(sends_finish_reason=None)
COMPATIBLE = ServerProfile(stream_usage=True)
ONLY_MAX_TOKENS = ServerProfile(cap_field="max_tokens", stream_usage=True)

OPENAI = ServerProfile(cap_field="max_completion_tokens", late_system_messages=True, stream_usage=True)
AZURE = replace(OPENAI, rate_counts_output_cap=True)
OPENROUTER = ServerProfile(stream_usage=True, sends_finish_reason=False, web_search_tool="openrouter:web_search")
GROQ = ServerProfile(
    stream_usage=True,
    plain_messages=True,
    refused_fields=(
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "verbosity",
    ),
    missing_efforts=("minimal",),
    rate_counts_cache_reads=False,
)
VERTEX = ServerProfile(function_call_ids=False, reports_hosted_calls=False)
MISTRAL = ServerProfile(
    cap_field="max_tokens",
    stream_usage=False,
    only_fields=frozenset(
        f"{_COMMON_FIELDS} frequency_penalty random_seed metadata prediction prompt_mode safe_prompt guardrails"
        " prompt_cache_key output_dimension output_dtype logprobs top_logprobs prompt_logprobs top_prompt_logprobs"
        " top_k min_tokens repetition_penalty service_tier watermarking".split()
    ),
    service_tiers=("auto", "priority", "fast", "standard_only"),
    renamed={"seed": "random_seed", "dimensions": "output_dimension"},
    plain_messages=True,
    strict_turns=True,
)
MISTRAL_ON_AZURE = ServerProfile(cap_field="max_tokens", stream_usage=False, plain_messages=True, strict_turns=True)
DEEPSEEK = ServerProfile(
    cap_field="max_tokens",
    stream_usage=True,
    plain_messages=True,
    needs_reasoning_content=True,
    thinking_blocks_forced_tools=True,
    json_schema=False,
)
GEMINI_OPENAI = ServerProfile(
    cap_field="max_tokens",
    stream_usage=True,
    only_fields=frozenset(f"{_COMMON_FIELDS} stream_options extra_body modalities audio dimensions".split()),
    plain_messages=True,
    needs_thought_signature=True,
)
