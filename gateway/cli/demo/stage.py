"""Puts the real gateway in front of two simulated providers."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from gateway.cli.demo.child import GatewayProcess, running_gateway
from gateway.cli.demo.simulated import SimulatedProvider
from gateway.cli.demo.wire import Anthropic, OpenAI

PROVIDERS = """\
providers:
  primary: {{type: openai, base_url: "{primary}"}}
  backup: {{type: anthropic, base_url: "{backup}"}}
"""


@dataclass(frozen=True)
class Stage:
    primary: SimulatedProvider
    backup: SimulatedProvider
    gateway: GatewayProcess
    priority_file: str


@contextlib.asynccontextmanager
async def set_stage(routes: str, port: int) -> AsyncIterator[Stage]:
    """`routes` is that section of the priority file."""
    primary = SimulatedProvider("primary", OpenAI())
    backup = SimulatedProvider("backup", Anthropic())
    async with primary.listening() as primary_url, backup.listening() as backup_url:
        priority_file = PROVIDERS.format(primary=primary_url, backup=backup_url) + routes
        async with running_gateway(priority_file, port) as gateway:
            yield Stage(primary, backup, gateway, priority_file)
