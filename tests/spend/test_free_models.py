import pytest

from tests.rig import fails
from tests.rig.budgets import post, priced_file
from tests.rig.fleet import ask

FREE = {"input": 0, "output": 0}


async def test_a_spent_client_gets_the_free_targets_of_a_route(launch, a, b):
    config = priced_file(a, b, client=1)
    paid, free = config["routes"]["chat"]
    free["price"] = FREE
    config["routes"] |= {"paid": [paid], "almost": [free | {"price": FREE | {"cache_write": 1}}]}
    gateway = launch(config)
    assert [await ask(gateway) for _ in range(3)] == ["from a", "from b", "from b"]

    for route in ("paid", "almost"):
        refused = await post(gateway, model=route)
        assert (refused.status, refused.headers["x-should-retry"]) == (429, "false")
        assert (await refused.json())["error"]["code"] == "insufficient_quota"

    b.will(fails(503))
    assert (await post(gateway)).status == 503
    assert len(a.hits) == 1


@pytest.mark.parametrize(("settings", "answer"), [({}, "from a"), ({"enabled": False}, 502)])
async def test_a_spent_provider_still_serves_its_free_model(launch, a, settings, answer):
    config = priced_file(a, budgets={"a": 0})
    config["routes"]["chat"].append({"provider": a.name, "model": "free", "price": FREE, **settings})
    assert await ask(launch(config)) == answer
    assert all(hit.body["model"] == "free" for hit in a.hits)
