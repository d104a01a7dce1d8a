"""The models that the benchmarks of translation name."""

from providers.profiles.current import CURRENT_MODELS

MODELS = {  # one provider type for each format
    "openai": CURRENT_MODELS["openai"].everyday,
    "anthropic": CURRENT_MODELS["anthropic"].everyday,
    "gemini": CURRENT_MODELS["google"].everyday,
    "bedrock": CURRENT_MODELS["aws"].everyday,
}
