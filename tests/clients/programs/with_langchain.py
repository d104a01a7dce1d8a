"""Usage: with_langchain.py chat|responses plain|streamed"""

import os
import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sleet in {city}"


api, mode = sys.argv[1:]
model = ChatOpenAI(model=os.environ["MODEL"], use_responses_api=api == "responses", streaming=mode == "streamed")
result = create_agent(model, [weather]).invoke({"messages": [("user", "What is the weather in Oslo?")]})
print(result["messages"][-1].text)
