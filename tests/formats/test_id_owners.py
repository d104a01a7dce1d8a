"""Only the client that was given an id can use it, whatever the gateway has forgotten."""

import base64
import json
import random
import stat

import pytest

from providers.formats.responses.ids import Keyring, Location, ResponseIds
from providers.neutral import signed_reasoning
from providers.neutral.types import SignedReasoning
from tests.formats.test_stored import MESSAGE, SECRET, TEAMS, create, file_for, is_shut_out, stores
from tests.rig import eventually, fails, refusal, replies, streams, wire

# Never change these: clients hold ones like them.
KEPT_RESPONSE_IDS = [
    "resp_gw1_pAqEzn6nO-GMEHQ182CDmCaIpa2zTXOAqufD7NsnkEnWbk2jJg",
    "resp_gw1_LxRTKQId1b4J_QYF2BOJWs_3zKZhGhZfTXDnQZ0hgw1-UoRAlQ",
    "resp_gw2_AuEVWkTRu0IFqCcaDeDw8J1DgTq0DaAbhokuLmVW-StcYudIjks-gkoXfFjFd"
    "XOXRqNWNo_y2aGPMnPyEWB_zE6xr6HY4A_05aDd1u0StnSqtQet2xs",
]
KEPT_ITEM_ID = (
    "msg_gw2_AuEVWkTRu0IFqCcaDeDw8J1DgTq0DaAbhokuLmVW-StcYudIjks-gkoXfFjFdX"
    "OXRudcBjcy4-_CU13xxTmYQmS-H9L0jTo8rZoPwElioh3h9Q"
)


@pytest.fixture
def east(upstream):
    return upstream.provider("east", strict=False).will(stores)


@pytest.fixture
def gateway(launch, east):
    return launch(file_for(east, clients=TEAMS))


@pytest.fixture
async def owner(gateway):
    async with gateway.client(api_key="key-of-search") as client:
        yield client


@pytest.fixture
async def other(gateway):
    async with gateway.client(api_key="key-of-billing") as client:
        yield client


def send(client, *items):
    return client.responses.create(model="chat", input=list(items))


def reference(item_id):
    return {"type": "item_reference", "id": item_id}


@pytest.mark.parametrize("survivor", ["store", "provider key", "client keys", None])
async def test_ids_open_for_their_owner_alone_while_any_secret_survives(launch, east, tmp_path, survivor):
    def start(turn):
        def version(secret):
            return 0 if secret == survivor else turn

        clients = {team: {"key": f"key-{version('client keys')}-of-{team}"} for team in TEAMS}
        config = file_for(east, clients=clients, server={"state_dir": str(tmp_path / str(version("store")))})
        config["providers"]["east"]["api_key"] = f"a-key-of-the-provider-{version('provider key')}"
        gateway = launch(config)
        return gateway, *(gateway.client(api_key=client["key"]) for client in clients.values())

    before, owner, other = start(0)
    async with owner, other:
        first = await create(owner)
    before.close()
    assert stat.S_IMODE((tmp_path / "0" / "state.sqlite3").stat().st_mode) == 0o600
    _, owner, other = start(1)
    async with owner, other:
        for client in [other] if survivor else [other, owner]:
            assert await is_shut_out(client, first.id)
            assert await is_shut_out(client, "resp_own")
            for item_id in (first.output[0].id, "msg_1"):
                for kind in ({"type": "item_reference"}, {}, {"type": None}, {"type": "image_generation_call"}):
                    assert (await refusal(send(client, {"id": item_id, **kind}))).status_code == 400
        assert len(east.hits) == 1
        if survivor:
            assert (await owner.responses.retrieve(first.id)).id == first.id
            await send(owner, reference(first.output[0].id))
            assert east.body["input"] == [reference("msg_1")]


async def test_ids_that_clients_stored_long_ago_still_open(launch, east):
    gateway = launch(file_for(east, clients=TEAMS, server={"response_id_secret": SECRET}))
    async with gateway.client(api_key="key-of-search") as owner, gateway.client(api_key="key-of-billing") as other:
        for name in KEPT_RESPONSE_IDS:
            assert await is_shut_out(other, name)
            await owner.responses.retrieve(name)
        await send(owner, reference(KEPT_ITEM_ID))
    assert [hit.path for hit in east.hits[:3]] == ["/v1/responses/resp_68af"] * 3
    assert east.body["input"] == [reference("msg_1")]


async def test_older_form_written_round_anothers_response_is_refused(owner, other):
    await create(owner, stream=True)
    assert await is_shut_out(other, ResponseIds().write(Location("east", "000000", "resp_own")))


async def test_whole_items_go_without_ids_that_may_be_anothers(east, owner, other):
    taken = (await create(owner)).output[0].id
    await send(
        other,
        MESSAGE | {"id": taken},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "whole"},
        {"type": "mcp_approval_request", "id": "mcpr_1", "name": "refund"},
        {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True},
    )
    message, reasoning, request, approval = east.body["input"]
    assert message == {name: value for name, value in MESSAGE.items() if name != "id"}
    assert reasoning == {"type": "reasoning", "summary": [], "encrypted_content": "whole"}
    assert request["id"] == approval["approval_request_id"] != "mcpr_1"


async def test_output_sent_back_reaches_the_provider_as_it_was_made(east, owner):
    output = [{"type": "reasoning", "id": "rs_1", "summary": []}, {"type": "mcp_approval_request", "id": "mcpr_1"}]
    east.will(replies(200, {"id": "resp_own", "status": "completed", "output": [*output, MESSAGE]}), stores)
    given = (await create(owner)).output
    approval = {"type": "mcp_approval_response", "approve": True}
    await send(owner, *(item.to_dict() for item in given), approval | {"approval_request_id": given[1].id})
    assert east.body["input"] == [*output, MESSAGE, approval | {"approval_request_id": "mcpr_1"}]


async def test_item_has_one_id_in_every_event(east, owner):
    response = {"id": "resp_own", "status": "completed", "output": [MESSAGE]}
    where = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    events = [
        wire.event("response.created", response=response | {"output": []}),
        wire.event("response.output_item.added", output_index=0, item=MESSAGE | {"content": []}),
        wire.event("response.content_part.added", **where, part={"type": "output_text", "text": ""}),
        wire.event("response.output_text.delta", **where, delta="msg_1"),
        wire.event("response.output_item.done", output_index=0, item=MESSAGE),
        wire.event("response.completed", response=response),
    ]
    east.will(streams(*events), stores)
    async with owner.responses.stream(model="chat", input="Hello") as stream:
        _, added, part, delta, done, completed = [event async for event in stream]
    (item_id,) = {added.item.id, part.item_id, delta.item_id, done.item.id, completed.response.output[0].id}
    await send(owner, reference(item_id))
    assert item_id.startswith("msg_")
    assert b"msg_1" not in item_id.encode() + base64.urlsafe_b64decode(item_id.removeprefix("msg_gw2_") + "==")
    assert (delta.delta, east.body["input"]) == ("msg_1", [reference("msg_1")])


async def test_input_items_are_paged_by_the_clients_ids(east, owner):
    first = await create(owner)
    east.will(replies(200, {"data": [MESSAGE], "last_id": "msg_1", "has_more": True}), stores)
    page = await owner.responses.input_items.list(first.id)
    assert page.data[0].id == page.last_id == first.output[0].id
    assert (await page.get_next_page()).query == {"after": "msg_1"}


async def test_error_does_not_quote_the_providers_id(east, owner):
    name = (await create(owner)).id
    east.will(fails(400, None, "Response with id 'resp_own' not found."))
    for call in (owner.responses.retrieve(name), create(owner, previous_response_id=name)):
        error = await refusal(call)
        assert name in error.body["message"]
        assert "resp_own" not in json.dumps(error.body)


@pytest.mark.parametrize("block", [reference("msg_1"), {"type": "reasoning", "id": "msg_1", "summary": []}])
async def test_envelope_cannot_smuggle_a_reference(east, other, block):
    envelope = signed_reasoning.wrap(SignedReasoning("responses", "", block), "east")
    await send(other, {"type": "reasoning", "summary": [], "encrypted_content": envelope}, {"role": "user"})
    assert east.body["input"] == [{"role": "user"}]


async def test_only_client_may_name_what_was_made_outside(launch, east):
    async with launch(file_for(east, clients={"search": TEAMS["search"]})).client(api_key="key-of-search") as client:
        await client.responses.create(model="chat", input=[reference("msg_out")], previous_response_id="resp_out")
    assert (east.body["input"], east.body["previous_response_id"]) == ([reference("msg_out")], "resp_out")


async def test_unreadable_store_is_reported_and_stops_nothing(launch, east, tmp_path):
    (tmp_path / "state.sqlite3").write_text("not a database" * 100)
    gateway = launch(file_for(east, clients=TEAMS, server={"state_dir": str(tmp_path)}))
    async with gateway.client(api_key="key-of-search") as owner, gateway.client(api_key="key-of-billing") as other:
        name = (await create(owner)).id
        assert (await owner.responses.retrieve(name)).id == name
        assert await is_shut_out(other, name)
    assert [line["up"] for line in await eventually(lambda: gateway.logs(event="DurableStoreChanged"))] == [False]


async def test_reasoning_that_a_break_tore_is_not_named_again(launch, east, upstream):
    torn = {"type": "reasoning", "id": "rs_1", "summary": []}
    events = [
        wire.event("response.created", response={"id": "resp_own", "output": []}),
        wire.event("response.output_item.added", output_index=0, item=torn),
        wire.event("response.reasoning_summary_text.delta", item_id="rs_1", summary_index=0, delta="Hm"),
    ]
    east.will(streams(*events), stores)
    config = file_for(east, backup := upstream.provider("west"), clients=TEAMS)
    config["providers"][backup.name]["responses"] = False
    async with launch(config).client(api_key="key-of-search") as owner:
        first = (await create(owner, stream=True)).output[0]
        assert first.id.startswith("rs_gw2_")
        await send(owner, first.to_dict(), {"role": "user", "content": "And?"})
    assert east.body["input"] == [{"role": "user", "content": "And?"}]


def test_what_one_client_knows_makes_no_id():
    """It knows its own key, and can guess a provider's placeholder."""
    providers = [("0a1b2c", "EMPTY")]
    real = ResponseIds("a", Keyring(provider_keys=providers, client_keys=[["key-a"], ["key-b"]]))
    guessed = ResponseIds("a", Keyring(provider_keys=providers, client_keys=[["key-a"]]))
    location = Location("east", "0a1b2c", "msg_1")
    assert real.read_item(guessed.write_item(location)) is None
    assert guessed.read(real.write(location)) is None


def test_damaged_id_opens_nothing_else():
    chance = random.Random(1)
    ids = ResponseIds("a", Keyring([SECRET], provider_keys=[("0a1b2c", SECRET[::-1])]))
    location = Location("east", "0a1b2c", "id_68af")
    for whole, read in (ids.write(location), ids.read), (ids.write_item(location), ids.read_item):
        assert read(whole) == location
        for _ in range(500):
            start = chance.randrange(len(whole))
            damaged = (
                whole[:start] + chance.choice(["", "A", "_", "é"]) + whole[start + chance.choice([0, 1, 8, 999]) :]
            )
            assert read(damaged) in (None, location)
