import time
from datetime import UTC, datetime

import pytest
import yaml

from gateway.config.load import Source
from gateway.spend.pricing import cost_of, unpriced
from providers.neutral.types import Usage

NOWHERE = "http://127.0.0.1:9"
PROVIDERS = {
    "anthropic": {"base_url": NOWHERE, "api_key": "unused"},
    "gemini": {"base_url": NOWHERE, "api_key": "unused"},
    "openai": {"base_url": NOWHERE, "api_key": "unused"},
    "mistral": {"base_url": NOWHERE, "api_key": "unused"},
    "own": {"type": "openai", "base_url": NOWHERE},
}


@pytest.fixture
def targets(tmp_path):
    def load(*written):
        file = tmp_path / "gateway.yaml"
        file.write_text(yaml.safe_dump({"providers": PROVIDERS, "routes": {"any-*": list(written)}}))
        return Source(file, {}, {}).load().router.routes["any-*"].targets

    return load


def test_targets_with_no_price_in_the_file_or_the_catalog_are_named(targets):
    in_file = {"provider": "own", "model": "paid", "price": {"input": 1}}
    found = unpriced(
        targets("anthropic/claude-sonnet-4-6", "anthropic/unheard-of", "anthropic", "own/m", "own", in_file)
    )
    assert [str(target) for target in found] == ["anthropic/unheard-of", "own/m", "own/*"]


def test_a_long_prompt_pays_its_tier_on_every_token(targets):
    (target,) = targets("gemini/gemini-2.5-pro")
    when = datetime(2026, 6, 1, tzinfo=UTC).timestamp()
    costs = [cost_of(Usage(input=tokens), target, when).amount for tokens in (100_000, 1_000_000)]
    assert costs == pytest.approx([0.125, 2.5])


def test_ones_own_server_has_no_price(targets):
    (target,) = targets("own/m")
    assert cost_of(Usage(input=1), target, time.time()) is None


def test_a_model_that_is_listed_with_no_rate_is_not_taken_for_free(targets):
    (target,) = targets("gemini/gemma-3")
    assert unpriced([target]) == [target]
    assert cost_of(Usage(input=1), target, time.time()) is None
