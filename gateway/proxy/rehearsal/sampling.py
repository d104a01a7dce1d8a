"""Chooses the requests to rehearse, within bounds on rate, time and memory."""

import asyncio

from msgspec import Raw
from msgspec.structs import replace

from gateway.admission.capacity import Capacity
from gateway.admission.limits import Limits
from gateway.condition import HEALTHY
from gateway.proxy.context import RequestContext
from gateway.proxy.rehearsal.caller import dry_run, rehearse
from gateway.proxy.services import Services
from gateway.routes import Target
from gateway.state.bounded import BoundedDict
from gateway.state.token_bucket import TokenBucket
from providers.errors import GatewayBusyException
from providers.formats.conversation import ConversationEndpoint
from providers.neutral.types import Usage

DRY_RUNS_PER_SECOND, DRY_RUN_BURST = 1, 30  # for each route
CALLS_PER_SECOND, CALL_BURST = 2, 30  # for each route
CPU_SHARE, CPU_BURST_SECONDS = 0.01, 0.2  # of all dry runs together
LARGEST_REQUEST_BYTES = 2 * 2**20  # translating more would keep other requests waiting for tens of milliseconds
MAX_ROUTES = 4000
DELAY_SECONDS = 0.01  # so that the client's answer has left first

_ROOM = Limits(max_body_mb=0, max_requests=32, max_buffered_mb=16, client_timeout=0)


class _RouteBudget:
    def __init__(self) -> None:
        self.dry_runs = TokenBucket(DRY_RUNS_PER_SECOND, DRY_RUN_BURST)
        self.calls = TokenBucket(CALLS_PER_SECOND, CALL_BURST)


class Rehearsals:
    def __init__(self) -> None:
        self._budgets: BoundedDict[str, _RouteBudget] = BoundedDict(MAX_ROUTES)
        self._cpu = TokenBucket(CPU_SHARE, CPU_BURST_SECONDS)
        self._running: set[asyncio.Task[None]] = set()
        self._capacity = Capacity()  # their own, so that they take no room from clients

    def consider(self, services: Services, context: RequestContext, *, served_by: Target, usage: Usage | None) -> None:
        route = context.route
        if len(route.targets) < 2 or not context.endpoint.runs_model or context.treated_as_down:
            return
        now = services.clock.now()
        budget = self._budgets.get(route.name) or self._budgets.setdefault(route.name, _RouteBudget())
        is_real = services.failover.draw() < route.rehearse and _is_harmless(context) and budget.calls.take(1, now)
        if not (is_real or (self._cpu.has(0, now) and budget.dry_runs.take(1, now))):
            return
        size = _size(context)
        if size > LARGEST_REQUEST_BYTES:
            return
        try:
            lease = self._capacity.admit(_ROOM)
        except GatewayBusyException:
            return
        if not lease.has_room(size):
            lease.release()
            return
        lease.hold(size)
        backups = [target for target in route.usual_targets if target.enabled and target is not served_by]
        work = self._run(services, replace(context, lease=lease), backups, usage, is_real=is_real)
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _run(
        self, services: Services, context: RequestContext, backups: list[Target], usage: Usage | None, *, is_real: bool
    ) -> None:
        try:
            able = []
            for backup in backups:
                await services.clock.sleep(DELAY_SECONDS)
                began = services.clock.now()
                rehearsed = await dry_run(services, context, backup, usage)
                self._cpu.spend(services.clock.now() - began, began)
                services.emit(rehearsed)
                if rehearsed.outcome == "expressible":
                    able.append(backup)
            if is_real:
                await asyncio.gather(*(_call(services, context, backup) for backup in able))
        finally:
            context.lease.release()


async def _call(services: Services, context: RequestContext, backup: Target) -> None:
    """Only a backup that is well and has room to spare is called, and never the first choice during its outage."""
    if services.budgets.obstacle(context.run.client, backup):
        return
    health = services.failover.health
    now = services.clock.now()
    well = [deployment for deployment in backup.deployments if health.condition(deployment, now) is HEALTHY]
    if well and health.capacity.room(backup) > 1 and not context.route.is_first_choice(backup):
        deployment = well[int(services.failover.draw() * len(well))]
        services.emit(await rehearse(services, context, deployment))


def _is_harmless(context: RequestContext) -> bool:
    """Whether a tiny cap makes it cheap, and it neither acts nor stores."""
    endpoint = context.endpoint
    is_cheap = (isinstance(endpoint, ConversationEndpoint) and not endpoint.is_sideline) or endpoint.keeps_vector_space
    return is_cheap and context.pin is None and endpoint.may_hedge(context.request)


def _size(context: RequestContext) -> int:
    request = context.request
    in_fields = sum(len(value) for value in request.fields.values() if isinstance(value, Raw))
    return in_fields + sum(len(part) for _name, part in request.form)
