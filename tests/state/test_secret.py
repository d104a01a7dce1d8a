"""Processes agree on one generated secret."""

import asyncio
import contextlib
import shutil
import sqlite3

from gateway.state.secret import GeneratedSecret
from gateway.state.sqlite import FILE_NAME, SqliteDurableStore


async def agree_and_refill(new_store, lose_data):
    stores, events = [new_store() for _ in range(3)], []
    first, second, late = (GeneratedSecret("ids", store, events.append) for store in stores)
    await asyncio.gather(first.sync(), second.sync())
    lose_data()
    await first.sync()
    await late.sync()
    for store in stores:
        await store.close()
    assert first.known == second.known == late.known
    assert (len(first.known), events) == (1, [])


async def test_processes_agree_and_put_a_lost_secret_back(tmp_path):
    await agree_and_refill(lambda: SqliteDurableStore(tmp_path / "state"), lambda: shutil.rmtree(tmp_path / "state"))


async def test_newer_store_is_left_alone(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before, events = (tmp_path / FILE_NAME).read_bytes(), []
    secret = GeneratedSecret("ids", SqliteDurableStore(tmp_path), events.append)
    await secret.sync()
    assert (secret.known, (tmp_path / FILE_NAME).read_bytes()) == ((), before)
    assert "upgrade the gateway" in events[0].reason
