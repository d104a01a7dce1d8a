# yaml-language-server: $schema=gateway.schema.json
# The priority file. Check it with:  llm-gateway check --config config/gateway.yaml
# Every setting is in docs/reference/settings.md.

providers:
  openai: {api_key: "${OPENAI_API_KEY}"}          # a known name brings its type and base_url
  anthropic: {api_key: "${ANTHROPIC_API_KEY}"}
  local:                                          # any OpenAI-compatible server
    type: openai
    base_url: http://127.0.0.1:11434/v1

defaults:                                         # any route setting, for all routes
  max_retry_after: 10                             # a shorter Retry-After is waited out; a longer one fails over

routes:
  chat:                                           # the model name that clients send
    targets:                                      # the first is preferred
      - openai/gpt-6.2-sol
      - anthropic/claude-sonnet-5-6
      - {provider: local, model: llama3.2, timeout: 120}   # a hard limit; without one, what is late is learned

  reasoning:
    deadline: 1200                                # for the whole request, if a model may think for over 10 minutes
    targets: [openai/gpt-6.3-astra, anthropic/claude-opus-5-6]

  cheap: [openai/gpt-6-luna, anthropic/claude-haiku-5-5]   # the short form

  embed: [openai/text-embedding-3-small]          # a backup must serve the same model, or the vectors would not match

# To listen beyond loopback, give each application a key:
# clients:
#   refund-bot: {key: "${REFUND_BOT_KEY}", routes: [chat], requests_per_minute: 600}
# server: {host: 0.0.0.0, admin_key: "${GATEWAY_ADMIN_KEY}"}

# One message when a route leaves its first choice, fails or returns:
# notify: ["${SLACK_WEBHOOK_URL}"]
