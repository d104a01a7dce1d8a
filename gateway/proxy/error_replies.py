"""Errors as HTTP responses."""

import math
from collections.abc import Sequence

from aiohttp import web

from gateway.events import Outcome
from providers.errors import FailoverableException, GatewayError
from providers.wire import Json, dumps


def json_response(body: object, headers: dict[str, str] | None = None, status: int = 200) -> web.Response:
    return web.Response(body=dumps(body), status=status, headers=headers, content_type="application/json")


def error_details(error: GatewayError, run_id: str, agent_id: str | None, outcomes: Sequence[Outcome]) -> Json:
    return {
        "error_category": error.category,
        "is_retryable": error.is_retryable,
        "agent_id": agent_id,
        "run_id": run_id,
        "attempts": [outcome.describe(for_client=True) for outcome in outcomes],
    }


def error_response(error: GatewayError, envelope: Json, headers: dict[str, str]) -> web.Response:
    if error.retry_after is not None:
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    if not error.is_retryable and (isinstance(error, FailoverableException) or error.http_status >= 500):
        headers["x-should-retry"] = "false"  # the SDKs would retry any 5xx
    return json_response(envelope, headers, error.http_status)
