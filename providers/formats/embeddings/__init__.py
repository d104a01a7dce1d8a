"""Embeddings: checked on OpenAI-compatible servers, translated for the clouds."""
