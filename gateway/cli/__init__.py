"""The llm-gateway command."""
