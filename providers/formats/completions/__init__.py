"""Text completions, which only OpenAI-compatible servers have."""
