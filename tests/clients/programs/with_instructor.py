"""Usage: with_instructor.py QUESTION...

One conversation, with instructor on its defaults. It prints each answer on a line.
"""

import os
import sys

import instructor
from pydantic import BaseModel


class Advice(BaseModel):
    text: str


client = instructor.from_provider(f"openai/{os.environ['MODEL']}")
messages = []
for question in sys.argv[1:]:
    messages.append({"role": "user", "content": question})
    advice = client.create(messages=messages, response_model=Advice)
    print(advice.text)
    messages.append({"role": "assistant", "content": advice.model_dump_json()})
