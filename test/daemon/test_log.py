"""Stores whose writes are durable by a log on a bdev, and the ways between that and PM."""

import os
import shutil
import time
from errno import EBADMSG, EEXIST, EINVAL, ESTALE
from pathlib import Path

import images
import pytest
from harness import MIB
from test_images import unpack

STORE = {"name": "default", "bdev_name": "disk"}


def fill(store, turn=0):
    records = {b"key/%04d" % i: os.urandom(i % 7 * 300 + turn) for i in range(300)}
    store.connection.result(store.send_staged(records.items()))
    return records


def crash(daemon):
    daemon.kill()
    daemon.start()
    daemon.add_bdev()


def reopen(daemon, **params):
    return daemon.call("lwckv_open_store", **STORE, **params)


def close(daemon, **params):
    daemon.call("lwckv_close_store", name="default", **params)


def test_a_drive_moves_to_another_machine_after_a_crash(daemon, other_daemon):
    daemon.add_bdev()
    info = daemon.call("lwckv_create_store", **STORE)
    assert (info["pm_kind"], info["logged"], info["pm_size_bytes"]) == ("none", True, 16 * MIB)
    records = fill(daemon.store())
    daemon.kill()
    shutil.move(daemon.device, other_daemon.device)
    other_daemon.add_bdev()
    for params in {"read_only": True}, {"buffer_mb": 40}, {}:
        size = reopen(other_daemon, **params)["pm_size_bytes"]
        assert size == (16 if params.get("read_only") else 40) * MIB
        assert dict(other_daemon.store().scan()) == records
        close(other_daemon, flush=False)


def test_volatile_memory_is_not_trusted_unasked(daemon):
    daemon.emulate_pm = False
    records = fill(daemon.create())
    daemon.kill()
    assert dict(daemon.restart().scan()) == records and daemon.pm.stat().st_size == 16 * MIB

    alone = {"name": "alone", "pm_path": str(daemon.tmpfs / "alone"), "pm_size_mb": 16}
    code, message = daemon.error("lwckv_create_store", **alone)
    assert code == EINVAL and "emulate_pm" in message and not (daemon.tmpfs / "alone").exists()
    assert not daemon.call("lwckv_create_store", **alone, emulate_pm=True)["logged"]


@pytest.mark.parametrize("kind", ["ordinary", "zoned", "two-devices"])
def test_a_store_of_the_first_release_on_tmpfs_gains_a_log(daemon, kind):
    wanted = unpack(daemon, kind, "crashed")
    shutil.move(daemon.dir / "pm", daemon.pm)
    devices = images.attach(daemon, kind) | {"pm_path": str(daemon.pm)}
    assert daemon.call("lwckv_open_store", **devices)["logged"]
    daemon.store().write(b"\0", b"new")
    daemon.kill()
    daemon.pm.unlink()
    daemon.start()
    daemon.call("lwckv_open_store", **images.attach(daemon, kind) | devices)
    assert images.contents(daemon.store())[1:] == wanted and daemon.store().get(b"\0") == b"new"


def test_a_closed_store_gains_and_loses_its_pm(daemon):
    daemon.pm = daemon.dir / "pm"
    records = fill(daemon.create())
    close(daemon, flush=False)
    code, message = daemon.error("lwckv_open_store", **STORE)
    assert code == ESTALE and "pm_path" in message
    reopen(daemon, **daemon.medium())
    close(daemon)

    assert reopen(daemon)["pm_kind"] == "none" and dict(daemon.store().scan()) == records
    records = fill(daemon.store(), 1)
    crash(daemon)
    other = daemon.dir / "other"
    for contents in b"somebody's", bytes(MIB) + b"somebody's":
        other.write_bytes(contents)
        assert daemon.error("lwckv_open_store", **STORE, pm_path=str(other))[0] == EEXIST
        assert other.read_bytes() == contents
    assert "nothing is lost" in daemon.error("lwckv_open_store", **STORE, pm_path="/none/pm")[1]

    info = reopen(daemon, **daemon.medium(), pm_size_mb=20)
    assert (info["pm_kind"], info["logged"], info["pm_size_bytes"]) == ("file", False, 20 * MIB)
    assert dict(daemon.store().scan()) == records
    records = fill(daemon.store(), 2)
    assert daemon.store().call("lwckv_get_stats")["log_zones"] == 0
    daemon.kill()
    assert dict(daemon.restart().scan()) == records and not list(daemon.dir.glob("pm.*"))

    # A file that has the only copy of some writes is kept, though they were given up.
    daemon.store().write(b"k", b"only here")
    close(daemon, flush=False)
    reopen(daemon, accept_data_loss=True)
    close(daemon)
    reopen(daemon, **daemon.medium())
    assert b"only here" in (daemon.dir / "pm.refused-1").read_bytes()


@pytest.mark.parametrize("second", ["log_bdev_name", "capacity_bdev_name"])
def test_an_old_copy_of_the_first_bdev_does_not_get_at_the_second(daemon, second):
    daemon.add_bdev()
    daemon.add_bdev("second", daemon.dir / "second")
    daemon.call("lwckv_create_store", **STORE, **{second: "second"})
    close(daemon)
    daemon.add_bdev("old", shutil.copy(daemon.device, daemon.dir / "old"))
    reopen(daemon, **{second: "second"})
    records = fill(daemon.store())
    close(daemon, flush=False)
    code, message = daemon.error(
        "lwckv_open_store", **STORE | {"bdev_name": "old", second: "second"}
    )
    assert code == ESTALE and "'old' is older than 'second'" in message
    reopen(daemon, **{second: "second"})
    assert dict(daemon.store().scan()) == records


def test_options_are_stored_and_durable_on_device_is_the_log(daemon):
    store = daemon.create()
    fill(store)
    wanted = {"background_mb_per_sec": 50, "large_value_bytes": 2048, "value_path": "staged"}
    wanted["durable_on_device"] = True
    store.call("lwckv_set_options", **wanted)
    records = fill(store, 1)
    assert store.call("lwckv_get_stats")["log_syncs"] > 0
    daemon.kill()
    daemon.pm.unlink()
    store = daemon.restart()
    assert store.call("lwckv_set_options") == wanted and dict(store.scan()) == records

    store.call("lwckv_set_options", durable_on_device=False)
    daemon.kill()
    store = daemon.restart()
    assert not store.info["logged"] and dict(store.scan()) == records


def test_the_log_on_a_bdev_of_its_own(daemon):
    def add_logs():
        for name in "fast", "spare":
            daemon.add_bdev(name, daemon.dir / name, 32 * MIB)

    daemon.add_bdev()
    add_logs()
    daemon.call("lwckv_create_store", **STORE, log_bdev_name="fast")
    records = fill(daemon.store())
    zones = daemon.store().call("lwckv_get_zones")["zones"]
    assert {zone["device"] for zone in zones if zone["state"] == "log"} == {2}
    assert b"L" in daemon.cli("zones").stdout.partition(b"fast")[2].splitlines()[1]
    assert "log_bdev_name" in daemon.call("framework_get_config", name="lwckv")[-1]["params"]
    crash(daemon)
    add_logs()
    assert daemon.call("lwckv_probe", bdev_name="fast")["contents"] == "log"
    assert "store's log" in daemon.error("lwckv_open_store", name="default", bdev_name="fast")[1]
    for params in {}, {"log_bdev_name": "spare"}:
        code, message = daemon.error("lwckv_open_store", **STORE, **params)
        assert code == ESTALE and "log_bdev_name" in message
    reopen(daemon, log_bdev_name="fast")
    assert dict(daemon.store().scan()) == records
    close(daemon)

    shutil.copy(daemon.dir / "fast", daemon.dir / "old")
    (daemon.dir / "other").write_bytes(b"somebody's".ljust(32 * MIB))
    for name in "old", "other":
        daemon.add_bdev(name, daemon.dir / name)
    assert daemon.error("lwckv_open_store", **STORE, log_bdev_name="other")[0] == EEXIST
    reopen(daemon, log_bdev_name="fast")
    daemon.store().write(b"last", b"")
    close(daemon, flush=False)
    assert daemon.error("lwckv_open_store", **STORE, log_bdev_name="old")[0] == ESTALE
    reopen(daemon, log_bdev_name="spare", accept_data_loss=True)
    assert dict(daemon.store().scan()) == records
    daemon.call("lwckv_delete_store", name="default")
    assert daemon.call("lwckv_probe", bdev_name="spare")["contents"] == "blank"


def test_damage_to_the_last_write_is_an_error_and_costs_that_alone(daemon):
    daemon.pm = None
    store = daemon.create()
    records = fill(store)
    store.write(b"last", b"a needle in the log")
    written = store.call("lwckv_get_stats")["log_write_bytes"]
    while store.call("lwckv_get_stats")["log_write_bytes"] == written:
        time.sleep(0.01)
    daemon.kill()
    at = daemon.device.read_bytes().index(b"a needle in the log")
    with open(daemon.device, "r+b") as file:
        os.pwrite(file.fileno(), b"A", at)
    daemon.start()
    daemon.add_bdev()
    code, message = daemon.error("lwckv_open_store", **STORE)
    assert code == EBADMSG and "the log on bdev 'disk' is damaged" in message
    reopen(daemon, accept_data_loss=True)
    assert dict(daemon.store().scan()) == records


def test_megabytes_of_damage_are_not_taken_for_the_end_of_the_log(daemon):
    daemon.add_bdev(size=2048 * MIB)
    daemon.call("lwckv_create_store", **STORE)
    store = daemon.store()
    for turn in range(15):
        fill(store, turn)
    zones = store.call("lwckv_get_zones")["zones"]
    zone = max((z for z in zones if z["state"] == "log"), key=lambda z: z["written_bytes"])
    daemon.kill()
    with open(daemon.device, "r+b") as file:
        os.pwrite(file.fileno(), bytes(3 * MIB), zone["index"] * zone["capacity_bytes"] + 8192)
    daemon.start()
    daemon.add_bdev()
    assert daemon.error("lwckv_open_store", **STORE)[0] == EBADMSG


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"pm_size_mb": 16}, "need a pm_path"),
        ({"emulate_pm": True}, "need a pm_path"),
        ({"buffer_mb": 2 << 20}, "larger than the machine"),
        ({"buffer_mb": 15}, "from 16 to"),
        ({"buffer_mb": 16, "pm_path": "pm", "pm_size_mb": 16}, "without pm_path"),
        ({"buffer_mb": 64, "memory_mb": 64}, "memory_mb of"),
        ({"log_bdev_name": "disk"}, "a bdev of its own"),
        ({"log_bdev_name": "tiny"}, "too small for the log"),
    ],
)
def test_a_wrong_create_names_its_cause_and_writes_nothing(daemon, params, cause):
    daemon.add_bdev()
    daemon.add_bdev("tiny", daemon.dir / "tiny", MIB)
    code, message = daemon.error("lwckv_create_store", **STORE | params)
    assert code == EINVAL and cause in message
    assert daemon.call("lwckv_probe", bdev_name="disk")["contents"] == "blank"


@pytest.mark.parametrize("mask", ["0x1", "0x3"])
def test_an_idle_daemon_sleeps_in_little_memory(fast_daemon, mask):
    if os.cpu_count() < 2 and mask != "0x1":
        pytest.skip("it needs two cores")
    fast_daemon.stop()
    fast_daemon.start("-m", mask)
    fast_daemon.add_bdev(size=2048 * MIB)
    fast_daemon.call("lwckv_create_store", **STORE, buffer_mb=128)
    records = fill(fast_daemon.store())
    process = Path("/proc") / str(fast_daemon.process.pid)

    def reactors_sleep():
        tasks = [task / "stat" for task in (process / "task").iterdir()]
        return all(stat.read_text().rpartition(") ")[2][0] == "S" for stat in tasks)

    deadline = time.monotonic() + 60
    while not reactors_sleep():
        assert time.monotonic() < deadline, "it still polls"
    assert int((process / "statm").read_text().split()[1]) * 4096 < 128 * MIB
    assert dict(fast_daemon.store().scan()) == records
