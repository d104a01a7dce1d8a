"""A response that a provider stores stays with that provider."""

import base64

import pytest

from providers.formats.responses.ids import Keyring, Location, ResponseIds
from tests.rig import AZURE_DATED, OPENAI, RESPONSES, chain, eventually, fails, refusal, replies, streams, wire

STORES = RESPONSES | {"strict": False}
NO_COPY = {"history_ttl": 0}
MESSAGE = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}


async def stores(request, hit):
    """Every response is `resp_own`."""
    response = {"id": "resp_own", "object": "response", "status": "completed", "output": [MESSAGE]}
    response["previous_response_id"] = hit.body.get("previous_response_id")
    if hit.body.get("stream") or request.query.get("stream"):
        events = [
            wire.event("response.created", response=response),
            wire.event("response.output_text.delta", item_id="msg_1", output_index=0, content_index=0, delta="Hi"),
            wire.event("response.completed", response=response),
        ]
        return await streams(*events)(request, hit)
    seen = {"method": request.method, "query": dict(request.query)}
    page = {"object": "list", "data": [], "has_more": False}
    return await replies(200, (page if hit.path.endswith("input_items") else response) | seen)(request, hit)


async def create(client, model="chat", *, stream=False, **options):
    response = await client.responses.create(model=model, input="Hello", stream=stream, **options)
    return [event async for event in response][-1].response if stream else response


async def stored_at_backup(route, **options):
    route.a.will(fails(503), stores)
    route.b.will(stores)
    return (await create(route.client, route.name, **options)).id


@pytest.fixture
def pair(upstream):
    return [upstream.provider(name, strict=False).will(stores) for name in ("east", "west")]


def file_for(*providers, **sections):
    entries = {one.name: one.config | {"responses": True} for one in providers}
    return {"providers": entries, "routes": {"chat": [one.target for one in providers]}, **sections}


@chain(STORES, STORES)
@pytest.mark.parametrize("stream", [False, True])
async def test_next_turn_goes_to_the_provider_that_has_the_history(route, stream):
    first = await stored_at_backup(route, stream=stream)
    second = await create(route.client, route.name, previous_response_id=first, stream=stream)
    assert route.calls == [1, 2]
    assert (route.b.body["previous_response_id"], second.previous_response_id) == ("resp_own", first)


@chain(STORES, STORES)
async def test_fetch_list_cancel_and_delete_reach_the_provider_that_stores_it(route):
    name, responses = await stored_at_backup(route), route.client.responses
    fetched = await responses.retrieve(name, include=["reasoning.encrypted_content"])
    assert (fetched.id, fetched.method, fetched.query) == (name, "GET", {"include[]": "reasoning.encrypted_content"})
    replayed = [event async for event in await responses.retrieve(name, stream=True)]
    assert [event.response.id for event in replayed[::2]] == [name, name]
    assert (await responses.input_items.list(name, limit=3)).query == {"limit": "3"}
    assert (await responses.cancel(name)).method == "POST"
    assert (await responses.with_raw_response.delete(name)).http_response.json()["method"] == "DELETE"
    actions = [hit.path.removeprefix("/v1/responses/resp_own") for hit in route.b.hits[1:]]
    assert (actions, len(route.a.hits)) == (["", "", "/input_items", "/cancel", ""], 1)


@chain(AZURE_DATED)
async def test_dated_azure_stores_responses_outside_any_deployment(route):
    route.a.will(stores)
    page = await route.client.responses.input_items.list((await create(route.client, route.name)).id, limit=3)
    assert [hit.path for hit in route.a.hits] == ["/openai/responses", "/openai/responses/resp_own/input_items"]
    assert page.query == {"limit": "3", "api-version": "2025-04-01-preview"}


async def test_with_no_copy_a_provider_that_is_down_is_named_and_no_other_answers_for_it(launch, pair):
    east, west = pair
    east.will(fails(503), stores)
    async with launch(file_for(*pair, server=NO_COPY)).client() as client:
        name = (await create(client)).id
        west.will(fails(503))
        for call in (create(client, previous_response_id=name), client.responses.retrieve(name)):
            error = await refusal(call)
            assert error.status_code == 503
            assert "stored only at provider 'west'" in error.body["message"]
    assert (len(east.hits), len(west.hits)) == (1, 3)


@chain(STORES, STORES)
async def test_deleted_response_is_a_404_that_does_not_count_against_the_provider(route):
    route.a.will(stores, *[fails(404, None, "No such thing")] * 4, stores)
    name = (await create(route.client, route.name)).id
    assert [(await refusal(route.client.responses.retrieve(name))).status_code for _ in range(4)] == [404] * 4
    await create(route.client, route.name)
    assert route.calls == [6, 0]


@chain(OPENAI, STORES)
async def test_translated_response_that_was_not_kept_is_never_treated_as_stored(route):
    name = (await create(route.client, route.name, store=False)).id
    error = await refusal(create(route.client, route.name, previous_response_id=name))
    assert (error.status_code, error.code) == (400, "previous_response_not_found")
    assert (await refusal(route.client.responses.retrieve(name))).status_code == 404
    assert route.calls == [1, 0]


@chain(OPENAI, STORES, STORES)
@pytest.mark.parametrize("state", [{"previous_response_id": "resp_outside"}, {"conversation": "conv_1"}])
async def test_state_from_outside_goes_only_to_the_first_provider_that_stores_any(route, state):
    route.b.will(fails(503))
    assert (await refusal(create(route.client, route.name, **state))).status_code == 503
    assert route.calls == [0, 1, 0]
    assert state.items() <= route.b.body.items()


@chain(STORES)
@pytest.mark.parametrize(("method", "tail"), [("POST", "resp_1"), ("GET", "resp_1/cancel")])
async def test_other_endpoint_under_responses_is_not_mistaken_for_an_id(route, method, tail):
    response = await route.gateway.request(method, f"/v1/responses/{tail}", json={"model": route.name})
    assert (response.status, (await response.json())["error"]["code"]) == (404, "unknown_url")


async def test_id_outlives_a_restart_but_not_its_provider(launch, pair):
    east, west = pair
    before = launch(file_for(west))
    async with before.client() as client:
        name = (await create(client)).id
    before.close()
    gateway = launch(file_for(east, west, server=NO_COPY))
    async with gateway.client() as client:
        assert (await create(client, previous_response_id=name)).previous_response_id == name
        gateway.write_config(file_for(east, server=NO_COPY))
        await eventually(lambda: gateway.logs(event="ConfigReloaded"))
        for status, call in (400, create(client, previous_response_id=name)), (404, client.responses.retrieve(name)):
            error = await refusal(call)
            assert (error.status_code, error.code) == (status, "stored_state_unavailable")
            assert "provider 'west', which is no longer configured" in error.body["message"]
    assert (len(east.hits), len(west.hits)) == (0, 2)


@pytest.mark.parametrize("spelling", ["west", "West"])
async def test_id_that_a_client_stored_long_ago_still_resolves(launch, pair, spelling):
    """Never change this id: clients hold ones like it. Its key digest matches no key, as after a rotation."""
    east, west = pair
    config = file_for(east, west)
    config["providers"][spelling] = config["providers"].pop("west")
    async with launch(config).client() as client:
        await client.responses.retrieve("resp_gw1o5sxg5a_0a1b2c_resp_68af")
        await create(client, previous_response_id="resp_gw1o5sxg5a_0a1b2c_resp_68af")
    assert (west.hits[0].path, west.body["previous_response_id"]) == ("/v1/responses/resp_68af", "resp_68af")
    assert not east.hits


async def test_response_is_reached_with_the_key_that_made_it(launch, pair):
    config = file_for(east := pair[0])
    config["providers"]["east"]["api_key"] = [f"{east.key}-{number}" for number in range(4)]
    async with launch(config).client() as client:
        name = (await create(client)).id
        for _ in range(5):
            await create(client, previous_response_id=name)
            await client.responses.retrieve(name)
    assert len({hit.headers["authorization"] for hit in east.hits}) == 1


async def test_client_reaches_stored_responses_only_through_its_own_routes(launch, pair):
    east, west = pair
    drained = {"provider": "west", "model": "old", "enabled": False}
    routes = {"chat": [drained, west.target], "other": [east.target]}
    clients = {name: {"key": f"key-of-{name}", "routes": [name]} for name in routes}
    gateway = launch(file_for(east, west, routes=routes, clients=clients))
    async with gateway.client(api_key="key-of-chat") as owner, gateway.client(api_key="key-of-other") as outsider:
        name = (await create(owner)).id
        assert (await owner.responses.retrieve(name)).id == name
        assert (await refusal(outsider.responses.delete(name))).status_code == 404
        assert (await refusal(create(outsider, "other", previous_response_id=name))).status_code == 400
        assert (await refusal(create(outsider, previous_response_id=name))).status_code == 403
    assert (len(east.hits), len(west.hits)) == (0, 2)


TEAMS = {"search": {"key": "key-of-search"}, "billing": {"key": "key-of-billing"}}
SECRET, NEXT_SECRET = "0f3a9c1d7e5b2468", "86420b5e7d1c9a3f"


async def is_shut_out(client, name):
    responses = client.responses
    calls = responses.retrieve, responses.delete, responses.cancel, responses.input_items.list
    errors = [await refusal(call(name)) for call in calls] + [await refusal(create(client, previous_response_id=name))]
    return [error.status_code for error in errors] == [404, 404, 404, 404, 400]


@pytest.mark.parametrize("stream", [False, True])
async def test_another_client_can_do_nothing_with_an_id(launch, pair, stream):
    gateway = launch(file_for(east := pair[0], clients=TEAMS))
    async with gateway.client(api_key="key-of-search") as owner, gateway.client(api_key="key-of-billing") as other:
        name = (await create(owner, stream=stream)).id
        assert await is_shut_out(other, name)
        assert await is_shut_out(other, name[:20] + name[21:])
        assert await is_shut_out(other, name.replace("resp_gw2_", "resp_gw2-"))
        assert len(east.hits) == 1
        assert (await create(owner, previous_response_id=name, stream=stream)).previous_response_id == name
        assert east.body["previous_response_id"] == "resp_own"
        assert (await owner.responses.cancel(name)).id == name
    inside = name.encode() + base64.urlsafe_b64decode(name.removeprefix("resp_gw2_") + "==")
    assert b"resp_own" not in inside


async def test_id_keeps_its_owner_when_every_key_is_rotated_on_another_replica(launch, pair):
    east, names = pair[0], []
    for turn, secrets in enumerate([[SECRET], [NEXT_SECRET, SECRET]]):
        clients = {team: {"key": f"key-{turn}-of-{team}"} for team in TEAMS}
        config = file_for(east, clients=clients, server={"response_id_secret": secrets})
        config["providers"]["east"]["api_key"] = f"{east.key}-{turn}"
        gateway = launch(config)
        async with (
            gateway.client(api_key=f"key-{turn}-of-search") as owner,
            gateway.client(api_key=f"key-{turn}-of-billing") as other,
        ):
            names.append((await create(owner)).id)
            for name in names:
                assert (await owner.responses.retrieve(name)).id == name
                assert await is_shut_out(other, name)
    assert ResponseIds("search").read(names[1]) is None


async def test_ids_with_no_owner_open_after_client_keys_are_added(launch, pair):
    async with launch(file_for(*pair)).client() as anyone:
        keyless = (await create(anyone)).id
    async with launch(file_for(*pair, clients=TEAMS)).client(api_key="key-of-search") as client:
        for name in (keyless, "resp_gw1o5sxg5a_0a1b2c_resp_68af"):
            await client.responses.retrieve(name)
    assert [one.hits[-1].path for one in pair] == ["/v1/responses/resp_own", "/v1/responses/resp_68af"]


def test_owned_id_that_a_client_stored_long_ago_still_opens():
    """Never change this id: clients hold ones like it."""
    name = "resp_gw1_4nQsOiqipkJ9moJTrbab5QVZ_jTH_Gq-KCC7VUsmku_55lSj-g"
    assert ResponseIds("search").read(name) == Location("west", "0a1b2c", "resp_68af")


@pytest.mark.parametrize("own_id", ["../files", "..", "resp_1?x=1"])
async def test_id_cannot_lead_to_another_path_at_the_provider(launch, pair, own_id):
    name = ResponseIds("search", Keyring([SECRET])).write(Location("east", "0a1b2c", own_id))
    async with launch(file_for(*pair, clients=TEAMS, server={"response_id_secret": SECRET})).client(
        api_key="key-of-search"
    ) as client:
        assert (await refusal(client.responses.retrieve(name))).status_code == 404
    assert not pair[0].hits
