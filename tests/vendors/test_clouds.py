"""Where each cloud is called, how the gateway proves who it is, and that the proof stays secret."""

import asyncio
import base64
import hashlib
import hmac
import json
import re
import signal
import sys
import threading
from urllib.parse import parse_qs, quote

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.rig import HELLO, after, eventually, refusal, replies, run_cli, says, text_of
from tests.rig.process import PATIENCE

SONNET = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
PROFILE = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
AWS = {
    "AWS_ACCESS_KEY_ID": "AKIDEXAMPLEEXAMPLE00",
    "AWS_SECRET_ACCESS_KEY": "secret-that-never-travels",
    "AWS_SESSION_TOKEN": "session-token-of-the-role",
}
TOKEN = "ya29.token-from-the-fake"


def cloud(upstream, kind, name=None, **settings):
    """A provider and its entry in the file. `sent` collects each path and query as they were on the wire."""
    provider = upstream.provider(name or kind, type=kind)
    provider.sent = []

    async def record(request, hit):
        provider.sent.append(request.raw_path)
        return await says("hello")(request, hit)

    return provider.will(record), {"type": kind, "base_url": provider.url, **settings}


async def ask(client, model, *, stream=False):
    reply = await client.chat.completions.create(model=model, messages=HELLO, stream=stream)
    return text_of([chunk async for chunk in reply]) if stream else reply.choices[0].message.content


def echoes(status, header):
    async def behaviour(request, hit):
        said = f"You sent {hit.headers[header].removeprefix('Bearer ')}"
        if status != 200:
            return await replies(status, {"message": said})(request, hit)
        return await says(said)(request, hit)

    return behaviour


async def assert_secret_stays(gateway, client, provider, model, header, *secrets):
    """Whether the provider quotes it in an answer or an error, nothing that the gateway shows holds it."""
    provider.will(*(echoes(status, header) for status in (200, 200, 413, 503, 403)))
    shown = [await ask(client, model), await ask(client, model, stream=True)]
    shown += [(await refusal(ask(client, model))).response.text for _ in range(3)]
    assert all("You sent [redacted]" in text for text in shown[:4])
    shown += [await (await gateway.request("GET", path)).text() for path in ("/metrics", "/status.json")]
    assert not [secret for secret in secrets if secret in "".join(shown) + gateway.output]


KEY, JWT, GOOGLE_KEY = "plain-key-0123456789", "eyJhbGciOi.entra.token", "AIza-key-0123456789"
DATED, VERTEX = {"api_version": "2024-10-21"}, {"project": "p", "location": "europe-west4"}
PUBLISHER = "/v1/projects/p/locations/europe-west4/publishers/google/models/m"
# (type, what follows the host in base_url, settings, key, the header that takes it, path)
KEYED = [
    ("azure", "", DATED, KEY, "api-key", "/openai/deployments/m/chat/completions?api-version=2024-10-21"),
    ("azure", "/openai", DATED, JWT, "authorization", "/openai/deployments/m/chat/completions?api-version=2024-10-21"),
    ("azure", "/", {}, KEY, "api-key", "/openai/v1/chat/completions"),
    ("azure", "/openai/v1/", {}, JWT, "authorization", "/openai/v1/chat/completions"),
    ("gemini", "", {}, GOOGLE_KEY, "x-goog-api-key", "/v1beta/models/m:generateContent"),
    ("vertex", "", VERTEX, TOKEN, "authorization", f"{PUBLISHER}:generateContent"),
    ("vertex", "", {}, GOOGLE_KEY, "x-goog-api-key", "/v1/publishers/google/models/m:generateContent"),
    ("bedrock", "", {}, KEY, "authorization", "/model/m/converse"),
]


def without(folder, *modules):
    """The environment of an installation that lacks these modules."""
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({modules!r}))")
    return {"PYTHONPATH": str(folder)}


async def test_each_cloud_takes_a_key_at_its_own_address_with_no_extra_installed(launch, upstream, tmp_path):
    providers, entries = [], {}
    for number, (kind, suffix, settings, key, _, _) in enumerate(KEYED):
        provider, entry = cloud(upstream, kind, f"{kind}{number}", api_key=key, **settings)
        providers.append(provider)
        entries[provider.name] = entry | {"base_url": entry["base_url"] + suffix}
    gateway = launch({"providers": entries, "allow_chains": True}, env=without(tmp_path, "botocore", "google.auth"))
    async with gateway.client() as client:
        for provider, (*_, key, header, path) in zip(providers, KEYED, strict=True):
            model = f"{provider.name}/m"
            assert await ask(client, model) == "hello"
            assert provider.sent == [f"/{provider.name}{path}"]
            given = provider.hits[0].headers
            proofs = {name: given[name] for name in ("authorization", "api-key", "x-goog-api-key") if name in given}
            assert proofs == {header: f"Bearer {key}" if header == "authorization" else key}
            await assert_secret_stays(gateway, client, provider, model, header, key)


@pytest.mark.parametrize(
    ("kind", "module", "extra"), [("bedrock", "botocore", "aws"), ("vertex", "requests", "google")]
)
def test_missing_extra_is_named_with_its_install_command(tmp_path, kind, module, extra):
    entry = {"base_url": "http://127.0.0.1:9", "region": "eu-west-1", "project": "p"}
    (tmp_path / "file.yaml").write_text(json.dumps({"providers": {kind: entry}, "allow_chains": True}))
    result = run_cli("check", "--config", "file.yaml", cwd=tmp_path, env=without(tmp_path, module))
    assert (result.returncode, "Traceback" in result.stdout) == (1, False)
    assert f"llm-failover-gateway[{extra}]" in result.stdout


def assert_signed(hit, sent_path):
    """Signature Version 4 as AWS checks it, from the bytes that arrived and without botocore."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(pattern, hit.headers["authorization"]).groups()
    moment = hit.headers["x-amz-date"]
    assert (key_id, scope) == (AWS["AWS_ACCESS_KEY_ID"], f"{moment[:8]}/eu-west-1/bedrock/aws4_request")
    assert {"host", *(name.lower() for name in hit.headers if name.lower().startswith("x-amz"))} <= {*names.split(";")}
    headers = "".join(f"{name}:{hit.headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", quote(sent_path), "", headers, names, hashlib.sha256(hit.raw).hexdigest()])
    to_sign = "\n".join(["AWS4-HMAC-SHA256", moment, scope, hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{AWS['AWS_SECRET_ACCESS_KEY']}".encode()
    for step in (*scope.split("/"), to_sign):
        key = hmac.digest(key, step.encode(), "sha256")
    assert signature == key.hex()


async def test_bedrock_signature_covers_the_request_as_it_is_sent(launch, upstream):
    headers = {"X-Amzn-Bedrock-Trace": "ENABLED"}
    bedrock, entry = cloud(upstream, "bedrock", region="eu-west-1", headers=headers)
    gateway = launch({"providers": {"bedrock": entry}, "allow_chains": True}, env=AWS)
    async with gateway.client() as client:
        assert await ask(client, f"bedrock/{SONNET}") == await ask(client, f"bedrock/{PROFILE}", stream=True) == "hello"
        assert bedrock.sent == [
            "/bedrock/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse",
            f"/bedrock/model/{quote(PROFILE, safe='')}/converse-stream",
        ]
        for hit, path in zip(bedrock.hits, bedrock.sent, strict=True):
            assert_signed(hit, path)
        await assert_secret_stays(gateway, client, bedrock, "bedrock/m", "x-amz-security-token", *AWS.values())


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def oauth(upstream, tmp_path, private_key):
    """Google's token service, and in `file` a service account that names it."""
    service = upstream.provider("oauth").will(replies(200, {"access_token": TOKEN, "expires_in": 3600}))
    pem = private_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "p",
        "client_email": "gateway@example.invalid",
        "private_key": pem.decode(),
        "token_uri": f"{service.url}/token",
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    service.file = str(tmp_path / "account.json")
    return service


@pytest.mark.parametrize("named_in_file", [True, False], ids=["credentials_file", "default credentials"])
async def test_vertex_trades_a_service_account_for_a_token_that_it_keeps_until_stale(
    launch, upstream, oauth, private_key, named_in_file
):
    vertex, entry = cloud(upstream, "vertex", **VERTEX, credentials_file=oauth.file if named_in_file else None)
    env = {"GOOGLE_CLOUD_QUOTA_PROJECT": "a-project-with-a-long-name"}
    env |= {} if named_in_file else {"GOOGLE_APPLICATION_CREDENTIALS": oauth.file}
    gateway = launch({"providers": {"vertex": entry}, "allow_chains": True}, env=env)
    oauth.will(replies(200, {"access_token": "ya29.nearly-spent", "expires_in": 1}), *oauth.script)
    async with gateway.client() as client:
        await ask(client, "vertex/m")
        assert await asyncio.gather(*(ask(client, "vertex/m", stream=True) for _ in range(4))) == ["hello"] * 4
        tokens = [hit.headers["authorization"].removeprefix("Bearer ") for hit in vertex.hits]
        assert tokens == ["ya29.nearly-spent", *[TOKEN] * 4]
        assert vertex.sent[-1] == f"/vertex{PUBLISHER}:streamGenerateContent?alt=sse"
        vertex.will(says(project := vertex.hits[0].headers["x-goog-user-project"]))
        assert await ask(client, "vertex/m") == project, "a project's name is no secret"
        await assert_secret_stays(gateway, client, vertex, "vertex/m", "authorization", TOKEN, "PRIVATE KEY")
    assert len(oauth.hits) == 2
    signed, _, signature = parse_qs(oauth.hits[0].raw)[b"assertion"][0].rpartition(b".")
    claims = json.loads(base64.urlsafe_b64decode(signed.split(b".")[1] + b"=="))
    assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
    proof = base64.urlsafe_b64decode(signature + b"==")
    private_key.public_key().verify(proof, signed, padding.PKCS1v15(), hashes.SHA256())


async def test_cloud_without_usable_credentials_fails_over_and_says_why(launch, upstream, oauth):
    oauth.will(replies(400, {"error": "invalid_grant"}))
    vertex, google = cloud(upstream, "vertex", **VERTEX, credentials_file=oauth.file)
    bedrock, aws = cloud(upstream, "bedrock", region="eu-west-1")
    providers = {"vertex": google, "bedrock": aws, "backup": upstream.provider("backup").config}
    async with launch({"providers": providers, "allow_chains": True}).client() as client:
        assert await ask(client, "vertex/m,bedrock/m,backup/m") == "hello"
        error = (await refusal(ask(client, "vertex/m,bedrock/m"))).body
    assert error["error_category"] == "auth"
    assert re.search("no usable Google credentials.*no usable AWS credentials", error["message"])
    assert vertex.hits == bedrock.hits == []


async def test_credential_source_that_hangs_holds_up_no_other_request_nor_the_exit(launch, upstream, oauth, tmp_path):
    never = threading.Event()
    oauth.will(after(never, *oauth.script))
    sts = upstream.provider("sts").will(after(never, replies(500, "")))
    fetch = f"import urllib.request as u; u.urlopen('{sts.url}/role')"
    (tmp_path / "aws").write_text(f'[profile slow]\ncredential_process = {sys.executable} -c "{fetch}"\n')
    providers = {
        "vertex": cloud(upstream, "vertex", **VERTEX, credentials_file=oauth.file)[1],
        "bedrock": cloud(upstream, "bedrock", region="eu-west-1", profile="slow")[1],
        "signed": cloud(upstream, "bedrock", "signed", region="eu-west-1")[1],
    }
    hung = [{"provider": name, "model": "m", "timeout": 0.2} for name in ("vertex", "bedrock")]
    config = {"providers": providers, "routes": {"chat": [*hung, "signed/m"]}, "server": {"drain_delay": 0}}
    gateway = launch(config, env=AWS | {"AWS_CONFIG_FILE": str(tmp_path / "aws")})
    try:
        async with gateway.client() as client:
            # More than any shared pool has threads.
            assert await asyncio.gather(*(ask(client, "chat") for _ in range(40))) == ["hello"] * 40
            await eventually(lambda: oauth.hits and sts.hits)
            assert await ask(client, "chat") == "hello"
        assert (len(oauth.hits), len(sts.hits)) == (1, 1)
        gateway.signal(signal.SIGTERM)
        assert gateway.process.wait(PATIENCE) == 0
    finally:
        never.set()
