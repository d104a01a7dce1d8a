"""A request that requires a label never reaches a provider without it."""

import pytest
import yaml

from gateway.config.document import ConfigError
from tests.config.test_changes import load
from tests.config.test_reload import save
from tests.formats.test_stored import create, stores
from tests.rig import CUT, HELLO, after, embeds, eventually, fails, fleet, refusal, run_cli, says, text_of

ANYWHERE = "key-of-the-client-with-no-rule"


@pytest.fixture
def three(upstream):
    return [upstream.provider(name, strict=False).will(says(f"from {name}")) for name in ("us", "paris", "berlin")]


def file_for(us, paris, berlin, **route):
    providers = {"us": us.config, "paris": paris.config | {"labels": "EU"}, "berlin": berlin.config}
    providers["berlin"] |= {"labels": ["eu", "hipaa"]}
    locked = fleet.locked(require="Eu")
    locked["clients"]["anywhere"] = ANYWHERE
    routes = {
        "chat": {"targets": ["us/m", "paris/m", "us/other", "berlin/m"], **route},
        "abroad": ["us/far", {"provider": "paris", "model": "new", "canary": 1}],
        "gpt-*": ["us", "paris"],
        "vectors": ["us/large", "paris/small"],
        "strict": {"require": "eu", "targets": ["paris/m"]},
    }
    providers = {name: one | {"responses": True} for name, one in providers.items()}
    return {"providers": providers, "routes": routes, "allow_chains": True, **locked}


async def test_routes_globs_chains_and_last_resorts_keep_to_the_label(launch, three):
    us, paris, berlin = three
    gateway = launch(file_for(*three))
    for model in ("chat", "gpt-9", "us/m,paris/m"):
        assert await fleet.ask(gateway, model=model) == "from paris"
    paris.will(fails(503))
    assert await fleet.ask(gateway) == "from berlin"
    berlin.will(fails(503))
    assert {await fleet.ask(gateway) for _ in range(8)} == {503}
    assert not us.hits
    assert await fleet.ask(gateway, {"Authorization": f"Bearer {ANYWHERE}"}) == "from us"


async def test_a_route_with_no_such_target_is_not_listed(launch, three):
    async with launch(file_for(*three)).client() as client:
        listed = {model.id async for model in client.models.list()}
    assert "chat" in listed and "abroad" not in listed


async def test_hedges_rescues_and_rehearsals_keep_to_the_label(launch, three):
    us, paris, berlin = three
    gateway = launch(file_for(*three, hedge_after=0.2, rehearse=1, on_stream_break="buffer"))
    assert await fleet.ask(gateway) == "from paris"
    await eventually(lambda: berlin.hits)
    paris.will(says("Half", CUT))
    async with gateway.client() as client:
        stream = await client.chat.completions.create(model="chat", messages=HELLO, stream=True)
        assert text_of([chunk async for chunk in stream]) == "from berlin"
    paris.will(after(5, says("late")))
    assert await fleet.ask(gateway) == "from berlin"
    assert not us.hits


async def test_a_request_that_cannot_keep_to_the_label_is_refused(launch, three):
    us, paris, _ = three
    paris.will(embeds([1.0]))
    gateway = launch(file_for(*three))
    async with gateway.client() as client, gateway.client(api_key=ANYWHERE) as other:
        for call in (
            client.chat.completions.create(model="abroad", messages=HELLO),
            client.chat.completions.create(model="us/m", messages=HELLO),
            client.chat.completions.create(model="chat", messages=HELLO, extra_body={"models": ["far"]}),
            other.chat.completions.create(model="strict", messages=HELLO, extra_body={"fallbacks": ["far"]}),
            client.responses.input_tokens.count(model="abroad", input="Hello"),
            client.embeddings.create(model="vectors", input="Hello"),
        ):
            error = await refusal(call)
            assert (error.status_code, error.code) == (403, "labels_not_met")
            assert "labelled eu" in error.message
    assert not (us.hits or paris.hits)


async def test_what_was_stored_before_the_rule_does_not_lead_back_there(launch, three):
    us, paris, _ = (one.will(stores) for one in three)
    config = file_for(*three)
    gateway = launch(config | fleet.locked())
    session = {"x-gateway-session": "one"}
    async with gateway.client(default_headers=session) as client:
        first = await create(client)
        await save(gateway, yaml.safe_dump(config))
        assert (await client.responses.retrieve(first.id)).output_text == "Hi"  # the gateway's own copy
        await create(client, previous_response_id=first.id)
        await create(client, conversation="conv_1")
    assert (len(us.hits), len(paris.hits)) == (1, 2)


PROVIDERS = """\
providers:
  us: {type: openai, base_url: "http://127.0.0.1:1/v1"}
  eu: {type: openai, base_url: "http://127.0.0.1:2/v1", labels: [EU]}
"""


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ("routes: {a: {require: eu, targets: [eu/m, us/m]}}", "routes.a: requires the label 'eu'.*from us/m"),
        ("routes: {a: {require: eu, targets: [eu/m, {provider: us, canary: 0.1}]}}", "missing from us/a"),
        ("routes: {a: {require: eu, targets: ['route:b']}, b: ['route:c'], c: [us/m]}", "routes.a: requires"),
        (
            "routes: {a: ['route:b', us/m], b: ['route:c'], c: {require: eu, targets: [eu/m]}}",
            "routes.a: includes the route 'c', which requires the label 'eu'",
        ),
        ("routes: {a: {require: , targets: [us/m]}}", "require: has no value"),
        ("routes: {a: {require: 'eu, hipaa', targets: [eu/m]}}", "write several as a list"),
    ],
)
def test_a_target_without_a_routes_label_is_a_mistake(tmp_path, rest, said):
    with pytest.raises(ConfigError, match=said):
        load(tmp_path, PROVIDERS + rest)


def test_check_warns_of_clients_that_are_left_with_no_target_or_backup(tmp_path):
    load(tmp_path, PROVIDERS + "routes: {a: [us/m, eu/m], b: [us/m]}\nclients: {app: {key: k-1234, require: eu}}")
    output = run_cli("check", cwd=tmp_path).stdout
    assert "clients that require eu have no backup on a" in output
    assert "clients that require eu have no target on b" in output
