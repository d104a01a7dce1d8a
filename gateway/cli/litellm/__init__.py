"""Turns a LiteLLM `config.yaml` into a priority file. docs/litellm.md says what maps to what."""
