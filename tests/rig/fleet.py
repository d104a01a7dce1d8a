"""For tests of several processes. Each request has its own connection, so the kernel picks its worker anew."""

import contextlib
from pathlib import Path

from tests.rig.process import CLIENT_KEY
from tests.rig.route import HELLO

ADMIN_KEY = "admin-key-that-must-stay-here"


def file_for(*providers, **sections):
    """One route, `chat`, through the providers in turn."""
    entries = {provider.name: provider.config for provider in providers}
    return {"providers": entries, "routes": {"chat": [provider.target for provider in providers]}, **sections}


def locked(**limits):
    return {"clients": {"team": {"key": CLIENT_KEY, **limits}}, "server": {"admin_key": ADMIN_KEY}}


async def ask(gateway, headers=None, model="chat"):
    """The answer's text, or else the status."""
    headers = {"Authorization": f"Bearer {CLIENT_KEY}", **(headers or {})}
    body = {"model": model, "messages": HELLO}
    response = await gateway.request("POST", "/v1/chat/completions", json=body, headers=headers)
    return (await response.json())["choices"][0]["message"]["content"] if response.ok else response.status


async def status(gateway):
    response = await gateway.request("GET", "/status.json", headers={"Authorization": f"Bearer {ADMIN_KEY}"})
    return await response.json()


async def first_target(gateway):
    return (await status(gateway))["routes"][0]["targets"][0]


def workers_of(gateway):
    """The ids of the other live processes in the gateway's process group."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, group, *_ = stat.read_text().rpartition(")")[2].split()
            if state != "Z" and int(group) == gateway.process.pid != int(stat.parent.name):
                found.append(int(stat.parent.name))
    return found
