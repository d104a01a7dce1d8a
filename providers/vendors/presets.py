"""Known vendors, as data."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Quirks:
    """Where an OpenAI-compatible server departs from OpenAI."""

    cap_field: str | None = None  # the one output cap field it honours
    stream_usage: bool | None = None  # whether it takes stream_options.include_usage; None is unknown
    only_fields: frozenset[str] | None = None  # it rejects every other field
    renamed: dict[str, str] = field(default_factory=dict)
    plain_messages: bool = False  # no developer role, and no message keys beyond the basic ones
    strict_turns: bool = False  # nine-character tool ids, no empty message, no user turn straight after a tool result
    needs_reasoning_content: bool = False
    needs_thought_signature: bool = False
    json_schema: bool = True
    states_finish: bool | None = True  # whether each whole stream has a finish reason; None is to be learned


@dataclass(frozen=True, slots=True)
class Preset:
    type: str
    base_url: str | None = None
    key_variable: str | None = None
    quirks: Quirks = field(default_factory=lambda: Quirks(states_finish=None))
    responses: bool = False
    prefill: bool | None = None  # whether it carries on from a final assistant message; None goes by the model


_COMMON = (
    "model messages prompt input encoding_format temperature top_p max_tokens stream stop response_format tools"
    " tool_choice parallel_tool_calls presence_penalty n reasoning_effort"
)
_MISTRAL = Quirks(
    cap_field="max_tokens",
    stream_usage=False,
    only_fields=frozenset(
        f"{_COMMON} frequency_penalty random_seed metadata prediction prompt_mode safe_prompt guardrails"
        " prompt_cache_key output_dimension output_dtype".split()
    ),
    renamed={"seed": "random_seed", "dimensions": "output_dimension"},
    plain_messages=True,
    strict_turns=True,
)
_GEMINI = Quirks(
    cap_field="max_tokens",
    stream_usage=True,
    only_fields=frozenset(f"{_COMMON} stream_options extra_body modalities audio dimensions".split()),
    plain_messages=True,
    needs_thought_signature=True,
)
_DEEPSEEK = Quirks("max_tokens", True, plain_messages=True, needs_reasoning_content=True, json_schema=False)
_OPENAI = Quirks("max_completion_tokens", True)
_USUAL = Quirks(stream_usage=True)
_OLD_CAP = Quirks("max_tokens", True)

PRESETS = {
    "openai": Preset("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", _OPENAI, responses=True),
    "anthropic": Preset("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "azure": Preset("azure", None, "AZURE_OPENAI_API_KEY", _OPENAI, responses=True),
    "gemini": Preset("gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
    "vertex": Preset("vertex"),
    "bedrock": Preset("bedrock", None, "AWS_BEARER_TOKEN_BEDROCK"),
    "openrouter": Preset(
        "openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", Quirks(stream_usage=True, states_finish=False)
    ),
    "groq": Preset(
        "openai", "https://api.groq.com/openai/v1", "GROQ_API_KEY", Quirks(stream_usage=True, plain_messages=True)
    ),
    "mistral": Preset("openai", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", _MISTRAL),
    "deepseek": Preset("openai", "https://api.deepseek.com", "DEEPSEEK_API_KEY", _DEEPSEEK),
    "xai": Preset("openai", "https://api.x.ai/v1", "XAI_API_KEY", _USUAL),
    "together": Preset("openai", "https://api.together.ai/v1", "TOGETHER_API_KEY", _OLD_CAP),
    "gemini-openai": Preset("openai", "https://generativelanguage.googleapis.com/v1beta/openai", None, _GEMINI),
    "ollama": Preset("openai", "http://127.0.0.1:11434/v1", None, _OLD_CAP),
    "vllm": Preset("openai", "http://127.0.0.1:8000/v1", None, _USUAL),
    "llamacpp": Preset("openai", "http://127.0.0.1:8080/v1", None, _USUAL, prefill=True),
}
