"""For any break point, endpoint, pair of formats, stop string and tool call: the uninterrupted answer, or an error."""

import asyncio
import json
import random
from dataclasses import dataclass

import aiohttp
import pytest

from tests.proxy.streaming.test_stream_cuts import FAULTS, HEARD, MODES, NUMBERS, PATHS, bench  # noqa: F401
from tests.rig import HELLO, Call, Think, answers
from tests.rig.agents import payloads
from tests.rig.carry import turns
from tests.rig.wire_formats import WIRE_FORMATS

TEXTS = (
    "Transfer 1,250,000 dollars to account 4471 today.",
    "Action: search\nObservation: it is 42.\n\nFinal Answer: 42",
    "Close valve A and then do NOT open B",
    "It had had 日本 skies.\n\n  Then it had rain.\n",
)
# These fill the room that chat and Gemini providers have, which leaves the next stop string to the gateway.
FILLERS = ["<1>", "<2>", "<3>", "<4>", "<5>"]


@dataclass
class Case:
    endpoint: str
    formats: list[str]
    mode: str
    text: str
    stops: list[str]
    thinks: bool
    calls: bool
    fault: str
    at: float
    backup_is_mute: bool

    @classmethod
    def drawn(cls, seeded):
        endpoint, text = seeded.choice(list(PATHS)), seeded.choice(TEXTS)
        start = seeded.randrange(3, len(text))
        stop = seeded.choice([text[start : start + seeded.randint(2, 14)], "Never said:"])
        stops = seeded.choice([[], [stop], [*FILLERS, stop]]) if endpoint != "responses" and stop.strip() else []
        thinks, calls, is_mute = (seeded.random() < share for share in (0.3, 0.4, 0.15))
        mode, fault = seeded.choice([*MODES, "auto", "continue"]), seeded.choice(list(FAULTS))
        formats = seeded.choices(WIRE_FORMATS, k=2)
        if endpoint == "chat" and {"chat", "responses"} & set(formats):
            stops = stops[-4:]  # the request passes as it is, and the provider refuses more
        return cls(endpoint, formats, mode, text, stops, thinks, calls, fault, seeded.random(), is_mute)

    @property
    def uninterrupted(self):
        text = before_stop(self.text, self.stops)
        return text, [("weather", {"city": "Oslo"})] if self.calls and text == self.text else []

    @property
    def must_be_answered(self):
        """An error is no easy way out where the backup can carry on, and surely adds something or need not."""
        can_carry_on = self.mode == "continue" or (self.mode == "auto" and self.formats[1] in ("messages", "bedrock"))
        ends_plainly = self.uninterrupted[0].endswith(".") or bool(self.uninterrupted[1])
        return self.mode == "buffer" or (can_carry_on and ends_plainly and not self.backup_is_mute)

    def model(self, hit, edit=None):
        """It always has the same thing to say, and matches the stop strings that it is sent in its own text only."""
        history = turns(hit)
        said = "".join(text for role, text in history if role == "assistant")
        is_prefill = history[-1][0] == "assistant"
        repeated = history[-1][1].partition("straight on: ")[2] if said and not is_prefill else ""
        rest = repeated + self.text[len(said.rstrip()) :]
        # No rule can tell a backup that falls silent after a full stop from one that has finished.
        if said and self.backup_is_mute and not said.rstrip().endswith("."):
            return answers(repeated or " ")
        config = hit.body.get("generationConfig") or hit.body.get("inferenceConfig") or hit.body
        text = before_stop(rest, config.get("stop") or config.get("stop_sequences") or config.get("stopSequences"))
        parts = [Think("Let me see")] * self.thinks + [text] * bool(text)
        return answers(*parts, *[Call("weather", {"city": "Oslo"})] * (self.calls and text == rest), edit=edit)


def before_stop(text, stops):
    return text[: min((text.index(stop) for stop in stops or () if stop in text), default=None)]


@pytest.mark.parametrize("seed", range(3))
async def test_client_gets_exactly_the_uninterrupted_answer_or_an_error(bench, seed):  # noqa: F811
    seeded, slots = random.Random(seed), asyncio.Semaphore(16)
    drawn = [Case.drawn(seeded) for _ in range(300)]
    cases = {f"{'-'.join(case.formats)}-{case.mode}-{next(NUMBERS)}": case for case in drawn}

    async def provider(request, hit):
        case = cases[hit.body.get("model") or next(m for m in cases if f"/{m}/" in hit.path.replace(":", "/"))]

        def breaks(frames):
            return FAULTS[case.fault](frames, int(case.at * len(frames)), hit.wire_format, random.Random(case.at))

        return await case.model(hit, breaks if hit.provider.name.endswith("-a") else None)(request, hit)

    async def is_answered(model, case):
        body = {"input": HELLO} if case.endpoint == "responses" else {"messages": HELLO, "max_tokens": 4096}
        if case.stops:
            body["stop" if case.endpoint == "chat" else "stop_sequences"] = case.stops
        async with slots, http.post(PATHS[case.endpoint], json=body | {"model": model, "stream": True}) as response:
            if response.status != 200:
                return False
            events = payloads(await response.read())
        text, calls, finishes = HEARD[case.endpoint](events)
        if "error" in events[-2 if case.endpoint == "responses" else -1]:
            assert case.uninterrupted[0].startswith(text) and not finishes, case
            return False
        assert (text, [(name, json.loads(arguments)) for name, arguments in calls]) == case.uninterrupted, case
        assert len(finishes) == 1, case
        return True

    for one in bench.providers.values():
        one.will(provider)
    async with aiohttp.ClientSession(bench.gateway.url) as http:
        answered = await asyncio.gather(*map(is_answered, cases, cases.values()), return_exceptions=True)
    assert [outcome for outcome in answered if isinstance(outcome, Exception)] == []
    assert not "\n".join(repr(one) for one, whole in zip(drawn, answered, strict=True) if one.must_be_answered > whole)
    assert "Traceback" not in bench.gateway.output
