"""A view as JSON, or as one self-contained page."""

import secrets
from pathlib import Path

from aiohttp import web

from gateway.telemetry.encodable import encode_anyway
from providers.wire import Json, dumps

_FOLDER = Path(__file__).parent


def as_json(view: Json) -> web.Response:
    body = encode_anyway(dumps, view)
    return web.Response(body=body, content_type="application/json", headers={"Cache-Control": "no-store"})


def as_html(first_view: Json) -> web.Response:
    nonce = secrets.token_hex(16)
    parts = {
        b"{nonce}": nonce.encode(),
        b"{style}": (_FOLDER / "page.css").read_bytes(),
        b"{script}": (_FOLDER / "dom.js").read_bytes() + (_FOLDER / "page.js").read_bytes(),
        # Last, so that nothing a client wrote is taken for a placeholder.
        b"{view}": encode_anyway(dumps, first_view).replace(b"<", b"\\u003c"),
    }
    html = (_FOLDER / "page.html").read_bytes()
    for placeholder, part in parts.items():
        html = html.replace(placeholder, part)
    policy = (
        f"default-src 'none'; connect-src 'self'; img-src data:; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    )
    return web.Response(
        body=html,
        headers={
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": policy,
            "Cache-Control": "no-store",
        },
    )
