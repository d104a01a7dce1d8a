apiVersion: v2
name: llm-gateway
description: An OpenAI-compatible reverse proxy that fails over between LLM providers
version: 0.1.0
appVersion: 0.1.0
