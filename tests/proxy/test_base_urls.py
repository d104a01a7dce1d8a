"""Apps connect as they are, and see the models that they can use."""

import anthropic
import openai
import pytest

from tests.rig import HELLO, RESPONSES, chain, embeds, fails, refusal, text_of
from tests.rig.process import CLIENT_KEY

KEY = "the-apps-own-key"
CONFIG = {"clients": {"app": KEY, "rig": CLIENT_KEY}}


def azure(gateway, key=KEY, **options):
    direct = openai.DefaultAsyncHttpxClient(trust_env=False)
    return openai.AsyncAzureOpenAI(
        azure_endpoint=gateway.url, api_key=key, api_version="2024-10-21", http_client=direct, **options
    )


@pytest.mark.parametrize("base", ["", "/v1/v1", "/openai/v1", "//v1"])
async def test_openai_sdk_with_any_usual_base_url(route, gateway, base):
    client = route.client.with_options(base_url=gateway.url + base)
    reply = await client.chat.completions.create(model=route.name, messages=HELLO)
    assert reply.choices[0].message.content == "from a"
    assert (await client.models.retrieve(route.name)).id == route.name


async def test_anthropic_sdk_with_v1_in_its_base_url(route, gateway):
    async with gateway.anthropic() as plain:
        client = plain.with_options(base_url=f"{gateway.url}/v1")
        assert (await client.messages.create(model=route.name, messages=HELLO, max_tokens=9)).content[
            0
        ].text == "from a"
        with pytest.raises(anthropic.NotFoundError) as caught:
            await client.messages.create(model="nothing", messages=HELLO, max_tokens=9)
    assert caught.value.body["type"] == "error"


async def test_azure_sdk_fails_over_and_its_key_stays_here(route, gateway):
    route.a.will(fails(503))
    async with azure(gateway) as client, azure(gateway, key="wrong") as stranger:
        stream = await client.chat.completions.create(model=route.name, messages=HELLO, stream=True)
        assert text_of([chunk async for chunk in stream]) == "from b"
        assert (await client.responses.create(model=route.name, input="Hello")).output_text == "from b"
        assert route.name in [model.id async for model in client.models.list()]
        assert (await refusal(stranger.models.list())).status_code == 401
    assert KEY not in str(route.b.hits[0].headers)


async def test_the_deployment_is_the_route_whatever_the_body_says(route, gateway):
    path = f"/openai/deployments/{route.name}/chat/completions?api-version=1"
    assert (await gateway.request("POST", path, json={"messages": HELLO}, headers={"api-key": KEY})).status == 200
    route.a.will(embeds([0.5]))
    async with azure(gateway, azure_deployment=route.name) as client:
        assert (await client.embeddings.create(model="other", input="x")).data[0].embedding == [0.5]


@chain(RESPONSES)
async def test_azure_clients_api_version_does_not_reach_a_provider(route, gateway):
    async with azure(gateway) as client:
        made = await client.responses.create(model=route.name, input="Hello")
    route.a.will(fails(404))
    await gateway.request("GET", f"/openai/responses/{made.id}?api-version=1&limit=2", headers={"api-key": KEY})
    assert route.a.hits[-1].query == "limit=2"


async def test_a_glob_lists_what_it_is_known_to_serve_to_each_client_alone(launch, a, b):
    gateway = launch(
        {
            "providers": {"a": a.config, "b": b.config, "anthropic": {"base_url": "http://127.0.0.1:9"}},
            "routes": {
                "chat": ["a/shared"],
                "secret": ["a/ft:private"],
                "team/*": ["a/*", "b/spare"],
                "claude-h*": ["anthropic"],
            },
            "clients": {"one": KEY, "two": {"key": "second-key", "routes": ["chat", "team/*"]}},
        }
    )
    async with azure(gateway) as one, gateway.client(api_key="second-key") as two:
        await one.chat.completions.create(model="team/ft:mine", messages=HELLO)
        a.will(fails(404, "model_not_found"))
        await one.chat.completions.create(model="team/typo", messages=HELLO)
        seen = {model.id async for model in one.models.list()}
        assert seen == {"chat", "secret", "team/ft:mine", "team/shared", "team/ft:private", "claude-haiku-5-5"}
        assert [model.id async for model in two.models.list()] == ["chat", "team/shared"]
