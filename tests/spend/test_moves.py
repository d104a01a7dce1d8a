"""Budgets when the priority file or the store changes its place."""

import pytest
import yaml

from tests.rig import run_cli
from tests.rig.budgets import priced_file, run_until_spent


@pytest.fixture
def env(tmp_path):
    return {"XDG_STATE_HOME": str(tmp_path / "state")}


async def test_a_moved_file_keeps_its_spend_and_a_copy_does_not(launch, a, env):
    config = priced_file(a, client=2)
    answers, first = await run_until_spent(launch, config, env=env)
    assert answers == 2
    first.config_file.unlink()
    answers, moved = await run_until_spent(launch, config, env=env)
    assert answers == 0
    assert moved.logs(event="SpendCarriedOver")
    assert not moved.logs(event="BudgetsInDoubt")

    answers, copy = await run_until_spent(launch, config, env=env)
    assert answers == 2
    assert "begin from zero" in copy.logs(event="BudgetsInDoubt")[0]["reason"]

    moved.config_file.unlink()
    for _ in range(2):
        result = run_cli(
            "spend", "-c", copy.config_file, "--carry-from", moved.config_file, cwd=copy.config_file.parent, env=env
        )
        assert result.returncode == 0, result.stdout
    assert "4.0000" in run_cli("spend", "-c", copy.config_file, cwd=copy.config_file.parent, env=env).stdout


async def test_spend_follows_a_file_into_its_new_state_dir(launch, a, env, tmp_path):
    file = tmp_path / "gateway.yaml"
    answers = []
    for server in ({}, {"state_dir": "books"}):
        file.write_text(yaml.safe_dump(priced_file(a, client=2, server=server)))
        answers.append((await run_until_spent(launch, None, args=["-c", str(file)], env=env))[0])
    assert answers == [2, 0]
