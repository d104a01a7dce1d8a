import contextlib
import csv
import shutil
import sqlite3
import time
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from gateway.clock import Clock
from gateway.config.spend import state_folder
from gateway.spend.ledger import Ledger, Spender
from gateway.spend.records import MAX_LINES
from gateway.spend.report import Report
from gateway.spend.sqlite_store import FILE_NAME, SqliteSpendStore
from gateway.state.store import StoreError
from tests.rig import eventually, run_cli
from tests.rig.budgets import Counting, charge, gauge, priced_file, spend_rows, team_survives_an_older_refill
from tests.rig.fleet import ask


@pytest.fixture
async def process(tmp_path):
    started = []

    def start(clock=None):
        started.append(Counting(SqliteSpendStore(tmp_path / "state"), clock))
        return started[-1]

    yield start
    for one in started:
        await one.store.close()


def run_sql(folder, script):
    folder.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        connection.executescript(script)


def spend(folder, provider, *arguments):
    (folder / "gateway.yaml").write_text(yaml.safe_dump(priced_file(provider, server={"state_dir": "state"})))
    return run_cli("spend", "--config", "gateway.yaml", *arguments, cwd=folder)


async def test_a_write_whose_reply_is_lost_counts_once(process):
    writer, reader = process(), process()
    exchange = writer.store.exchange

    async def lose_replies(records, days):
        found = await exchange(records, days)
        if records:
            raise StoreError("lost")
        return found

    writer.store.exchange = lose_replies
    await writer.spend(1)
    writer.store.exchange = exchange
    await writer.spend(2)
    await reader.sync()
    assert (writer.total, reader.total) == (3, 3)


async def test_a_full_disk_is_reported_and_made_up_for(process, monkeypatch):
    writer, reader = process(), process()
    await writer.spend(1)
    await writer.store.close()
    connect = sqlite3.connect

    def with_no_room(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", with_no_room)
        for number in range(100):
            writer.ledger.listen(charge(model=f"model-{number}"), time.time())
        await writer.sync()
    assert "disk is full" in writer.events[0].reason
    await writer.sync()
    await reader.sync()
    assert [event.up for event in writer.events] == [False, True]
    assert (writer.total, reader.total) == (101, 101)


async def test_a_deleted_file_is_refilled(process, tmp_path):
    gone, survivor, reader = process(), process(), process()
    await gone.spend(1)
    await survivor.spend(2)
    shutil.rmtree(tmp_path / "state")
    await survivor.sync()
    await reader.sync()
    assert reader.total == 3


async def test_a_folder_that_cannot_be_written_stops_no_traffic(launch, a, tmp_path):
    (tmp_path / "blocked").touch()
    gateway = launch(priced_file(a, client=2, server={"state_dir": str(tmp_path / "blocked" / "state")}))
    assert [await ask(gateway) for _ in range(3)] == ["from a", "from a", 429]
    assert await gauge(gateway, "spend_store_failing") == 1

    (tmp_path / "blocked").unlink()
    await eventually(lambda: gateway.logs(event="SpendStoreChanged", up=True))
    assert gateway.logs(event="SpendStoreChanged", level="error")
    assert await gauge(gateway, "spend_store_failing") == 0
    assert [row["calls"] for row in spend_rows(gateway)] == ["2"]


async def test_a_newer_version_is_refused_and_left_untouched(process, tmp_path, a):
    run_sql(tmp_path / "state", "CREATE TABLE future (x); PRAGMA user_version = 2;")
    before = (tmp_path / "state" / FILE_NAME).read_bytes()
    writer = process()
    await writer.spend(1)
    result = spend(tmp_path, a)

    assert "version 2" in writer.events[0].reason
    assert result.returncode == 1
    assert "version 2" in result.stdout
    assert [path.read_bytes() for path in (tmp_path / "state").iterdir()] == [before]


def test_version_1_is_read_and_shown(tmp_path, a):
    run_sql(tmp_path / "state", Path(__file__).with_name("version_1.sql").read_text())
    table = spend(tmp_path, a, "--until", "2026-11-30").stdout
    rows = [line.split() for line in table.splitlines()]
    assert "from 2026-11-01 to 2026-11-30" in table
    assert ["search", "a/m", "4", "4,000", "30", "~1.7500"] in rows
    assert ["lost_race", "1", "1,000", "0", "~0.2500"] in rows
    assert ["backup", "2", "20", "0", "?0.0000"] in rows
    assert "search" not in spend(tmp_path, a, "--since", "2026-11-03", "--until", "2026-11-30").stdout


def test_spend_creates_nothing_and_says_where_it_looked(tmp_path, a):
    result = spend(tmp_path, a)
    assert result.returncode == 1
    assert f"{FILE_NAME} does not exist" in result.stdout
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "a;=1", 'a";"=1', "a\r=1", "\ud800"])
def test_no_name_becomes_a_formula(name):
    ledger = Ledger("writer")
    ledger.listen(replace(charge(model=name), route=name, team=name), 0)
    report = Report(["target", "route", "team"])
    report.add(ledger.unsaved())
    text = report.as_csv()
    for delimiter in ",;":
        cells = [cell for row in csv.reader(text.splitlines(), delimiter=delimiter) for cell in row]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    assert len(text.encode().splitlines()) == 2


def test_names_that_clients_choose_cannot_grow_a_record_without_end():
    ledger = Ledger("writer")
    for number in range(1000):
        ledger.listen(charge(model=f"model-{number}"), 0)
    (record,) = ledger.unsaved()
    assert len(record.lines) == MAX_LINES + 1
    assert sum(line.cost for line in record.lines) == 1000


def test_each_priority_file_has_its_own_default_folder():
    environ = {"HOME": "/home/me", "XDG_STATE_HOME": "/state"}
    files = (Path("/a/gateway.yaml"), Path("/b/gateway.yaml"), None)
    folders = {state_folder(None, file, environ) for file in files}
    assert len(folders) == 3
    assert {folder.parent for folder in folders} == {Path("/state/llm-gateway")}
    assert state_folder("~/books", files[0], environ) == Path("/home/me/books")


async def test_version_1_counts_beside_new_spend_and_under_no_team_or_route(process, tmp_path, a):
    run_sql(tmp_path / "state", Path(__file__).with_name("version_1.sql").read_text())
    now = datetime(2026, 11, 2, tzinfo=UTC).timestamp()
    writer = process(Clock(wall=lambda: now))
    writer.ledger.listen(replace(charge(client="search"), team="web"), now)
    writer.ledger.listen(replace(charge(client="search", cost=2), team="apps"), now)
    await writer.sync()
    spenders = [Spender("client", "search"), Spender("team", "web"), Spender("team", "apps")]
    assert [writer.ledger.cost(one, [date(2026, 11, 2)]) for one in spenders] == [4.75, 1, 2]

    table = spend(tmp_path, a, "--until", "2026-11-30", "--by", "Team, route,day").stdout
    rows = [line.split() for line in table.splitlines()]
    assert ["(none)", "(none)", "2026-11-02", "6", "4,020", "30", "?~1.7500"] in rows
    assert ["web", "chat", "2026-11-02", "1", "11", "7", "1.0000"] in rows
    text = spend(tmp_path, a, "--until", "2026-11-30", "--by", "target,team", "--csv").stdout
    rows = [(row["provider"], row["team"], float(row["cost"])) for row in csv.DictReader(text.splitlines())]
    assert rows == [("a", "", 1.75), ("a", "apps", 2), ("a", "web", 1), ("b", "", 0)]


async def test_a_copy_that_an_older_gateway_refilled_gets_its_team_back(process, tmp_path):
    await team_survives_an_older_refill(process, lambda: shutil.rmtree(tmp_path / "state"))


def test_spend_needs_no_key_but_that_of_its_store(tmp_path):
    run_sql(tmp_path / "state", Path(__file__).with_name("version_1.sql").read_text())
    clients = "".join(f"  c{number}: {{key: '${{KEY_{number}}}'}}\n" for number in range(300))
    file = tmp_path / "gateway.yaml"
    file.write_text(
        f"providers: {{openai: {{key: '${{file:gone}}'}}}}\nServer: {{state-dir: state}}\nclients:\n{clients}"
    )
    assert "search" in run_cli("spend", "--until", "2026-11-30", cwd=tmp_path).stdout
    file.write_text(file.read_text() + "shared_state: {url: '${REDIS}'}")
    result = run_cli("spend", cwd=tmp_path)
    assert (result.returncode, "shared_state: needs a variable" in result.stdout) == (1, True)


@pytest.mark.parametrize("jump", [-40, -1, 2, 40])
async def test_spend_under_a_wrong_clock_counts_once_it_is_right(process, jump):
    days = 0
    clock = Clock(wall=lambda: time.time() + days * 86_400)
    writer, reader = process(clock), process()
    await writer.spend(1)
    for days in (jump, 0):  # noqa: B007 - the clock reads it
        await writer.sync()
        writer.ledger.listen(charge(cost=2), clock.wall())
        await writer.sync()
    await reader.sync()
    assert (writer.total, reader.total) == (5, 5)
    assert await stored_cost(reader.store) == 5
    assert ["clock jumped" in event.reason for event in writer.events] == [True, True]


async def test_a_clock_that_was_ahead_at_the_start_is_followed_back(process):
    await process().spend(1)
    days = 40
    clock = Clock(wall=lambda: time.time() + days * 86_400)
    writer = process(clock)
    await writer.sync()
    writer.ledger.listen(charge(cost=2), clock.wall())
    await writer.sync()
    days = 0
    await writer.sync()
    assert (writer.total, await stored_cost(writer.store)) == (3, 3)


async def test_past_days_refill_a_store_too(process, tmp_path):
    gone, survivor, reader = process(), process(), process()
    gone.ledger.listen(charge(), time.time() - 86_400)
    await gone.sync()
    await survivor.sync()
    shutil.rmtree(tmp_path / "state")
    await survivor.sync()
    await reader.sync()
    assert reader.total == 1


async def stored_cost(store):
    return sum([line.cost for day in await store.days() for record in await store.read(day) for line in record.lines])
