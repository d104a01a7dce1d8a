import os

from praisonaiagents import Agent


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sleet in {city}"


agent = Agent(instructions="Be brief.", llm=os.environ["MODEL"], tools=[weather])
print(agent.start("What is the weather in Oslo?"))
