"""One routed request, from the failover loop to the client. Every way out leads through here."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web

from gateway.failover.attempt import Caller, R, T
from gateway.failover.journal import Journal
from gateway.failover.loop import Failover
from gateway.proxy.context import RequestContext
from gateway.proxy.cutoff import ShuttingDownException
from gateway.proxy.kept_response import KeptResponse
from gateway.proxy.plain import PlainCaller
from gateway.proxy.rehearsal.sampling import Rehearsals
from gateway.proxy.reply import ClientReply
from gateway.proxy.services import Services
from gateway.proxy.streaming.caller import StreamCaller
from gateway.proxy.upstream import Prepared
from gateway.routes import Deployment
from providers.errors import FailoverableException, GatewayError, StoppedException
from providers.formats.responses.stored import StoredResponseEndpoint, final_response
from providers.neutral.types import Inspected


async def respond(
    services: Services, context: RequestContext, deployments: list[Deployment], rehearsals: Rehearsals
) -> web.StreamResponse:
    journal = Journal(context.run, services.emit, context.timeline)
    reply = ClientReply(services, context, journal)
    failure: GatewayError | None = None
    stored = context.endpoint if isinstance(context.endpoint, StoredResponseEndpoint) else None
    try:
        if stored and stored.method == "DELETE":
            await services.background.before_deletion(stored.own_id)
        if context.kept:
            await context.kept.before_provider()
        if context.request.stream:
            stream = StreamCaller(services, context, reply)
            response = await stream.finish(_search(stream, deployments, services, context, journal))
        else:
            plain = PlainCaller(services, context, reply)
            search = _search(plain, deployments, services, context, journal)
            answer = await (_or_own_copy(search, context.kept) if context.kept else search)
            reply.body = answer.body
            response = await plain.finish(answer)
        if stored and stored.action != "/input_items":
            shown = final_response(reply.ending) if stored.streams else reply.ending
            await services.background.seen(stored.own_id, shown, is_deleted=stored.method == "DELETE")
        if context.kept:
            await context.kept.after_provider(reply.ending)
        # A rehearsal of a turn whose past was left at its provider would have to read all of that past.
        if reply.target and not (context.recall and context.recall.homes):
            rehearsals.consider(services, context, served_by=reply.target, usage=reply.usage)
        return response
    except asyncio.CancelledError:
        if services.cutoff.take_back_cancellation():
            failure = ShuttingDownException()
            return await reply.fail(failure)
        failure = StoppedException("the client went away")
        raise
    except GatewayError as error:
        failure = error
        return await reply.fail(error)
    except Exception as bug:
        failure = GatewayError("The gateway failed; its log has the details", code="internal_error")
        asyncio.get_running_loop().call_exception_handler({"message": "request failed", "exception": bug})
        return await reply.fail(failure)
    finally:
        context.rates.close(failure, services.clock.now())
        reply.close(failure)


async def _or_own_copy(search: Awaitable[Inspected], kept: KeptResponse) -> Inspected:
    try:
        return await search
    except FailoverableException:
        if copy := await kept.instead_of_provider():
            return Inspected(copy)
        raise


def _search(
    caller: Caller[Prepared, T, R],
    deployments: list[Deployment],
    services: Services,
    context: RequestContext,
    journal: Journal,
) -> Awaitable[R]:
    return Failover(
        caller,
        deployments,
        route=context.route,
        state=services.failover,
        journal=journal,
        treated_as_down=context.treated_as_down,
    ).answer()
