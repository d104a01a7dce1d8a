"""The catalog agrees with the library that it reads, and keeps that library out of the gateway's process."""

import subprocess
import sys
from datetime import UTC, date, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from providers.profiles.catalog import CatalogError, ModelAddress, look_up
from providers.profiles.retirements import retirement_of
from providers.vendors.presets import PRESETS

RELAY = "http://127.0.0.1:9/v1"


def test_every_presets_models_cost_what_the_library_says():
    vendors = {preset.catalog_vendor for preset in PRESETS.values()} - {None}
    addresses = [
        ModelAddress(base_url=RELAY, vendor=provider.id, model=model.id)
        for provider in providers
        for model in provider.models
        if provider.id in vendors
    ]
    listings = look_up(addresses)
    assert {address.vendor for address in listings} == vendors
    for address, listing in listings.items():
        for hour, tokens in ((2, 200_000), (12, 300_000)):
            moment = datetime(2026, 12, 31, hour, tzinfo=UTC)
            prices = listing.prices_at(moment.timestamp())
            rate = prices and prices.input
            usage = Usage(input_tokens=tokens)
            known = calc_price(usage, address.model, provider_id=address.vendor, genai_request_timestamp=moment)
            if rate and not getattr(known.model_price, "requests_kcount", None):
                assert rate.for_input(tokens) * tokens / 1e6 == pytest.approx(float(known.input_price)), address


def test_a_vendor_is_known_by_its_address_and_ones_own_server_has_no_price():
    hosted = ModelAddress(base_url="https://api.anthropic.com", vendor=None, model="claude-sonnet-4-6")
    own = ModelAddress(base_url=RELAY, vendor=None, model="gpt-oss-120b")
    listings = look_up([hosted, own])
    assert list(listings) == [hosted]
    prices = listings[hosted].prices_at(datetime(2026, 12, 31, tzinfo=UTC).timestamp())
    rates = (prices.input, prices.output, prices.cache_read, prices.cache_write, prices.cache_write_1h)
    assert [rate.for_input(300_000) for rate in rates] == [3, 15, 0.3, 3.75, 6]


def test_the_library_is_not_imported_by_the_process_that_asks():
    ask = f"c.look_up([c.ModelAddress(base_url={RELAY!r}, vendor='openai', model='gpt-5')])"
    program = f"import sys, providers.profiles.catalog as c; {ask}; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_broken_library_is_one_known_error(tmp_path, monkeypatch):
    (tmp_path / "genai_prices.py").write_text("raise MemoryError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(CatalogError):
        look_up([ModelAddress(base_url=RELAY, vendor="openai", model="gpt-5")])


@pytest.mark.parametrize(
    ("model", "day"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", date(2026, 11, 30)),
        ("claude-sonnet-4-5@20250929", date(2026, 11, 30)),
        ("openai/GPT-5-2025-08-07", date(2026, 12, 11)),
        ("gpt-4o-2024-05-13", date(2026, 10, 23)),
        ("gpt-5.5", None),
    ],
)
def test_a_retirement_is_found_under_each_clouds_name(model, day):
    assert retirement_of(model) == day
