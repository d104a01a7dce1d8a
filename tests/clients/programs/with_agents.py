"""Usage: with_agents.py plain|streamed"""

import asyncio
import os
import sys

from agents import Agent, Runner, function_tool


@function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    print("The tool ran.")
    return f"Sleet in {city}"


async def main():
    agent = Agent(name="Forecaster", instructions="Be brief.", model=os.environ["MODEL"], tools=[weather])
    question = "What is the weather in Oslo?"
    if sys.argv[1] == "streamed":
        result = Runner.run_streamed(agent, question)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, question)
    print(result.final_output)


asyncio.run(main())
