"""`route:NAME` as a target, and models made from what a glob matched."""

import pytest

from gateway.config.document import ConfigError
from gateway.config.load import Source
from tests.rig import HELLO, fails, refusal

PROVIDERS = "providers: {a: &p {type: openai, base_url: 'http://127.0.0.1:9/v1'}, b: *p}\nroutes:\n"


@pytest.fixture
def load(tmp_path):
    def router(routes):
        (tmp_path / "gateway.yaml").write_text(PROVIDERS + routes)
        return Source(tmp_path / "gateway.yaml", {}, {}).load().router

    return router


def names(route):
    return [str(target) for target in route.targets]


@pytest.mark.parametrize("spelling", ["route:team/cheap", "ROUTE:Team/Cheap", "route: team/cheap"])
def test_included_targets_keep_their_order_peers_and_settings(load, spelling):
    route = load(f"""
      chat: {{timeout: 9, targets: [a/big, {spelling}, a/last, b/x]}}
      team/cheap:
        - {{provider: b, priority: 2}}
        - {{provider: a, model: x, priority: 1, weight: 3, timeout: 2}}
        - {{provider: b, model: x, priority: 1}}
    """).find("chat")
    assert names(route) == ["a/big", "a/x", "b/x", "b/team/cheap", "a/last"]
    big, one, other, bare, last = route.targets
    assert big.rank < one.rank == other.rank < bare.rank < last.rank
    assert (one.weight, one.timeout, other.timeout, one.route) == (3, 2, 9, "chat")


def test_each_cycle_is_shown(load):
    with pytest.raises(ConfigError) as caught:
        load("  x: [route:y]\n  y: [route:z]\n  z: [a/m, route:X]\n  own: [route:own]\n")
    assert "x -> y -> z -> x" in str(caught.value)
    assert "gateway.yaml:6: routes.own: includes itself: own -> own" in str(caught.value)


def test_deep_nesting_that_doubles_stays_small(load):
    routes = "".join(f"  r{n}: [route:r{n + 1}, route:r{n + 1}]\n" for n in range(1500))
    assert names(load(routes + "  r1500: [a/m, b/m]\n").find("r0")) == ["a/m", "b/m"]


def test_too_many_included_targets_are_refused(load):
    routes = "".join(f"  r{n}: [a/m{n}, route:r{n + 1}]\n" for n in range(400))
    with pytest.raises(ConfigError, match="limit of 50,000"):
        load(routes + "  r400: [a/m]\n")


def test_a_star_passes_on_what_it_matched_and_a_bare_provider_gets_the_whole_name(load):
    router = load("""
      "anthropic/*": ["a/*", "b/us.*-v1", b, "route:other/*"]
      "other/*": ["b/other-*"]
      "*-to-*": ["a/*.*"]
    """)
    assert names(router.find("Anthropic/Opus")) == ["a/Opus", "b/us.Opus-v1", "b/Anthropic/Opus", "b/other-Opus"]
    assert names(router.find(r"x-to-\1")) == [r"a/x.\1"]
    assert router.find("anthropic/") is None


async def test_a_limited_client_reaches_an_included_route_but_cannot_name_it(launch, a, b):
    a.will(fails(503))
    gateway = launch(
        {
            "providers": {"a": a.config, "b": b.config},
            "routes": {"team/*": ["a/*", "route:cheap"], "cheap": ["b/small"]},
            "clients": {"bot": {"key": "the-bots-key", "routes": ["team/*"]}},
        }
    )
    async with gateway.client(api_key="the-bots-key") as client:
        reply = await client.chat.completions.create(model="team/big", messages=HELLO)
        error = await refusal(client.chat.completions.create(model="cheap", messages=HELLO))
    assert reply.choices[0].message.content == "from b"
    assert [hit.body["model"] for hit in (a.hits[0], b.hits[0])] == ["big", "small"]
    assert error.status_code == 403
