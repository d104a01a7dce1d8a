"""What a model accepts, judged by its name. A name we don't know gets the request as the client wrote it."""

import re
from dataclasses import dataclass
from functools import lru_cache

_OUTPUT_CAPS = (
    (r"gpt-4o-2024-05|gpt-4-turbo|gpt-3\.5", 4096),
    (r"gpt-4o", 16_384),
    (r"gpt-4\.1", 32_768),
    (r"amazon\.nova-(micro|lite|pro)", 10_000),
    (r"gemini-(1\.5|2\.0)", 8192),
    (r"gemini-", 65_536),
)


@dataclass(frozen=True, slots=True)
class Traits:
    max_output: int | None = None
    claude: float = 0  # the version, such as 4.5
    prefill: bool = False
    sampling: bool = True
    forced_tools: bool = True
    openai_reasoning: bool = False
    reasons_by_default: bool = False
    never_reasons: bool = False
    takes_effort: bool = False
    stop_strings: bool = True

    def reasons_with(self, effort: object) -> bool:
        """Whether OpenAI's model reasons at this effort, and so refuses sampling settings."""
        return self.openai_reasoning and effort != "none" and bool(effort or self.reasons_by_default)


@lru_cache(maxsize=1024)
def traits(model: str) -> Traits:
    name = model.lower()
    if found := re.search(r"claude-(?:([a-z]+)-)?(\d)(?:[-.](\d)(?!\d))?", name):
        return _claude(found[1], float(f"{found[2]}.{found[3] or 0}"))
    reasoning = bool(re.match(r"o[1-9](-|$)|gpt-[5-9](?!-chat)", name))
    return Traits(
        max_output=next((cap for pattern, cap in _OUTPUT_CAPS if re.search(pattern, name)), None),
        openai_reasoning=reasoning,
        reasons_by_default=reasoning and not re.match(r"gpt-5\.[1-4](?!-(codex|pro|chat))", name),
        takes_effort=reasoning or bool(re.search(r"(^|/)(gpt-(oss|[5-9])|o[1-9]|gemini-(2\.5|[3-9]))", name)),
        stop_strings=not reasoning or name.startswith(("o1", "o3-mini")),
        never_reasons=bool(re.match(r"gpt-[34]|gemini-(1\.5|2\.0)", name)),
    )


def _claude(family: str | None, version: float) -> Traits:
    if version >= 4.6:
        cap = 128_000
    elif version >= 3.7:
        cap = 32_000 if family == "opus" and version < 4.5 else 64_000
    else:
        cap = 8192 if version >= 3.5 else 4096
    return Traits(
        max_output=cap,
        claude=version,
        prefill=version < 4.6,
        sampling=version < 4.7,
        forced_tools=version < 5.1 or family == "haiku",
        never_reasons=version < 3.7,
    )
