"""The models that the benchmarks of translation name."""

from providers.profiles.current import CURRENT_MODELS

MODELS = {  # one provider type for each format
    "openai": CURRENT_MODELS["openai"].everyday,
    "anthropic": CURRENT_MODELS["anthropic"].everyday,
    "gemini": CURRENT_MODELS["google"].everyday,
    "bedrock": "us.anthropic.claude-sonnet-4-6",  # newer ones take Messages as it is, which would leave Converse out
}
