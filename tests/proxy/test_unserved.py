"""A Gemini, Bedrock or Ollama client is told that its API is not served, rather than to send a key."""

import botocore.config
import botocore.exceptions
import botocore.session
import pytest
from google import genai

from tests.rig.process import CLIENT_KEY

CONFIG = {"clients": {"app": CLIENT_KEY}}


async def test_gemini_sdk(route):
    options = {"base_url": route.gateway.url, "client_args": {"trust_env": False}}
    client = genai.Client(vertexai=False, api_key=CLIENT_KEY, http_options=options)
    with pytest.raises(genai.errors.ClientError) as raised:
        client.models.generate_content(model=route.name, contents="Hello")
    assert (raised.value.code, raised.value.status) == (404, "NOT_FOUND")
    assert "does not serve the Gemini or Vertex API" in raised.value.message


async def test_bedrock_sdk(route):
    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=route.gateway.url,
        aws_access_key_id="id",
        aws_secret_access_key="secret",
        config=botocore.config.Config(proxies={}),
    )
    with pytest.raises(botocore.exceptions.ClientError, match="does not serve the Bedrock API"):
        client.converse(modelId="arn:aws:bedrock:us-east-1:1:inference-profile/m", messages=[])


@pytest.mark.parametrize(("method", "path"), [("POST", "/api/chat"), ("GET", "/api/tags")])
async def test_ollama_gets_its_error_as_a_string(route, method, path):
    response = await route.gateway.request(method, path)
    assert response.status == 404
    assert (await response.json())["error"].startswith("The gateway does not serve the Ollama API")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/projects/p/locations/global/publishers/anthropic/models/m:streamRawPredict", 404),
        ("/v1/models/m:streamGenerateContent?alt=sse", 404),
        ("/v1/models/llama3:latest", 401),
        ("/v1/unknown", 401),
    ],
)
async def test_only_those_apis_are_answered_without_a_key(route, path, status):
    assert (await route.gateway.request("POST", path)).status == status
