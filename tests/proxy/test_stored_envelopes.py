"""Clients keep signed reasoning in their histories, so an envelope of an earlier release must always open."""

from tests.rig import CLAUDE, HELLO, chain

# Never change it. It holds THINKING, issued by the provider "anthropic".
ENVELOPE = (
    "gwseal1_eyJkaWFsZWN0IjoibWVzc2FnZXMiLCJzaWduYXR1cmUiOiIiLCJibG9jayI6eyJ0eXBlIjoidGhpbmtpbmciLCJ0aGlua2luZyI6Ikht"
    "Iiwic2lnbmF0dXJlIjoic2lnLTEifSwiaXNzdWVyIjoiYW50aHJvcGljIn0="
)
THINKING = {"type": "thinking", "thinking": "Hm", "signature": "sig-1"}


@chain(CLAUDE | {"name": "anthropic"})
async def test_envelope_that_a_client_stored_long_ago_reaches_its_issuer(route):
    route.a.issued.add("sig-1")
    details = [{"type": "reasoning.encrypted", "data": ENVELOPE}]
    earlier = {"role": "assistant", "content": "Hi", "reasoning_details": details}
    await route.ask([*HELLO, earlier, *HELLO], reasoning_effort="low")
    assert route.a.body["messages"][1]["content"][0] == THINKING
