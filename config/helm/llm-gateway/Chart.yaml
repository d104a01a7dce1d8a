apiVersion: v2
name: llm-gateway
description: An OpenAI-compatible reverse proxy that fails over between LLM providers
version: 0.2.0
appVersion: 0.2.0
