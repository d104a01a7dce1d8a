"""Usage: with_chatflow.py openai|anthropic"""

import asyncio
import os
import sys

from chatflow_agent import Agent, Runner


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sleet in {city}"


agent = Agent(
    name="Forecaster",
    instructions="Be brief.",
    model=os.environ["MODEL"],
    provider=sys.argv[1],
    base_url=os.environ["OPENAI_BASE_URL"],
    api_key=os.environ["OPENAI_API_KEY"],
    tools=[weather],
)
turn = Runner(starting_agent=agent).run_async(session_id="one", user_message="What is the weather in Oslo?")
print(asyncio.run(turn).content)
