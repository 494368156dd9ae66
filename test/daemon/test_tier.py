"""Stores in PM alone, the ceiling on memory, and work on several reactors."""

from errno import EINVAL

import pytest
from harness import MIB, Daemon, serve
from lwckv import batching
from lwckv.store import Store


@pytest.fixture
def watched():
    """Under ThreadSanitizer, which reports through the exit status."""
    yield from serve(Daemon("threads"))


def test_a_store_in_pm_alone_outlives_a_kill(daemon):
    place = "default", "-p", str(daemon.pm)
    daemon.rpc_py("lwckv_create_store", *place, "--pm-size-mb", "16", "--emulate-pm")
    store = daemon.store()
    assert store.info["capacity_bytes"] > 8 * MIB and "bdev_name" not in store.info
    for turn in range(1200):
        store.write(b"%d" % (turn % 50), b"%d" % turn * 4500)
    daemon.kill()
    daemon.start()
    daemon.rpc_py("lwckv_open_store", *place)
    expected = {b"%d" % (turn % 50): b"%d" % turn * 4500 for turn in range(1200)}
    assert dict(daemon.store().scan()) == expected


def test_memory_mb_is_kept_or_the_least_is_named(daemon):
    daemon.add_bdev()
    options = daemon.devices() | {"pm_size_mb": 64}
    code, message = daemon.error("lwckv_create_store", **options, memory_mb=1)
    assert code == EINVAL
    least = int(message.split("memory_mb of ")[1].split()[0])
    daemon.call("lwckv_create_store", **options, memory_mb=least)
    assert (least - 1) * MIB <= daemon.store().info["memory_bytes"] <= least * MIB


def test_two_stores_work_for_each_other_without_a_race(watched):
    watched.stop()
    watched.start("-m", "0x3")
    stores, written = [], {}
    for name in "ab":
        watched.add_bdev(name, watched.dir / name)
        pm = str(watched.tmpfs / name)
        watched.call("lwckv_create_store", name=name, bdev_name=name, pm_path=pm, pm_size_mb=16)
        stores.append(Store(watched.connection, name))
    for turn in range(3000):
        key, value = b"%08x" % (turn % 2000 * 2654435761 % 2**32), b"%d;" % turn * 3500
        written[key] = value
        for reply in [store.send_ops(batching.ops_of(key, value), 0) for store in stores]:
            watched.connection.result(reply)
    assert {store.info["core"] for store in stores} == {0, 1}
    for store in stores:
        assert dict(store.scan()) == written
        assert store.call("lwckv_get_stats")["worker_slices"] > 0
