"""One routed request, from the failover loop to the client. Every way out leads through here."""

import asyncio

from aiohttp import web

from gateway.failover.journal import Journal
from gateway.failover.loop import Failover
from gateway.proxy.context import RequestContext
from gateway.proxy.cutoff import ShuttingDownException
from gateway.proxy.plain import PlainCaller
from gateway.proxy.reply import ClientReply
from gateway.proxy.services import Services
from gateway.proxy.streaming.caller import StreamCaller
from gateway.routes import Deployment
from providers.errors import GatewayError, StoppedException


async def respond(services: Services, context: RequestContext, deployments: list[Deployment]) -> web.StreamResponse:
    journal = Journal(context.run, services.emit)
    reply = ClientReply(services, context, journal)
    failure: GatewayError | None = None
    try:
        if context.request.stream:
            stream = StreamCaller(services, context, reply)
            search = Failover(stream, deployments, route=context.route, state=services.failover, journal=journal)
            return await stream.finish(search.answer())
        plain = PlainCaller(services, context, reply)
        failover = Failover(plain, deployments, route=context.route, state=services.failover, journal=journal)
        return await plain.finish(await failover.answer())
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
        reply.close(failure)
