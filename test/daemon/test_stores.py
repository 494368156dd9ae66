"""Creating, opening and closing stores, and their configuration."""

import fcntl
import json
import os
import shutil
import stat
import time
from errno import EAGAIN, EBUSY, EEXIST, EINVAL, ENODEV, ENOSPC, ESTALE

import pytest

MIB = 1 << 20


def refused(daemon, method, **params):
    defaults = {"pm_size_mb": 16} if method == "create" else {}
    return daemon.error(f"lwckv_{method}_store", **{**daemon.devices(), **defaults, **params})


def close(daemon, **params):
    daemon.call("lwckv_close_store", name="default", **params)


def reopen(daemon):
    daemon.call("lwckv_open_store", **daemon.devices())
    return daemon.store()


def test_a_refused_create_leaves_nothing_behind(daemon):
    daemon.add_bdev()
    daemon.add_bdev("small", daemon.dir / "small", 255 * MIB)
    for params, code, cause in [
        ({"bdev_name": "small"}, EINVAL, "too small"),
        ({"bdev_name": "none"}, ENODEV, "no bdev 'none'"),
        ({"pm_size_mb": 15}, EINVAL, "PM size"),
        ({"pm_size_mb": 2**60}, EINVAL, "PM size"),
        ({"zone_size_mb": 3}, EINVAL, "power of two"),
        ({"zone_size_mb": 64}, EINVAL, "smaller zones"),
        ({"uuid": "00000000-0000-0000-0000-000000000001"}, EINVAL, "for an open"),
        ({"read_only": True}, EINVAL, "for an open"),
        ({"name": "a b"}, EINVAL, "name must be"),
        ({"pm_path": str(daemon.dir / "none" / "pm")}, ENODEV, "No such file"),
        ({"pm_path": str(daemon.dir)}, EINVAL, "directory"),
        ({"pm_path": str(daemon.device)}, EBUSY, "in use"),
    ]:
        got_code, message = refused(daemon, "create", **params)
        assert got_code == code and cause in message
    assert refused(daemon, "open")[0] == ENODEV
    assert daemon.call("lwckv_get_stores") == [] and not daemon.pm.exists()
    assert not any(daemon.device.read_bytes()[: 16 * MIB])


def test_create_erases_data_only_with_force(daemon):
    daemon.create().write(b"k", b"v")
    close(daemon)
    assert refused(daemon, "create", pm_path=str(daemon.tmpfs / "new"))[0] == EEXIST
    other = daemon.dir / "other"
    daemon.add_bdev("other", other)
    assert refused(daemon, "create", bdev_name="other")[0] == EEXIST
    with open(other, "r+b") as file:
        file.seek(1080)
        file.write(b"\x53\xef")
    assert refused(daemon, "create", bdev_name="other", pm_path=f"{daemon.pm}2")[0] == EEXIST
    assert reopen(daemon).get(b"k") == b"v"
    close(daemon)

    daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=20, zone_size_mb=8, force=True)
    close(daemon)
    assert reopen(daemon).get(b"k") is None


def poke(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
        os.fsync(file.fileno())


def contents(daemon, bdev="disk"):
    return daemon.call("lwckv_probe", bdev_name=bdev)["contents"]


def test_create_and_probe_see_data_beyond_the_start(daemon):
    daemon.add_bdev()
    daemon.add_bdev("first", daemon.dir / "first")
    # The last sector for GPT, md's superblock, ZFS's third label, a partition, btrfs, an anchor.
    end = 256 * MIB
    for offset in end - 512, end - 8192, end - 384 * 1024, MIB + 1080, 64 * MIB + 64, 12 * MIB:
        poke(daemon.device, offset, b"data")
        assert contents(daemon) == "other"
        for bdevs in {}, {"bdev_name": "first", "capacity_bdev_name": "disk"}:
            code, message = refused(daemon, "create", **bdevs)
            assert code == EEXIST and f"'disk' holds data, near byte {offset & ~4095}" in message
        poke(daemon.device, offset, bytes(4))

    # Its zones all start as full, whatever they hold.
    zones = {"zone_capacity": 1024, "optimal_open_zones": 1}
    daemon.call("bdev_zone_block_create", name="zoned", base_bdev="disk", **zones)
    assert contents(daemon, "zoned") == "blank"
    poke(daemon.device, 37 * 4 * MIB, b"data")
    assert contents(daemon, "zoned") == "other"
    assert refused(daemon, "create", bdev_name="zoned")[0] == EEXIST


def test_a_deleted_store_leaves_a_bdev_blank_that_cannot_unmap(daemon):
    daemon.add_bdev()
    delays = {f"{part}_{kind}_latency": 0 for part in ("avg", "p99") for kind in ("read", "write")}
    daemon.call("bdev_delay_create", name="delay", base_bdev_name="disk", **delays)
    devices = daemon.devices() | {"bdev_name": "delay"}
    daemon.call("lwckv_create_store", **devices, pm_size_mb=16)
    for offset in 64 * MIB, 255 * MIB:
        poke(daemon.device, offset, b"a record")
    daemon.call("lwckv_delete_store", name="default")
    assert contents(daemon, "delay") == "blank"


def test_a_dry_run_checks_the_room_for_the_pm_file(daemon):
    daemon.add_bdev()
    too_much = shutil.disk_usage(daemon.tmpfs).total // MIB + 1
    code, message = refused(daemon, "create", dry_run=True, pm_size_mb=too_much)
    assert code == ENOSPC and f"needs {too_much} MiB" in message
    assert refused(daemon, "create", dry_run=True, pm_path=f"{daemon.pm}/none")[0] == ENODEV
    assert daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=16, dry_run=True)
    assert list(daemon.tmpfs.iterdir()) == []


def test_a_shared_lock_such_as_udevs_is_no_second_user(daemon, other_daemon):
    daemon.add_bdev()
    other_daemon.add_bdev(path=daemon.device)
    with open(daemon.device, "rb") as udev:
        fcntl.flock(udev, fcntl.LOCK_SH)
        assert contents(daemon) == "blank"
        daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=16)
        assert refused(other_daemon, "create", force=True)[0] == EBUSY
        assert refused(other_daemon, "open", read_only=True)[0] == EBUSY
    assert refused(other_daemon, "create", force=True)[0] == EBUSY
    with open(daemon.device, "rb") as earlier_release, pytest.raises(BlockingIOError):
        fcntl.flock(earlier_release, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_store_is_open_in_one_place(daemon, other_daemon):
    daemon.create()
    assert refused(daemon, "open")[0] == EBUSY
    assert refused(daemon, "open", name="twin")[0] == EBUSY
    other_daemon.add_bdev(path=daemon.device)
    assert refused(other_daemon, "open", pm_path=str(daemon.pm))[0] == EBUSY
    assert refused(other_daemon, "create", force=True)[0] == EBUSY
    assert daemon.store().write(b"k", b"v") > 0


def test_pm_and_device_must_belong_together(daemon):
    daemon.create().write(b"k", b"old")
    close(daemon)
    old_pm, old_device = daemon.dir / "old-pm", daemon.dir / "old-device"
    shutil.copy(daemon.pm, old_pm)
    shutil.copy(daemon.device, old_device)
    reopen(daemon).write(b"k", b"new")
    close(daemon, flush=False)
    daemon.add_bdev("old", old_device)
    daemon.add_bdev("other", daemon.dir / "other")
    foreign = {"name": "other", "bdev_name": "other", "pm_path": str(daemon.dir / "foreign")}
    daemon.call("lwckv_create_store", **foreign, pm_size_mb=16)
    daemon.call("lwckv_close_store", name="other")
    (daemon.dir / "cut").write_bytes(daemon.pm.read_bytes()[:MIB])

    for params, code, cause in [
        ({"pm_path": str(old_pm)}, ESTALE, "is older than the store"),
        ({"bdev_name": "old"}, ESTALE, "is older than the PM file"),
        ({"pm_path": foreign["pm_path"]}, ESTALE, "another store"),
        ({"pm_path": str(daemon.dir / "cut")}, ESTALE, "was cut"),
        ({"pm_path": str(daemon.dir / "none")}, ENODEV, "no PM file"),
        ({"uuid": "00000000-0000-0000-0000-000000000001"}, ENODEV, "is not 0000"),
    ]:
        got_code, message = refused(daemon, "open", **params)
        assert got_code == code and cause in message
    assert reopen(daemon).get(b"k") == b"new"


def test_a_saved_configuration_opens_and_never_creates(daemon):
    daemon.create().write(b"k", b"v")
    assert stat.S_IMODE(os.stat(daemon.socket).st_mode) & 0o077 == 0
    late = {"name": "late", "bdev_name": "late", "pm_path": str(daemon.tmpfs / "late")}
    assert daemon.call("lwckv_open_store", **late, wait=False)["state"] == "waiting"
    saved = daemon.rpc_py("save_config")
    assert saved.count("lwckv_open_store") == 2 and "lwckv_create_store" not in saved
    (daemon.dir / "saved.json").write_text(saved)
    daemon.stop()

    daemon.start("-c", daemon.dir / "saved.json")
    assert daemon.cli("get", "k").stdout == b"v"
    assert daemon.error("lwckv_get", name="late", key="k")[0] == EAGAIN
    daemon.add_bdev("late", daemon.dir / "late")
    deadline = time.monotonic() + 60
    while (store := daemon.call("lwckv_get_stores", name="late")[0])["state"] != "failed":
        assert time.monotonic() < deadline
    assert "holds no store" in store["reason"]


def await_state(daemon, state):
    deadline = time.monotonic() + 60
    while daemon.call("lwckv_get_stores")[0]["state"] != state:
        assert time.monotonic() < deadline, daemon.log()
        time.sleep(0.01)


def save(daemon):
    saved = daemon.rpc_py("save_config")
    (daemon.dir / "saved.json").write_text(saved)
    return saved


def restart_as_saved(daemon):
    daemon.stop()
    daemon.start("-c", daemon.dir / "saved.json")


def test_a_drive_that_is_missing_at_the_start_stays_in_the_configuration(daemon):
    daemon.add_bdev()
    daemon.add_bdev("spare", daemon.dir / "spare")
    zones = {"zone_capacity": 1024, "optimal_open_zones": 1}
    daemon.call("bdev_zone_block_create", name="zoned", base_bdev="disk", **zones)
    devices = daemon.devices() | {"bdev_name": "zoned"}
    daemon.call("lwckv_create_store", **devices, pm_size_mb=16)
    daemon.store().write(b"k", b"v")
    whole = save(daemon)
    for name in "device", "spare":
        (daemon.dir / name).rename(daemon.dir / f"{name}.away")

    restart_as_saved(daemon)
    without = save(daemon)
    restart_as_saved(daemon)
    assert daemon.call("lwckv_get_stores")[0]["state"] == "waiting" and save(daemon) == without
    assert "going on without drive 'spare'" in daemon.log()

    for name in "device", "spare":
        (daemon.dir / f"{name}.away").rename(daemon.dir / name)
    restart_as_saved(daemon)
    await_state(daemon, "online")
    assert daemon.store().get(b"k") == b"v"
    assert sorted(save(daemon).splitlines()) == sorted(whole.splitlines())


def test_a_drive_whose_error_was_ignored_stays_in_the_configuration(daemon):
    config = (daemon.top / "conf/aio.json").read_text().replace("/var/lib/lwckv", str(daemon.dir))
    (daemon.dir / "aio.json").write_text(config)
    daemon.stop()
    daemon.start("-c", daemon.dir / "aio.json", "--json-ignore-init-errors")
    assert str(daemon.device) in save(daemon)


def test_a_deleted_drive_is_saved_only_while_a_store_waits_for_it(daemon):
    daemon.create().write(b"k", b"v")
    daemon.error("bdev_aio_create", name="typo", filename=str(daemon.dir / "typo"))
    daemon.call("bdev_aio_delete", name="disk")
    await_state(daemon, "failed")
    assert "typo" not in save(daemon)
    restart_as_saved(daemon)
    await_state(daemon, "online")
    assert daemon.store().get(b"k") == b"v"
    daemon.call("bdev_aio_delete", name="disk")
    daemon.call("lwckv_close_store", name="default", flush=False)
    assert "bdev_aio_create" not in save(daemon)


@pytest.mark.parametrize(
    ("create", "delete", "params"),
    [
        ("zbd_create", "zbd_delete", {"filename": "/dev/disk/by-id/wwn-EXAMPLE"}),
        ("nvme_attach_controller", "nvme_detach_controller", {"trtype": "pcie", "traddr": "none"}),
    ],
)
def test_a_missing_drive_is_saved_until_it_is_deleted(daemon, create, delete, params):
    allow = {"method": "bdev_allow_missing", "params": {"name": "drive"}}
    call = {"method": f"bdev_{create}", "params": {"name": "drive", **params}}
    config = {"subsystems": [{"subsystem": "lwckv", "config": [allow, call]}]}
    daemon.rpc_py("load_config", stdin=json.dumps(config))
    assert daemon.error(call["method"], **call["params"])
    assert daemon.call("framework_get_config", name="lwckv") == [allow, call]
    assert daemon.call(f"bdev_{delete}", name="drive") is True
    assert daemon.call("framework_get_config", name="lwckv") == []
    assert daemon.error(f"bdev_{delete}", name="drive")[0] == ENODEV


@pytest.mark.parametrize("kind", ["aio", "zone_block"])
def test_the_example_configurations_work(daemon, kind):
    def start(name):
        text = (daemon.top / "conf" / name).read_text().replace("/var/lib/lwckv", str(daemon.dir))
        (daemon.dir / name).write_text(text)
        daemon.stop()
        daemon.start("-c", daemon.dir / name)

    with open(daemon.device, "wb") as file:
        file.truncate(1024 * MIB)
    start(f"{kind}-create.json")
    daemon.cli("put", "k", "v")
    start(f"{kind}.json")
    assert daemon.cli("get", "k").stdout == b"v"
    assert json.loads(daemon.cli("stats", "--json").stdout)["segments"] == 1
