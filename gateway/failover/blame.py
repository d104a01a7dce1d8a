"""When it is unclear whose fault a failure is, a tiny test call to the same target decides."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.clock import Clock
from gateway.events import Emit, Run, TestCallEnded
from gateway.failover.attempt import TinyCallResult
from gateway.failover.call import Call
from gateway.routes import Deployment
from gateway.state.bounded import BoundedDict
from providers.errors import GatewayError, ProviderTimeoutException

INTERVAL = 10.0  # between two test calls to one target
# Beyond the time that the failure took to come. A slower call is taken to be on its way to an answer.
EXTRA_SECONDS = 3.0
LONGEST_SECONDS = 60.0
MAX_TARGETS = 4000

MakeTestCall = Callable[[Deployment], Awaitable[TinyCallResult | None]]

_VARYING = re.compile(r"[\w-]*\d[\w-]*")  # request ids, times and counts


class _Test(NamedTuple):
    began: float
    task: "asyncio.Task[TinyCallResult | None]"


class TestCalls:
    def __init__(self, clock: Clock, emit: Emit) -> None:
        self._clock = clock
        self._emit = emit
        self._latest: BoundedDict[str, _Test] = BoundedDict(MAX_TARGETS)

    async def is_targets_fault(self, run: Run, call: Call, error: GatewayError, make: MakeTestCall) -> bool | None:
        """None where the kind of request has no tiny call. Requests that fail together share one."""
        has_answered_since = call.waits[0].pace.latest_answered > call.began
        if has_answered_since and len(call.deployment.target.deployments) == 1:
            return False
        key = call.deployment.target.circuit
        test = self._latest.get(key)
        if test is None or self._clock.now() - test.began >= INTERVAL:
            test = self._latest[key] = _Test(self._clock.now(), asyncio.create_task(self._run(run, call, make)))
        result = await asyncio.shield(test.task)
        if result is None:
            return None
        return result.error is not None and _wording(result.error) == _wording(error)

    async def _run(self, run: Run, call: Call, make: MakeTestCall) -> TinyCallResult | None:
        began = self._clock.now()
        timeout = min(began - call.began + EXTRA_SECONDS, LONGEST_SECONDS)
        try:
            async with asyncio.timeout(timeout):
                result = await make(call.deployment)
        except TimeoutError:
            result = TinyCallResult(ProviderTimeoutException(f"no answer to a test call within {timeout:.3g} s"))
        if result:
            seconds = self._clock.now() - began
            self._emit(TestCallEnded(run, call.deployment.target, result.error, seconds=seconds, usage=result.usage))
        return result


def _wording(error: GatewayError) -> str:
    """What two refusals of the same kind share. Any two server errors or rate limits are alike."""
    if error.is_retryable:
        return error.category
    return f"{error.provider_status} {error.code} {_VARYING.sub('', error.said)}"
