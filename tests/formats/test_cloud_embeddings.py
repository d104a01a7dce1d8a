"""Embeddings on the clouds, compared with what the vendors' own SDKs send and read."""

import asyncio
import json

import botocore.session
import pytest
from botocore.config import Config
from google import genai
from google.oauth2.credentials import Credentials

from tests.rig import chain, embeds, fails, refusal, replies

TITAN, COHERE = "amazon.titan-embed-text-v2:0", "cohere.embed-v4:0"


def target(kind, model, **settings):
    return {"type": kind, "model": model, "strict": False, "settings": settings}


def vertex(model):
    return target("vertex", model, project="p", location="europe-west4")


GEMINI = target("gemini", "gemini-embedding-001")
GOOGLE = [GEMINI, vertex("text-embedding-005"), vertex("gemini-embedding-001"), vertex("gemini-embedding-2")]


def each(*targets):
    marked = [pytest.param(one, marks=chain(one), id=f"{one['type']}/{one['model']}") for one in targets]
    return pytest.mark.parametrize("spec", marked)


async def embeds_numbers(request, hit):
    """The text "7" gets the vector [7, 0.5] and costs 2 tokens, in the shape that the request calls for."""

    def vector(text):
        return [float(text), 0.5]

    match hit.body:
        case {"requests": requests} if len(requests) <= 100:
            reply = {"embeddings": [{"values": vector(one["content"]["parts"][0]["text"])} for one in requests]}
        case {"content": {"parts": [part]}}:
            reply = {"embedding": {"values": vector(part["text"])}, "usageMetadata": {"promptTokenCount": 2}}
        case {"instances": instances} if len(instances) <= 250:
            rows = [{"values": vector(one["content"]), "statistics": {"token_count": 2}} for one in instances]
            reply = {"predictions": [{"embeddings": row} for row in rows]}
        case {"inputText": text}:
            reply = {"embedding": vector(text), "inputTextTokenCount": 2}
        case {"texts": texts, "input_type": _} if len(texts) <= 96:
            reply = {"embeddings": {"float": [vector(text) for text in texts]}}
            return await replies(200, reply, {"x-amzn-bedrock-input-token-count": str(2 * len(texts))})(request, hit)
        case _:
            return await fails(400)(request, hit)
    return await replies(200, reply)(request, hit)


def embed(route, given, **options):
    return route.client.embeddings.create(model=route.name, input=given, **options)


@each(*GOOGLE)
async def test_google_is_asked_and_read_as_its_own_sdk_does(route, spec):
    route.a.will(embeds_numbers)
    reply = await embed(route, "7", dimensions=2)
    http = {"base_url": route.a.url, "client_args": {"trust_env": False}}
    if spec is GEMINI:
        sdk = genai.Client(vertexai=False, api_key="key", http_options=http | {"api_version": "v1beta"})
    else:
        http["api_version"] = "v1"
        sdk = genai.Client(vertexai=True, credentials=Credentials("token"), http_options=http, **spec["settings"])
    with sdk:
        theirs = sdk.models.embed_content(model=spec["model"], contents="7", config={"output_dimensionality": 2})
    assert reply.data[0].embedding == theirs.embeddings[0].values == [7, 0.5]
    ours, expected = route.a.hits
    # The SDK labels each text with a role, which is optional.
    assert (ours.path, ours.body) == (expected.path, json.loads(json.dumps(expected.body), object_hook=without_role))


def without_role(value):
    return {name: one for name, one in value.items() if name != "role"}


@each(target("bedrock", TITAN), target("bedrock", COHERE))
async def test_bedrock_is_invoked_as_botocore_invokes_it(route, spec):
    """The service model leaves the body to each model, so that part is spelt out here."""
    paths = []

    async def record(request, hit):
        paths.append(request.raw_path)
        return await embeds_numbers(request, hit)

    route.a.will(record)
    await embed(route, "7", dimensions=2)
    body = {
        TITAN: {"inputText": "7", "dimensions": 2},
        COHERE: {"texts": ["7"], "input_type": "search_document", "output_dimension": 2},
    }[spec["model"]]
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
    config = Config(proxies={})
    session = botocore.session.Session()
    session.set_config_variable("defaults_mode", "legacy")  # "auto" would ask the instance metadata service
    sdk = session.create_client("bedrock-runtime", "eu-west-1", endpoint_url=route.a.url, config=config, **keys)
    await asyncio.to_thread(
        sdk.invoke_model, modelId=spec["model"], body=json.dumps(body), contentType="application/json"
    )
    ours, expected = route.a.hits
    assert (paths[0], ours.body, ours.headers["content-type"]) == (paths[1], body, expected.headers["content-type"])


@each(*GOOGLE[:3], target("bedrock", TITAN), target("bedrock", COHERE))
async def test_large_batch_is_split_and_comes_back_in_order(route, spec):
    route.a.will(embeds_numbers)
    for options in ({}, {"encoding_format": "float"}):  # the SDK's default is base64
        reply = await embed(route, [str(number) for number in range(101)], **options)
        assert [(row.index, row.embedding) for row in reply.data] == [(n, [n, 0.5]) for n in range(101)]
        assert reply.usage.prompt_tokens == (0 if spec is GEMINI else 202)


@chain(vertex("gemini-embedding-001"), target("gemini", "another-model"), GEMINI)
@pytest.mark.parametrize("fault", [fails(503), replies(200, {"embeddings": []}), replies(200, {})])
async def test_one_failed_call_moves_the_whole_batch_to_a_target_with_the_same_vectors(route, fault):
    route.a.will(embeds_numbers, fault, embeds_numbers)
    route.c.will(embeds_numbers)
    assert [row.embedding[0] for row in (await embed(route, ["1", "2", "3"])).data] == [1, 2, 3]
    assert (route.calls[1:], len(route.c.body["requests"])) == ([0, 1], 3)


@chain(GEMINI)
async def test_token_arrays_are_refused_with_the_reason(route):
    error = await refusal(embed(route, [[1, 2]]))
    assert (error.status_code, "no token arrays" in error.message, route.calls) == (400, True, [0])


@chain(target("azure", "vectors", api_version="2024-10-21"), target("azure", "vectors", api_version=None))
async def test_azure_embeds_on_its_dated_and_v1_apis(route):
    route.a.will(fails(503))
    route.b.will(embeds([0.5]))
    assert (await embed(route, "7")).data[0].embedding == [0.5]
    paths = [provider.hits[0].path for provider in route.providers]
    assert paths == ["/openai/deployments/vectors/embeddings", "/openai/v1/embeddings"]
