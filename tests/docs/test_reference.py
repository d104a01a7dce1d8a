"""The pages in docs/reference say what the code does."""

import re
from pathlib import Path
from typing import get_args

import pytest

from gateway import events
from gateway.config.json_schema import json_schema
from providers.vendors.presets import PRESETS
from scripts.reference import BLOCK, PAGES, regenerated

ROOT = Path(__file__).parents[2]
NEVER_LOGGED = {events.AttemptEnded, events.BilledLate, events.Charged, events.TargetSkipped}


def page(name):
    return (PAGES / f"{name}.md").read_text(encoding="utf-8")


def in_source(pattern, folders=("gateway", "providers")):
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    found = {match for path in files for match in re.findall(pattern, path.read_text(encoding="utf-8"))}
    assert found
    return found


def missing_from(name, words):
    text = page(name)
    return sorted(word for word in words if f"`{word}`" not in text)


@pytest.mark.parametrize("name", ["settings", "commands", "metrics", "errors"])
def test_generated_tables_are_current(name):
    assert BLOCK.search(page(name))
    assert page(name) == regenerated(page(name)), "run: .venv/bin/python scripts/reference.py"


@pytest.mark.parametrize("name", ["settings", "commands", "metrics", "errors"])
def test_every_generated_row_is_explained(name):
    rows = [row for block in BLOCK.finditer(page(name)) for row in block[0].splitlines() if "`" in row]
    meaning_column = 2 if name == "errors" else -2
    assert [row for row in rows if not row.split("|")[meaning_column].strip()] == []


def test_every_section_of_the_file_has_a_table():
    assert set(BLOCK.findall(page("settings"))) == {"Settings", *json_schema()["$defs"]}


def test_the_page_names_exactly_the_headers_in_the_code():
    header = r"x-gateway-[a-z-]+"
    assert set(re.findall(header, page("headers"))) == in_source(header)


def test_every_logged_event_is_listed():
    logged = {event.__name__ for event in get_args(events.Event) if event not in NEVER_LOGGED}
    assert missing_from("events", logged | in_source(r'\.write\(\s*"([A-Z]\w+)"', ["gateway"])) == []


def test_every_notification_is_listed():
    assert missing_from("events", in_source(r'"((?:[A-Z][a-z]+){2,})"', ["gateway/telemetry/notify"])) == []


def test_every_error_code_is_listed():
    assert missing_from("errors", in_source(r'\bcode="(\w+)"')) == []


def test_every_preset_is_listed():
    assert missing_from("providers", PRESETS) == []
