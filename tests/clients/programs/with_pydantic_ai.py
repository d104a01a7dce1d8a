"""Usage: with_pydantic_ai.py chat|responses"""

import asyncio
import os
import sys

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel


def weather(city: str) -> str:
    """The weather in a city."""
    print("The tool ran.")
    return f"Sleet in {city}"


async def read_events(context, events):
    """With a handler, each request is streamed."""
    async for _ in events:
        pass


async def main():
    model = {"chat": OpenAIChatModel, "responses": OpenAIResponsesModel}[sys.argv[1]]
    agent = Agent(model(os.environ["MODEL"]), instructions="Be brief.", tools=[weather])
    result = await agent.run("What is the weather in Oslo?", event_stream_handler=read_events)
    print(result.output)


asyncio.run(main())
