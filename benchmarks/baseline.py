"""The yardstick: an aiohttp and uvloop proxy that only copies bytes.

Usage: python -m benchmarks.baseline PORT NAME=URL... A request for /NAME/... goes to that URL.
"""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web


async def main(port: int, upstreams: dict[str, str]) -> None:
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        body = await request.content.read()
        url = upstreams[request.path.split("/")[1]]
        async with session.post(url, data=body, headers={"Content-Type": "application/json"}) as reply:
            headers = {"Content-Type": reply.headers["Content-Type"]}
            if reply.content_length is not None:
                return web.Response(body=await reply.read(), status=reply.status, headers=headers)
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            async for piece in reply.content.iter_any():
                await response.write(piece)
            return response

    server = web.Server(handle, handler_cancellation=True, access_log=None)
    await (await asyncio.get_running_loop().create_server(server, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), dict(pair.split("=") for pair in sys.argv[2:])))
