"""The priority file is safe to edit while the gateway runs."""

import asyncio
import signal
import threading

import pytest
import yaml

from tests.rig import HELLO, after, eventually, fails, fleet, limited, refusal, says, text_of


@pytest.fixture
def pair(upstream):
    return upstream.provider("a").will(says("from a")), upstream.provider("b").will(says("from b"))


def file_for(*providers, **sections):
    return yaml.safe_dump(fleet.file_for(*providers, **sections), sort_keys=False)


def in_place(gateway, text):
    gateway.write_config(text)


def renamed_over(gateway, text):
    draft = gateway.config_file.with_suffix(".tmp")
    draft.write_text(text)
    draft.replace(gateway.config_file)


def as_config_map(gateway, text):
    """As the kubelet does it: the file is a link through `..data`, and only that link is swapped."""
    folder, name = gateway.config_file.parent, gateway.config_file.name
    version = folder / f"..{len(list(folder.iterdir()))}"
    version.mkdir()
    (version / name).write_text(text)
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").replace(folder / "..data")
    if not gateway.config_file.is_symlink():
        (folder / "..new").symlink_to(f"..data/{name}")
        (folder / "..new").replace(gateway.config_file)


def with_sighup(gateway, text):
    renamed_over(gateway, text)
    gateway.signal(signal.SIGHUP)


def deleted(gateway, _):
    gateway.config_file.unlink()


async def save(gateway, text, how=with_sighup):
    """Return the log line with the gateway's verdict on the file."""

    def verdicts():
        return [line for line in gateway.logs() if line["event"] in ("ConfigReloaded", "ConfigRejected")]

    await gateway.request("GET", "/readyz")  # its port opens before it heeds signals
    before = len(verdicts())
    how(gateway, text)
    return (await eventually(lambda: verdicts()[before:]))[0]


async def ask(gateway, **options):
    async with gateway.client(**options) as client:
        return (await client.chat.completions.create(model="chat", messages=HELLO)).choices[0].message.content


async def status(gateway):
    return await (await gateway.request("GET", "/status.json")).json()


async def test_change_applies_however_it_is_saved(launch, pair):
    a, b = pair
    gateway = launch(file_for(a, b))
    for how in (in_place, renamed_over, with_sighup, as_config_map, as_config_map):
        a, b = b, a
        assert (await save(gateway, file_for(a, b), how))["event"] == "ConfigReloaded", how
        assert await ask(gateway) == f"from {a.name}", how
    assert (await save(gateway, None, lambda *_: gateway.signal(signal.SIGHUP)))["event"] == "ConfigReloaded"


async def test_running_request_finishes_on_the_old_file(launch, pair, upstream):
    (a, b), release = pair, threading.Event()
    a.will(after(release, fails(503)))
    gateway = launch(file_for(a, b))
    running = asyncio.create_task(ask(gateway))
    await eventually(lambda: a.hits)
    await save(gateway, file_for(upstream.provider("c").will(says("from c"))))
    assert await ask(gateway) == "from c"
    release.set()
    assert await running == "from b"


async def test_cooldowns_and_circuits_survive_and_a_new_key_clears_only_its_own(launch, upstream):
    troubles = {
        "rate_limited": limited(60),
        "circuit_open": fails(503, headers={"Retry-After": "60"}),
        "billing": fails(402),
        "auth": fails(401, "invalid_api_key"),
        "healthy": says("fine"),
    }
    providers = [upstream.provider(name).will(trouble) for name, trouble in troubles.items()]
    gateway = launch(file_for(*providers))

    async def states():
        return [target["state"] for target in (await status(gateway))["routes"][0]["targets"]]

    await ask(gateway)
    await save(gateway, file_for(*providers, defaults={"timeout": 9}))
    await ask(gateway)
    assert await states() == list(troubles)
    assert [len(provider.hits) for provider in providers] == [1, 1, 1, 1, 2]
    for provider in providers[1:4]:
        provider.key += "-new"
    await save(gateway, file_for(*providers))
    assert await states() == ["rate_limited", "circuit_open", "healthy", "healthy", "healthy"]


@pytest.mark.parametrize(("name", "model"), [("gpt-x", "gpt-x"), ("gpt-*", "gpt-x"), (None, "a/gpt-x,b/gpt-x")])
async def test_status_shows_a_cooldown_when_the_client_names_the_model(launch, pair, name, model):
    pair[0].will(limited(60))
    gateway = launch(file_for(*pair, routes={name: ["a", "b"]} if name else {}, allow_chains=True))
    await gateway.request("POST", "/v1/chat/completions", json={"model": model, "messages": HELLO})
    [route] = (await status(gateway))["routes"]
    assert [(one["place"], one["model"], one["state"], one["attempts"]) for one in route["targets"]] == [
        (1, "gpt-x", "rate_limited", {"rate_limit": 1}),
        (2, "gpt-x", "healthy", {"success": 1}),
    ]


async def test_key_from_a_file_rotates_without_touching_the_priority_file(launch, pair, tmp_path):
    a, secret = pair[0], tmp_path / "key"
    secret.write_text("sk-first\n")
    gateway = launch(file_for(a).replace(a.key, f"${{file:{secret}}}"))
    await ask(gateway)
    for content, verdict in (("", "ConfigRejected"), ("sk-second\n", "ConfigReloaded")):
        assert (await save(gateway, content, lambda _, text: secret.write_text(text)))["event"] == verdict
        await ask(gateway)
    assert [hit.headers["Authorization"] for hit in a.hits] == ["Bearer sk-first"] * 2 + ["Bearer sk-second"]


async def test_bad_file_keeps_the_last_good_one_and_says_why_everywhere(launch, pair):
    good = file_for(*pair)
    gateway = launch(good)
    for how, text, why in [
        (with_sighup, good + "  oops: [\n", "not valid YAML"),
        (with_sighup, good.replace("routes", "rutes"), "did you mean 'routes'"),
        (with_sighup, "", "empty"),
        (with_sighup, good[:-4], "half-written"),
        (with_sighup, "# edited\n" + good[:-4], "half-written"),
        (with_sighup, good.partition("routes")[0], "routes: missing"),
        (with_sighup, good + 'x-note: "${file:a\\0b}"\n', "not a file name"),
        (deleted, None, "cannot be read"),
    ]:
        assert why in (await save(gateway, text, how))["reason"]
        assert await ask(gateway) == "from a"
        assert await gateway.metric("gateway_config_last_reload_successful") == 0
        assert why in (await status(gateway))["config"]["reload_error"]
    await save(gateway, good.rstrip(), in_place)
    assert await gateway.metric("gateway_config_last_reload_successful") == 1
    assert (await status(gateway))["config"]["reload_error"] is None


async def test_reload_never_opens_a_public_address(launch, pair):
    gateway = launch(file_for(*pair, clients={"app": "app-key"}, server={"host": "0.0.0.0"}))
    for server in ({"host": "0.0.0.0"}, {"host": "0.0.0.0", "open": True}, {"host": "127.0.0.1"}):
        assert (await save(gateway, file_for(*pair, server=server)))["event"] == "ConfigRejected"
        assert (await refusal(ask(gateway))).status_code == 401
    await save(gateway, file_for(*pair, clients={"app": "next-key"}, server={"host": "0.0.0.0"}))
    assert (await refusal(ask(gateway, api_key="app-key"))).status_code == 401
    assert await ask(gateway, api_key="next-key") == "from a"


async def test_setting_that_needs_a_restart_says_so_and_the_rest_applies(launch, pair):
    a, b = pair
    gateway = launch(file_for(a, b))
    assert (await save(gateway, file_for(b, a, server={"host": "localhost"})))["restart_needed"] == ["server.host"]
    assert (await status(gateway))["config"]["restart_needed"] == ["server.host"]
    assert await gateway.metric("gateway_config_restart_needed") == 1
    assert await ask(gateway) == "from b"
    await save(gateway, file_for(b, a))
    assert await gateway.metric("gateway_config_restart_needed") == 0


async def test_disabling_a_provider_drains_it(launch, pair):
    (a, b), release = pair, threading.Event()
    a.will(after(release, says("from a")))
    gateway = launch(file_for(a, b))
    running = asyncio.create_task(ask(gateway))
    await eventually(lambda: a.hits)
    await save(gateway, file_for(a, b).replace("  a:\n", "  a:\n    enabled: false\n"))
    assert await ask(gateway) == "from b"
    release.set()
    assert await running == "from a"
    b.will(fails(503))
    assert (await refusal(ask(gateway))).status_code == 503
    assert len(a.hits) == 1, "a drained provider is not even a last resort"


async def test_fifty_mixed_reloads_under_steady_traffic_fail_no_request(launch, pair):
    a, b = pair
    gateway, answers, done = launch(file_for(a, b)), [], asyncio.Event()

    async def traffic(stream):
        async with gateway.client() as client:
            while not done.is_set():
                reply = await client.chat.completions.create(model="chat", messages=HELLO, stream=stream)
                answers.append(text_of([c async for c in reply]) if stream else reply.choices[0].message.content)
                await asyncio.sleep(0.005)

    async with asyncio.TaskGroup() as clients:
        for stream in (False, True, False, True):
            clients.create_task(traffic(stream))
        for turn in range(50):
            how = {0: in_place, 1: renamed_over}.get(turn % 13, with_sighup)
            if turn % 2:
                text = ["", "routes: [", file_for(a, b)[:-4], file_for(a, b).replace("type", "tpye")][turn // 2 % 4]
            else:
                a, b = b, a
                text = file_for(a, b)
            assert (await save(gateway, text, how))["event"] == ("ConfigRejected" if turn % 2 else "ConfigReloaded")
            seen, preferred = len(answers), f"from {a.name}"
            await eventually(lambda seen=seen, preferred=preferred: preferred in answers[seen:])
        done.set()
    assert set(answers) == {"from a", "from b"}
    assert await gateway.metric("gateway_requests_total", outcome="answered") == len(answers)
