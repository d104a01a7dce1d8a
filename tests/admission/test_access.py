"""Only those with a key get in, and with no keys, no web page does."""

import base64
import contextlib

import pytest
import yaml

from tests.rig import HELLO, Gateway, refusal, run_cli

CHAT = "/v1/chat/completions"
ADMIN_PATHS = ("/metrics", "/status", "/status.json")
BODY = {"model": "chat", "messages": HELLO}


@pytest.fixture(scope="module")
def provider(upstream):
    return upstream.provider("a")


@pytest.fixture(scope="module")
def base(provider):
    return {"providers": {"a": provider.config}, "routes": {"chat": provider.target, "costly": provider.target}}


@pytest.fixture(scope="module")
def locked(base, tmp_path_factory):
    clients = {
        "app": {"key": ["old-key", "new-key"]},
        "narrow": {"key": "narrow-key", "routes": ["Chat"]},
        "metered": {"key": "metered-key", "requests_per_minute": 2},
    }
    config = base | {"clients": clients, "server": {"admin_key": "admin:key"}}
    with contextlib.closing(Gateway(tmp_path_factory.mktemp("locked"), config)) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def keyless(base, tmp_path_factory):
    config = base | {"server": {"allowed_hosts": ["gateway.test"], "cors_origins": ["https://app.test"]}}
    with contextlib.closing(Gateway(tmp_path_factory.mktemp("keyless"), config)) as gateway:
        yield gateway


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def basic(pair):
    return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (bearer("old-key"), 200),
        ({"Authorization": "bearer new-key"}, 200),
        ({"x-api-key": "new-key"}, 200),
        ({}, 401),
        *((bearer(wrong), 401) for wrong in ("", "old-ke", "old-key2", "OLD-KEY", "clé", "admin:key")),
    ],
)
async def test_only_a_clients_key_gets_in(locked, provider, headers, status):
    before = len(provider.hits)
    assert (await locked.request("POST", CHAT, json=BODY, headers=headers)).status == status
    assert (await locked.request("GET", "/v1/models", headers=headers)).status == status
    assert len(provider.hits) - before == (status == 200)
    assert "-key" not in locked.output


async def test_client_sees_and_uses_only_its_routes(locked):
    async with locked.client(api_key="narrow-key") as client:
        assert [model.id async for model in client.models.list()] == ["chat"]
        assert (await client.chat.completions.create(**BODY)).choices
        assert (await refusal(client.chat.completions.create(model="costly", messages=HELLO))).status_code == 403
        assert "costly" not in (await refusal(client.chat.completions.create(model="costl", messages=HELLO))).message


async def test_client_over_its_limit_is_told_when_to_return_and_others_go_on(locked):
    keys = ["metered-key"] * 3 + ["new-key"]
    replies = [await locked.request("POST", CHAT, json=BODY, headers=bearer(key)) for key in keys]
    assert [reply.status for reply in replies] == [200, 200, 429, 200]
    assert 0 < int(replies[2].headers["Retry-After"]) <= 30


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (bearer("admin:key"), 200),
        (basic(b"anyone:admin:key"), 200),
        *((wrong, 401) for wrong in ({}, bearer("new-key"), basic(b"admin:key"), basic(b"\xff"))),
        ({"Authorization": "Basic é!"}, 401),
    ],
)
async def test_metrics_and_status_need_the_admin_key_and_probes_need_none(locked, headers, status):
    for path in ADMIN_PATHS:
        reply = await locked.request("GET", path, headers=headers)
        assert (reply.status, "WWW-Authenticate" in reply.headers) == (status, status == 401)
    for path in ("/healthz", "/readyz"):
        assert (await locked.request("GET", path, headers=headers)).status == 200


async def test_one_key_shortcut_locks_everything(launch, base):
    gateway = launch(base, env={"GATEWAY_API_KEY": "the-key"})
    for key, status in (("the-key", 200), ("other", 401), ("", 401)):
        assert (await gateway.request("POST", CHAT, json=BODY, headers=bearer(key))).status == status
        assert (await gateway.request("GET", "/metrics", headers=bearer(key))).status == 401


async def test_it_listens_beyond_loopback_without_keys_only_when_told_to(launch, base, tmp_path):
    (tmp_path / "file.yaml").write_text(yaml.safe_dump(base))
    result = run_cli("serve", "--config", "file.yaml", "--host", "0.0.0.0", "--port", 0, cwd=tmp_path)
    assert result.returncode == 1
    assert "open: true" in result.stdout
    gateway = launch(base | {"server": {"open": True}}, args=["--host", "0.0.0.0"])
    assert (await gateway.request("POST", CHAT, json=BODY, headers={"Host": "gateway.test"})).status == 200


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        *(("Host", host, 200) for host in ("localhost:8080", "[::1]:8080", "Gateway.test")),
        *(("Host", host, 403) for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:8080")),
        ("Origin", "https://app.test", 200),
        *(("Origin", origin, 403) for origin in ("https://other.test", "null", "http://localhost:3000")),
    ],
)
async def test_keyless_gateway_refuses_foreign_pages(keyless, provider, header, value, status):
    before = len(provider.hits)
    assert (await keyless.request("POST", CHAT, json=BODY, headers={header: value})).status == status
    assert len(provider.hits) - before == (status == 200)
    for path in ADMIN_PATHS:
        assert (await keyless.request("GET", path, headers={header: value})).status == status


async def test_cors_is_opt_in(keyless, locked):
    async def allowed(gateway, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        preflight = await gateway.request("OPTIONS", CHAT, headers=headers)
        reply = await gateway.request("POST", CHAT, json=BODY, headers={"Origin": origin, **bearer("new-key")})
        return {one.headers.get("Access-Control-Allow-Origin") for one in (preflight, reply)}

    assert await allowed(keyless, "https://app.test") == {"https://app.test"}
    assert await allowed(keyless, "https://other.test") == await allowed(locked, "https://app.test") == {None}
