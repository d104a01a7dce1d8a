"""A client that is limited to some routes reaches no other model through its request's body."""

import contextlib
import json

import pytest

from tests.rig import HELLO, Gateway, replies, says

SCHEMA = {"type": "object", "properties": {"model": {"type": "string"}, "fallbacks": {"type": "array"}}}
ADVISOR = {"type": "advisor_20260301", "name": "advisor", "model": "big"}
CHOICES = [
    {"models": ["small", "big"]},
    {"route": "fallback"},
    {"preset": "mine"},
    {"fallbacks": [{"model": "big"}]},
    {"fallbacks": "default"},
    {"context_window_fallback_dict": {"small": "big"}},
    {"Model": "big"},
    {"MODEL\u017f": ["big"]},
    {"model_id": "big"},
    {"deployment_id": "big"},
    {"user_config": {"model_list": []}},
    {"lora_path": "other"},
    {"extra_body": {"model": "big"}},
    {"extra_body": {"preset": "mine"}},
    {"extra_body": '{"model": "big"}'},
    {"providerOptions": {"gateway": {"models": ["big"]}}},
    {"plugins": [{"id": "fusion"}]},
    {"plugins": [{"id": "new", "analysis_models": ["big"]}]},
    {"tools": [ADVISOR]},
    {"tools": [{"type": "image_generation", "model": "big"}]},
    {"tools": [{"type": "vendor:helper", "name": "helper", "parameters": {"model": "big"}}]},
    {"input": [{"type": "additional_tools", "tools": [{"type": "image_generation", "model": "big"}]}]},
    {"messages": [{"role": "system", "content": [{"type": "tool_addition", "tool": {"definition": ADVISOR}}]}]},
]
HARMLESS = [
    {"models": ["small"], "fallbacks": [], "route": None},
    {"provider": {"order": ["one"], "allow_fallbacks": True}, "plugins": [{"id": "web", "engine": "exa"}]},
    {"metadata": {"model": "big"}, "some_new_field": 1},
    {"tools": [{"type": "function", "function": {"name": "car", "parameters": SCHEMA}}]},
    {"tools": [{"type": "function", "name": "car", "parameters": SCHEMA}, {"name": "van", "input_schema": SCHEMA}]},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "car", "schema": SCHEMA}}},
    {"messages": [{"role": "user", "content": '{"tools": [{"model": "big"}]}', "model": "big"}]},
]


@pytest.fixture(scope="module")
def provider(upstream):
    return upstream.provider("p", strict=False)


@pytest.fixture(scope="module")
def gateway(provider, tmp_path_factory):
    config = {
        "providers": {"p": provider.config},
        "routes": {"cheap": ["p/small"], "dear": ["p/big"], "mini-*": ["p"]},
        "clients": {"free": "key-of-free", "limited": {"key": "key-of-limited", "routes": ["cheap", "mini-*"]}},
    }
    with contextlib.closing(Gateway(tmp_path_factory.mktemp("gateway"), config)) as process:
        yield process


async def post(gateway, body, path="chat/completions", client="limited", content_type="application/json"):
    data = body if isinstance(body, str) else json.dumps({"model": "cheap", "messages": HELLO} | body)
    headers = {"x-api-key": f"key-of-{client}", "content-type": content_type}
    return await gateway.request("POST", f"/v1/{path}", data=data, headers=headers)


@pytest.mark.parametrize("fields", [*CHOICES, {"model": "mini-1,big"}, {"model": "mini-1@preset/mine"}], ids=str)
async def test_field_that_chooses_a_model_is_refused_on_every_endpoint(gateway, provider, fields):
    before = len(provider.hits)
    for path in ("chat/completions", "responses", "messages", "completions", "embeddings", "images/generations"):
        reply = await post(gateway, fields, path)
        assert (reply.status, (await reply.json())["error"]["code"]) == (403, "route_not_allowed")
    assert len(provider.hits) == before


@pytest.mark.parametrize(("client", "fields"), [*(("limited", one) for one in HARMLESS), ("free", CHOICES[0])], ids=str)
async def test_other_fields_and_other_clients_pass(gateway, provider, client, fields):
    provider.will(says("Hello"))
    assert (await post(gateway, fields, client=client)).status == 200
    assert fields.items() <= provider.body.items()


async def test_duplicate_key_hides_no_model(gateway, provider):
    provider.will(says("Hello"))
    start = '{"model": "big", "mod\\u0065l": "cheap", "messages": [{"role": "user", "content": "Hello"}]'
    assert (await post(gateway, start + "}")).status == 200
    assert b"big" not in provider.hits[-1].raw
    assert (await post(gateway, start + ', "tools": [{"model": "big", "model": "small"}]}')).status == 403


@pytest.mark.parametrize(
    ("part", "status"),
    [
        ('name="model"\r\n\r\nbig', 200),
        ('name="Model"\r\n\r\nbig', 403),
        ('name="models[]"\r\n\r\nbig', 403),
        ('name="mod%65l"\r\n\r\nbig', 403),
        ('name="mod\\el"\r\n\r\nbig', 400),
        ('name="prompt"; name="model"\r\n\r\nbig', 400),
        ("name=\"prompt\"; name*=utf-8''model\r\n\r\nbig", 400),
        ('filename="; name=prompt;"; name="model"\r\n\r\nbig', 400),
        ('name="prompt"\r\n\r\nHi\n--edge\nContent-Disposition: form-data; name="model"\n\nbig', 400),
    ],
)
async def test_form_part_hides_no_model(gateway, provider, part, status):
    provider.will(replies(200, {"text": "Hello"}))
    parts = "".join(f"--edge\r\nContent-Disposition: form-data; {one}\r\n" for one in (part, "name=model\r\n\r\ncheap"))
    form = "multipart/form-data; boundary=edge"
    assert (await post(gateway, parts + "--edge--\r\n", "audio/transcriptions", content_type=form)).status == status
    assert not any(b"\r\n\r\nbig" in hit.raw for hit in provider.hits)
