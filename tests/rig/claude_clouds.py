"""How Vertex, Bedrock and Azure wrap the Messages API, and what they refuse beyond Anthropic's own rules."""

import base64
import json
import re

from tests.rig import rules
from tests.rig.wire_formats import aws_frame

_VERSIONS = {"vertex": "vertex-2023-10-16", "bedrock": "bedrock-2023-05-31"}
_BETAS = (
    "interleaved-thinking-2025-05-14",
    "context-management-2025-06-27",
    "tool-search-tool-2025-10-19",
    "per-turn-control-2026-07-01",
)
_BETAS_BEYOND_BEDROCK = ("task-budgets-2026-03-13", "mid-conversation-system-clear-at-2026-08-21")


def objections(hit, cloud, issuer, issued):
    body = dict(hit.body)
    betas = hit.headers.get("anthropic-beta", "").split(",")
    if cloud == "bedrock":
        betas = body.pop("anthropic_beta", [])
        if "stream" in body:
            yield "stream: Extra inputs are not permitted"
        if "x-anthropic-billing-header" in json.dumps(body.get("system", [])[1:]):
            yield "x-anthropic-billing-header is a reserved keyword"
        if any(tool.get("type", "").startswith("web_search") for tool in body.get("tools", [])):
            yield "tools: web search is not supported"
    known = _BETAS if cloud == "bedrock" else _BETAS + _BETAS_BEYOND_BEDROCK
    if any(beta not in known for beta in filter(None, betas)):
        yield "invalid beta flag"
    if cloud == "azure" and not ("x-api-key" in hit.headers or "authorization" in hit.headers):
        yield "no credentials"
    headers = hit.headers
    if cloud in _VERSIONS:
        version = body.pop("anthropic_version", None)
        headers = {"anthropic-version": "2023-06-01" if version == _VERSIONS[cloud] else version}
        if version not in (_VERSIONS[cloud], "2026-10-21") or "model" in body:
            yield "anthropic_version is required, and model is not permitted"
        body["model"] = re.search(r"claude[\w-]+", hit.path)[0]
    yield from rules.messages_objections(body, headers, issuer, issued)


def invoke_frames(frames):
    """Server-sent events as InvokeModel's chunks."""
    texts = [frame.decode() if isinstance(frame, bytes) else frame for frame in frames]
    payloads = [text.partition("data: ")[2].strip().encode() for text in texts]
    return [aws_frame({"bytes": base64.b64encode(payload).decode()}, event_type="chunk") for payload in payloads]
