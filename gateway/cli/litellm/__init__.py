"""Turns a LiteLLM `config.yaml` into a priority file. docs/guides/from-litellm.md says what maps to what."""
