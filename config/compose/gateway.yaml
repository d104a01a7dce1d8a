# yaml-language-server: $schema=../gateway.schema.json
# The priority file of compose.yaml. A saved change applies at once.
# A variable used here must also be listed under the gateway's `environment` there.

providers:
  openai: {api_key: "${OPENAI_API_KEY}"}
  anthropic: {api_key: "${ANTHROPIC_API_KEY}"}

routes:
  chat: [openai/gpt-6.2-sol, anthropic/claude-sonnet-5-6]
  cheap: [openai/gpt-6-luna, anthropic/claude-haiku-5-5]
