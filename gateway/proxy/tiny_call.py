"""The smallest real call to a target, for `check --live` and for telling whose fault a failure is."""

import time
from collections.abc import Mapping

from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.routes import Deployment
from providers.formats.endpoint import Endpoint, Plan, Upstream
from providers.http.transport import Transport
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Usage
from providers.wire import Json, dumps

_SAY_OK = [{"role": "user", "content": "Say OK"}]

TINY_REQUESTS: dict[str, Json] = {
    "chat/completions": {"messages": _SAY_OK, "max_tokens": 16},
    "messages": {"messages": _SAY_OK, "max_tokens": 16},
    "responses": {"input": _SAY_OK, "max_output_tokens": 16, "store": False},
    "completions": {"prompt": "Say OK", "max_tokens": 16},
    "embeddings": {"input": "a"},
    "moderations": {"input": "a"},
    "rerank": {"query": "a", "documents": ["a"]},
}


async def tiny_call(
    endpoint: Endpoint,
    deployment: Deployment,
    transport: Transport,
    memory: ReasoningMemory,
    headers: Mapping[str, str],
) -> Usage:
    """Raise the target's failure. The caller bounds the time."""
    target = deployment.target
    request = endpoint.read(dumps(TINY_REQUESTS[endpoint.operation] | {"model": target.model}), {}, time.time)
    upstream = Upstream(target.destination, deployment.account, ReasoningFilter(target.provider, memory))
    plan = endpoint.plan(request, upstream)
    assert isinstance(plan, Plan)
    plan.call.headers |= headers
    exchange = await transport.open(plan.call, deployment.key, target.connect_timeout)
    reply = await exchange.answer(plan.inspect, lambda _size: None)
    return reply.usage
