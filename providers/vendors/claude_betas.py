"""The kinds of Anthropic's beta flags that each cloud takes. It refuses a request over one that it doesn't know."""

CLOUD_BETA_NAMES = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}

BEDROCK_BETAS = (
    "advanced-tool-use-",
    "compact-",
    "computer-use-",
    "context-1m-",
    "context-management-",
    "fine-grained-tool-streaming-",
    "inline-tools-",
    "interleaved-thinking-",
    "mid-conversation-output-config-",
    "mid-conversation-tool-changes-",
    "per-turn-control-",
    "thinking-binding-controls-",
    "thinking-display-updates-",
    "thinking-token-count-",
    "tool-search-tool-",
)
VERTEX_BETAS = (
    *BEDROCK_BETAS,
    "claude-code-",
    "effort-",
    "mid-conversation-system-clear-at-",
    "task-budgets-",
    "web-search-",
)
FOUNDRY_BETAS = (
    *VERTEX_BETAS,
    "advisor-tool-",
    "code-execution-",
    "extended-cache-ttl-",
    "files-api-",
    "mcp-client-",
    "mid-conversation-",
    "prompt-caching-",
    "redact-thinking-",
    "skills-",
    "structured-outputs-",
    "thinking-display-",
    "web-fetch-",
)
