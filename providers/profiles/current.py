"""A few of each vendor's current chat models, for a first priority file and for lists of models."""

from typing import NamedTuple


class CurrentModels(NamedTuple):
    everyday: str
    cheap: str
    strongest: str


# As of 2026-12-31, by the vendor's name in the catalog of models.
CURRENT_MODELS = {
    "openai": CurrentModels(everyday="gpt-6.2-sol", cheap="gpt-6-luna", strongest="gpt-6.3-astra"),
    "anthropic": CurrentModels(everyday="claude-sonnet-5-6", cheap="claude-haiku-5-5", strongest="claude-opus-5-6"),
    "google": CurrentModels(everyday="gemini-4-argon", cheap="gemini-3.5-flash-lite", strongest="gemini-4-argon"),
    "aws": CurrentModels(
        everyday="global.anthropic.claude-sonnet-5-6",
        cheap="global.anthropic.claude-haiku-5-5",
        strongest="global.anthropic.claude-opus-5-6",
    ),
    "openrouter": CurrentModels(
        everyday="anthropic/claude-sonnet-5.6", cheap="openai/gpt-6-luna", strongest="openai/gpt-6.3-astra"
    ),
    "groq": CurrentModels(everyday="openai/gpt-oss-120b", cheap="openai/gpt-oss-20b", strongest="openai/gpt-oss-120b"),
    "mistral": CurrentModels(
        everyday="mistral-medium-latest", cheap="mistral-small-latest", strongest="mistral-large-4"
    ),
    "deepseek": CurrentModels(everyday="deepseek-v4-pro", cheap="deepseek-flash", strongest="deepseek-v4-pro"),
    "x-ai": CurrentModels(everyday="grok-4.7", cheap="grok-4.3", strongest="grok-4.7"),
    "together": CurrentModels(
        everyday="moonshotai/Kimi-K3", cheap="openai/gpt-oss-120b", strongest="moonshotai/Kimi-K3.1-Pro"
    ),
}
