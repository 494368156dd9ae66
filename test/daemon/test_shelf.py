"""Many stores, two devices, and drives that go and come back."""

import json
import shutil
import subprocess
import time
from errno import EBUSY, EEXIST, EINVAL, EIO, ENODEV, ESTALE

import pytest
from harness import MIB
from lwckv import batching
from lwckv.connection import RpcError
from lwckv.store import Store


def await_state(daemon, name, state):
    deadline = time.monotonic() + 60
    while (store := daemon.call("lwckv_get_stores", name=name)[0])["state"] != state:
        assert time.monotonic() < deadline, store
    return store


def test_seven_stores_lose_nothing_while_the_eighth_loses_its_drive(daemon):
    daemon.stop()
    daemon.start("-m", "0x3")
    stores, written = {}, {}
    for name in "abcdefgh":
        daemon.add_bdev(name, daemon.dir / name)
        pm = str(daemon.tmpfs / name)
        daemon.call("lwckv_create_store", name=name, bdev_name=name, pm_path=pm, pm_size_mb=16)
        stores[name], written[name] = Store(daemon.connection, name), {}
    assert sorted(store.info["core"] for store in stores.values()) == [0] * 4 + [1] * 4

    failures = []
    for turn in range(120):
        flight = []
        for lane, (name, store) in enumerate(stores.items()):
            for member in range(8):
                key = b"%08x" % ((turn * 8 + member) * 2654435761 % 2**32)
                value = (b"%s%d;" % (name.encode(), turn) * 8000)[:18000]
                flight.append((name, key, value, store.send_ops(batching.ops_of(key, value), lane)))
        if turn == 100:
            daemon.call("bdev_aio_delete", name="c")
        for name, key, value, reply in flight:
            try:
                daemon.connection.result(reply)
                written[name][key] = value
            except RpcError as error:
                failures.append((name, turn >= 100, str(error)))
    assert {failure[:2] for failure in failures} == {("c", True)}
    assert len(failures) > 100 and "removed" in await_state(daemon, "c", "failed")["reason"]
    assert daemon.error("lwckv_get", name="c", key="k")[0] == EIO

    daemon.add_bdev("c", daemon.dir / "c")
    await_state(daemon, "c", "online")
    for name, store in stores.items():
        found = dict(store.scan())
        assert found.items() >= written[name].items()
        assert name == "c" or (len(found) == 960 and store.call("lwckv_get_stats")["flushes"] > 0)


def test_a_store_takes_only_its_own_drive_back(daemon):
    daemon.create().write(b"k", b"v")
    daemon.call("bdev_aio_delete", name="disk")
    await_state(daemon, "default", "failed")
    daemon.add_bdev("disk", daemon.dir / "new")
    deadline = time.monotonic() + 60
    while "holds no store" not in await_state(daemon, "default", "failed")["reason"]:
        assert time.monotonic() < deadline
    daemon.call("bdev_aio_delete", name="disk")
    daemon.add_bdev()
    await_state(daemon, "default", "online")
    assert daemon.store().get(b"k") == b"v"


def test_the_core_mask_is_kept_and_checked(daemon):
    daemon.stop()
    daemon.start("-m", "0x3")
    daemon.add_bdev()
    create = {**daemon.devices(), "pm_size_mb": 16}
    for mask in "0x4", "0x0", "cores":
        code, message = daemon.error("lwckv_create_store", **create, core_mask=mask)
        assert code == EINVAL and "core_mask" in message
    assert daemon.call("lwckv_create_store", **create, core_mask="[0]")["core"] == 0
    assert '"core_mask": "[0]"' in daemon.rpc_py("save_config")


def test_two_devices_must_belong_together(daemon):
    daemon.add_bdev(size=64 * MIB)
    daemon.add_bdev("big", daemon.dir / "big")
    both = {**daemon.devices(), "capacity_bdev_name": "big"}
    created = daemon.call("lwckv_create_store", **both, pm_size_mb=16)
    assert created["capacity_bytes"] > 128 * MIB
    daemon.call("lwckv_close_store", name="default")
    shutil.copy(daemon.dir / "big", daemon.dir / "old")
    daemon.call("lwckv_open_store", **both)
    daemon.store().write(b"k", b"v")
    assert '"capacity_bdev_name": "big"' in daemon.rpc_py("save_config")
    daemon.call("lwckv_close_store", name="default")

    daemon.add_bdev("old", daemon.dir / "old")
    daemon.add_bdev("blank", daemon.dir / "blank")
    for change, code, cause in [
        ({"capacity_bdev_name": None}, EINVAL, "give it as capacity_bdev_name"),
        ({"capacity_bdev_name": "disk"}, EINVAL, "another bdev"),
        ({"capacity_bdev_name": "none"}, ENODEV, "no bdev 'none'"),
        ({"capacity_bdev_name": "blank"}, ESTALE, "not the capacity bdev"),
        ({"capacity_bdev_name": "old"}, ESTALE, "is older"),
        ({"bdev_name": "big", "capacity_bdev_name": "disk"}, EINVAL, "a store's second"),
    ]:
        got_code, message = daemon.error("lwckv_open_store", **both | change)
        assert got_code == code and cause in message
    again = {"name": "b", "bdev_name": "big", "pm_path": str(daemon.tmpfs / "b"), "pm_size_mb": 16}
    assert daemon.error("lwckv_create_store", **again)[0] == EEXIST
    daemon.call("lwckv_open_store", **both)
    assert daemon.store().get(b"k") == b"v"


def test_a_dry_run_writes_nothing_and_agrees_with_the_create(daemon):
    daemon.add_bdev()
    arguments = ["lwckv_create_store", "default", "-b", "disk", "-p", daemon.pm, "-s", "16"]
    plan = json.loads(daemon.rpc_py(*arguments, "--dry-run"))
    assert not daemon.pm.exists() and not any(daemon.device.read_bytes()[: 16 * MIB])
    assert daemon.call("lwckv_get_stores") == []
    store = json.loads(daemon.rpc_py(*arguments))
    for field in "capacity_bytes", "memory_bytes", "zone_size_bytes":
        assert plan[field] == store[field]
    again = {**daemon.devices(), "name": "b", "pm_size_mb": 16, "dry_run": True}
    assert daemon.error("lwckv_create_store", **again)[0] == EBUSY
    daemon.call("lwckv_close_store", name="default")
    assert daemon.error("lwckv_create_store", **again)[0] == EEXIST


def test_a_cache_that_no_flush_reaches_is_refused(daemon):
    with open(daemon.device, "wb") as file:
        file.truncate(256 * MIB)
    try:
        daemon.call("bdev_uring_create", name="ring", filename=str(daemon.device), block_size=4096)
    except RpcError:
        pytest.skip("no io_uring")
    delays = dict.fromkeys(
        ["avg_read_latency", "p99_read_latency", "avg_write_latency", "p99_write_latency"], 0
    )
    daemon.call("bdev_delay_create", name="disk", base_bdev_name="ring", **delays)
    code, message = daemon.error("lwckv_create_store", **daemon.devices(), pm_size_mb=16)
    assert code == EINVAL and "cannot be flushed" in message
    daemon.call("bdev_delay_delete", name="disk")
    daemon.call("lwckv_create_store", **daemon.devices() | {"bdev_name": "ring"}, pm_size_mb=16)


def test_a_bdev_that_would_fail_later_is_refused(daemon):
    def refusal(bdev):
        devices = daemon.devices() | {"bdev_name": bdev}
        code, message = daemon.error("lwckv_create_store", **devices, pm_size_mb=16)
        assert code == EINVAL and not daemon.pm.exists()
        return message

    daemon.call("bdev_malloc_create", name="md", num_blocks=256, block_size=4096, md_size=8)
    assert "has metadata" in refusal("md")

    daemon.add_bdev()
    zones = {"zone_capacity": 1024, "optimal_open_zones": 1}
    daemon.call("bdev_zone_block_create", name="zoned", base_bdev="disk", **zones)
    daemon.call("bdev_error_create", base_name="zoned")
    assert "hides the zones of 'zoned'" in refusal("EE_zoned")


def test_a_store_on_a_read_only_bdev_opens_only_for_reading(daemon):
    daemon.create().write(b"key", b"value")
    daemon.call("lwckv_close_store", name="default")
    daemon.call("bdev_aio_delete", name="disk")
    disk = {"name": "disk", "filename": str(daemon.device), "block_size": 4096}
    daemon.call("bdev_aio_create", **disk, readonly=True)
    code, message = daemon.error("lwckv_open_store", **daemon.devices())
    assert code == EINVAL and "is read-only" in message
    daemon.call("lwckv_open_store", **daemon.devices(), read_only=True)
    assert daemon.call("lwckv_get", name="default", key="key")["value"] == "value"


def test_holes_are_filled_in_a_pm_file_and_in_no_other(daemon):
    daemon.create()
    daemon.call("lwckv_close_store", name="default")
    copy, other = daemon.dir / "copy", daemon.dir / "other"
    subprocess.run(["cp", "--sparse=always", daemon.pm, copy], check=True)
    assert copy.stat().st_blocks * 512 < 8 * MIB
    with open(other, "wb") as file:
        file.truncate(16 * MIB)
    daemon.error("lwckv_open_store", **daemon.devices() | {"pm_path": str(other)})
    create = daemon.devices() | {"pm_path": str(copy), "pm_size_mb": 16}
    daemon.call("lwckv_create_store", **create, force=True, dry_run=True)
    assert daemon.error("lwckv_create_store", **create)[0] == EEXIST
    assert copy.stat().st_blocks * 512 < 8 * MIB
    daemon.call("lwckv_open_store", **daemon.devices() | {"pm_path": str(copy)})
    assert other.stat().st_blocks == 0 and copy.stat().st_blocks * 512 >= 16 * MIB


def test_an_optional_disk_may_be_absent(daemon):
    absent = {"name": "smr", "filename": str(daemon.dir / "absent")}
    assert daemon.error("bdev_zbd_create", **absent)[0] == ENODEV
    assert (
        daemon.error("bdev_zbd_create", name="smr", filename=str(daemon.dir / "log"))[0] == EINVAL
    )
    daemon.rpc_py("bdev_zbd_create", "smr", absent["filename"], "--optional")
    assert daemon.error("bdev_zbd_create", **absent)[0] == EEXIST
    assert "bdev_zbd_create" in daemon.rpc_py("save_config")
    daemon.rpc_py("bdev_zbd_delete", "smr")
    assert daemon.error("bdev_zbd_delete", name="smr")[0] == ENODEV
