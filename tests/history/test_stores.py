"""What each store of conversations promises, and what the archive asks of it."""

import asyncio
import sqlite3

import pytest
from msgspec import Raw

from gateway.clock import Clock
from gateway.history import archive
from gateway.history.reader import Reader
from gateway.history.records import Turn, Vault
from gateway.history.sqlite_store import FILE_NAME, SqliteHistoryStore
from gateway.history.store import GONE, Bounds, Record
from gateway.state.store import NewerVersionError
from providers.formats.responses.written_out import Names
from providers.wire import dumps

ROOMY = Bounds(100, 2**30)
A, B, C = (letter * 32 for letter in "abc")


@pytest.fixture
async def store(tmp_path):
    store = SqliteHistoryStore(tmp_path)
    yield store
    await store.close()


def turn(number):
    response = {"id": f"resp_{number}", "output": [{"id": f"msg_{number}", "role": "assistant", "content": "A"}]}
    return Turn(f"resp_{number - 1}" if number else None, Raw(dumps(f"Q{number}")), Raw(dumps(response)))


class Promises:
    async def test_old_records_go_unless_they_were_used(self, store):
        await store.write([Record(A, b"1"), Record(B, b"2", parent=A), Record(C, b"3")], [], ROOMY, 1000)
        await store.write([], [B], ROOMY, 1050)
        assert await store.read([B, C], 900, 99) == {A: b"1", B: b"2", C: b"3"}
        assert await store.read([B, C], 1001, 99) == {B: b"2"}
        await store.write([], [], ROOMY, 1101)
        assert await store.read([B, C], 0, 99) == {B: b"2"}

    async def test_oldest_records_make_room(self, store):
        names = [f"{number:032}" for number in range(50)]
        for number, name in enumerate(names):
            await store.write([Record(name, b"x" * 10_000)], [], Bounds(100, 105_000), 1000 + number)
        assert sorted(await store.read(names, 0, 2**30)) == names[-10:]

    async def test_name_with_two_values_has_none(self, store):
        await store.write([Record(name, b"1") for name in (A, B, C)], [], ROOMY, 1000)
        await store.write([Record(A, b"1"), Record(B, b"2"), Record(C, b"2", replaces=True)], [], ROOMY, 1000)
        await store.write([Record(B, b"2")], [], ROOMY, 1000)
        assert await store.read([A, B, C], 0, 99) == {A: b"1", B: GONE, C: b"2"}

    async def test_read_ends_at_a_loop_or_at_its_limit(self, store):
        await store.write([Record(A, b"11", B), Record(B, b"22", C), Record(C, b"33", A)], [], ROOMY, 1000)
        assert [len(await store.read([A], 0, most)) for most in (99, 3)] == [3, 2]

    async def test_long_chain_is_one_read_and_a_damaged_turn_ends_it(self, store, monkeypatch):
        clock, vault, reads, read = Clock(), Vault("search"), [], store.read
        records = [vault.turn_record(turn(number), replaces=False) for number in range(500)]
        assert max(len(record.value) for record in records) < 200
        await store.write(records, [], ROOMY, clock.wall())
        monkeypatch.setattr(store, "read", lambda *given: reads.append(given) or read(*given))
        kept = archive.Archive(store, print, clock)
        kept.bounds = ROOMY

        def past():
            reader = Reader(kept, vault, clock, lambda _, work: asyncio.to_thread(work), 2**20)
            return reader.past(Names("resp_499", []))

        whole = await past()
        assert [item["content"] for item in whole.items[::2]] == [f"Q{number}" for number in range(500)]
        assert (whole.previous, len(reads)) == (None, 1)
        await store.write([records[7]._replace(value=records[7].value[::-1], replaces=True)], [], ROOMY, clock.wall())
        assert (await past()).previous == "resp_7"


class TestSqlite(Promises):
    async def test_file_of_a_later_version_is_left_alone(self, store, tmp_path):
        sqlite3.connect(tmp_path / FILE_NAME).execute("PRAGMA user_version = 2").connection.close()
        with pytest.raises(NewerVersionError):
            await store.write([Record(A, b"1")], [], ROOMY, 1000)


async def test_writes_that_wait_are_bounded_and_saved_at_the_stop(store):
    kept = archive.Archive(store, print, Clock())
    kept.bounds = ROOMY
    for name in (A, B, C):
        kept.keep(lambda name=name: [Record(name, b"1")], archive.MAX_PENDING_BYTES * 2 // 5)
    kept.start()
    await kept.stop()
    assert (await store.read([A, B, C], 0, 99)).keys() == {A, B}


def test_record_of_version_1_still_opens():
    """Never change this record: stores hold ones like it."""
    stored = {
        "bd4ad456b1e86c923932031473ffe0f5": bytes.fromhex(
            "9c1fe7d8a4d729b9173dddf5e68fa31dca73ded550c0be2db7d4ccc5207e1fb255227ec4f8f04ad5ce47083e5b41fe630218"
            "e8bb85b465c2317930e8d0f437c0749e6e9c3980606a199b2784f254e3f007f2f127f21998687c2d9d2b0b51099423483f71"
            "f6051c4f54382c45c620f445c707a36b2ee35c8d93e97aced3705e7e6561db49266c6085"
        )
    }
    assert Vault("search").open_turn("resp_1", stored) == turn(1)
