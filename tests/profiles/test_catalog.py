"""How a model is found in the catalog."""

import subprocess
import sys
from datetime import date

import pytest

from providers.profiles.catalog import ModelAddress, look_up, vendors
from providers.profiles.retirements import retirement_of
from providers.vendors.presets import PRESETS

RELAY = "http://127.0.0.1:9/v1"


def test_the_catalog_knows_every_presets_vendor():
    assert {preset.catalog_vendor for preset in PRESETS.values()} - {None} <= {vendor.id for vendor in vendors()}


def test_a_vendor_is_known_by_its_address_and_ones_own_server_has_no_price():
    hosted = ModelAddress(base_url="https://api.anthropic.com", vendor=None, model="claude-sonnet-4-6")
    assert look_up(hosted).vendor.id == "anthropic"
    assert look_up(ModelAddress(base_url=RELAY, vendor=None, model="gpt-oss-120b")) is None


def test_the_library_is_not_imported_until_it_is_needed():
    program = "import sys, gateway.cli.main, gateway.server.app; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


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
