"""Tells the client of an API that the gateway does not serve so, in the error shape that it shows to its user.

Such a client sends its key where the gateway does not look, so a check of keys would only send it after a new one.
"""

import re

from providers.wire import Json

_GEMINI = re.compile(
    r"^/v1/v1(?:alpha|beta)1?/|:(?:(?:streamG|g)enerateContent|countTokens|embedContent|batchEmbedContents|\w*[pP]redict)$"
)
_BEDROCK = re.compile(r"/model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream|count-tokens)")
_OLLAMA = re.compile(r"/api/(?:chat|generate|embed|embeddings|tags|show|ps|pull|version)")


def unserved_api_error(path: str) -> Json | None:
    """The body of a 404, for a path as `api_path` gives it."""
    if _GEMINI.search(path):
        return {"error": {"code": 404, "message": _message("Gemini or Vertex"), "status": "NOT_FOUND"}}
    if _BEDROCK.fullmatch(path.removeprefix("/v1")):
        return {"__type": "UnknownOperationException", "message": _message("Bedrock")}
    if _OLLAMA.fullmatch(path.removeprefix("/v1")):
        return {"error": _message("Ollama")}
    return None


def _message(api: str) -> str:
    return (
        f"The gateway does not serve the {api} API. Use an OpenAI or Anthropic client, which can reach the same models"
        " through /v1/chat/completions, /v1/responses or /v1/messages"
    )
