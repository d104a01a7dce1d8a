"""The smallest real call to a target: the test call of the failover loop, and of `check --live`."""

import re
from collections.abc import Mapping
from contextlib import suppress

from gateway.admission.headers import VIA
from gateway.admission.rates.limiter import Rates
from gateway.clock import Clock
from gateway.failover.call import RequestKind
from gateway.proxy.notices import Notices
from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.routes import Deployment
from gateway.spend.budgets import Budgets
from gateway.state.ttl_table import TtlTable
from providers.errors import (
    BadRequestException,
    GatewayError,
    InvalidResponseException,
    ModelUnavailableException,
    ProviderAuthException,
    ProviderTimeoutException,
)
from providers.formats.endpoint import Plan, Upstream
from providers.formats.registry import all_endpoints
from providers.http.stream import ProviderStream
from providers.http.transport import Transport
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Answer, Usage
from providers.wire import Json, dumps

OUTPUT_CAP = 16
SILENCE_SECONDS = 60.0

_PROMPT = "Count from one to twenty."  # it fills the cap, so that a model which writes slowly shows it
_MESSAGES = [{"role": "user", "content": _PROMPT}]
_TINY_REQUESTS: dict[str, Json] = {
    "chat/completions": {"messages": _MESSAGES, "max_tokens": OUTPUT_CAP},
    "messages": {"messages": _MESSAGES, "max_tokens": OUTPUT_CAP},
    "responses": {"input": _MESSAGES, "max_output_tokens": OUTPUT_CAP, "store": False},
    "completions": {"prompt": _PROMPT, "max_tokens": OUTPUT_CAP},
    "embeddings": {"input": "a"},
    "moderations": {"input": "a"},
    "rerank": {"query": "a", "documents": ["a"]},
}
_CHAT = RequestKind(operation="chat/completions")
_SEARCHES = re.compile(r"sonar|search|research|compound|:online", re.IGNORECASE)  # and bills for each search


def ran_out_of_cap(error: GatewayError) -> bool:
    """How OpenAI says that a healthy model's reasoning used up a tiny cap."""
    return isinstance(error, BadRequestException) and "output limit was reached" in error.said


async def tiny_call(
    deployment: Deployment, kind: RequestKind, transport: Transport, clock: Clock, headers: Mapping[str, str]
) -> Answer:
    """Raise the target's failure. The caller bounds the time."""
    target = deployment.target
    endpoint = all_endpoints()[f"/v1/{kind.operation}"]
    fields = _TINY_REQUESTS[kind.operation] | {"model": target.model} | ({"stream": True} if kind.stream else {})
    reasoning_filter = ReasoningFilter(target.provider, ReasoningMemory(TtlTable("issuers"), clock))
    plan = endpoint.plan(
        endpoint.read(dumps(fields), {}, clock.wall), Upstream(target.destination, deployment.account, reasoning_filter)
    )
    assert isinstance(plan, Plan)
    plan.call.headers |= {**headers, "x-gateway-test-call": "1"}
    try:
        exchange = await transport.open(plan.call, deployment.key, target.connect_timeout)
        if kind.stream:
            return await _read_to_the_end(ProviderStream(exchange, plan.reader(plan.draft), _refuse_empty))
        answer = await exchange.answer(plan.inspect, lambda _size: None)
    except GatewayError as error:
        if ran_out_of_cap(error):
            return Answer([], "length", Usage())
        raise
    if answer.is_empty:
        _refuse_empty(answer.usage)
    return answer.answer or Answer([], "stop", answer.usage)


async def _read_to_the_end(stream: ProviderStream) -> Answer:
    try:
        await stream.first_output(
            SILENCE_SECONDS, ProviderTimeoutException("no further output"), spares_reasoning=False
        )
        while not stream.drained:
            await stream.read()
    finally:
        stream.close()
    assert stream.answer
    return stream.answer


def _refuse_empty(usage: Usage) -> None:
    if usage.output < OUTPUT_CAP - 1:  # some servers say `stop` when hidden reasoning has used up the cap
        raise InvalidResponseException("the answer is empty", provider_status=200)


class TinyCaller:
    """The failover loop's `Tester`."""

    def __init__(self, transport: Transport, rates: Rates, budgets: Budgets, clock: Clock, gateway_id: str) -> None:
        self.notices = Notices()
        self._transport = transport
        self._rates = rates
        self._budgets = budgets
        self._clock = clock
        self._headers = {VIA: gateway_id}

    def can_test(self, deployment: Deployment, kind: RequestKind, now: float) -> bool:
        target = deployment.target
        if not (target.test_calls and target.model and kind.operation in _TINY_REQUESTS):
            return False
        return self._budgets.obstacle("", target) is None and self._rates.has_room_to_spare(deployment, now)

    def is_priced_by_request(self, deployment: Deployment, kind: RequestKind) -> bool:
        return kind.operation == "rerank" or bool(_SEARCHES.search(deployment.target.model))

    async def call(self, deployment: Deployment, kind: RequestKind) -> Usage:
        """A target that answers a chat is well, whatever it says at an endpoint that one client chose."""
        try:
            return await self._call(deployment, kind)
        except (ProviderAuthException, ModelUnavailableException) as error:
            if error.is_unclear and kind.operation != _CHAT.operation:
                with suppress(GatewayError):
                    return await self._call(deployment, _CHAT)
            raise

    async def _call(self, deployment: Deployment, kind: RequestKind) -> Usage:
        self._rates.count_test_call(deployment, self._clock.now())
        answer = await tiny_call(deployment, kind, self._transport, self._clock, self._headers)
        self.notices.judge_test_call(deployment, answer)
        return answer.usage
