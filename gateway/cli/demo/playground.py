"""`demo --serve`: the gateway stays up, and the model name chooses what goes wrong."""

from itertools import cycle, repeat

from gateway.cli.demo import screen
from gateway.cli.demo.simulated import OVERLOADED, RATE_LIMITED
from gateway.cli.demo.stage import set_stage

ROUTES = """\
routes:
  chat: [primary/healthy, backup/healthy]         # the primary answers
  rate-limited: [primary/busy, backup/healthy]    # a Retry-After is waited out
  failover: [primary/down, backup/healthy]        # the backup answers
  all-down: [primary/gone, backup/gone]           # one honest error
  "*": [primary/healthy, backup/healthy]          # any other model name
"""

CURL = """\
curl -i {url}/v1/chat/completions -H 'Content-Type: application/json' \\
  -d '{{"model": "failover", "messages": [{{"role": "user", "content": "Hello"}}]}}'
"""

SDK = """\
from openai import OpenAI
client = OpenAI(base_url="{url}/v1", api_key="unused")
hello = [{{"role": "user", "content": "Hello"}}]
for chunk in client.chat.completions.create(model="failover", messages=hello, stream=True):
    print(*(choice.delta.content or "" for choice in chunk.choices), end="", flush=True)
"""


async def stay_up(port: int) -> None:
    async with set_stage(ROUTES, port) as stage:
        stage.primary.will_fail("busy", cycle([RATE_LIMITED, None]))
        stage.primary.will_fail("down", repeat(OVERLOADED))
        stage.primary.will_fail("gone", repeat(OVERLOADED))
        stage.backup.will_fail("gone", repeat(OVERLOADED))

        url = stage.gateway.url
        screen.heading(f"The real gateway is at {url}, over two simulated providers:")
        screen.block(stage.priority_file)
        screen.heading("Send a route's name as the model, with curl:")
        screen.snippet(CURL.format(url=url))
        screen.heading("or with the OpenAI SDK:")
        screen.snippet(SDK.format(url=url))
        screen.heading(f"Watch it in a browser at {url}/status")
        screen.heading(f"Counters are at {url}/metrics. Events follow; Ctrl-C stops.")
        while True:
            screen.show_event(await stage.gateway.next_event())
