"""The paths that apps call, as ours: a base URL may have no /v1 or two, and Azure's clients have their own."""

import re

from aiohttp import web
from msgspec import Struct

_BASE = re.compile(r"(?:/+(?:v1|openai)(?=/))*/*")
# A route's name may hold slashes, so it runs up to the first word that starts an endpoint.
_DEPLOYMENT = re.compile(
    r"deployments/(?P<name>.+?)/(?P<operation>(?:chat/completions|completions|embeddings|moderations|rerank)"
    r"|(?:images|audio)/\w+|(?:responses|messages|models)(?:/[\w-]+){0,2})"
)


class ApiPath(Struct, frozen=True):
    path: str  # with one /v1
    deployment: str | None = None  # the route that an Azure path names


def api_path(http: web.BaseRequest) -> ApiPath:
    rest = _BASE.sub("", http.path, count=1).rstrip("/")
    azure = _DEPLOYMENT.fullmatch(rest)
    if azure:
        return ApiPath(f"/v1/{azure['operation']}", deployment=azure["name"])
    return ApiPath(f"/v1/{rest}")


def onward_query(http: web.BaseRequest) -> str:
    """Without an Azure client's `api-version`: a provider's is in its own settings."""
    pairs = http.rel_url.raw_query_string.split("&")
    return "&".join(pair for pair in pairs if not pair.startswith("api-version="))
