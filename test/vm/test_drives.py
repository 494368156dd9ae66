"""The model and kill tests on each kind of drive and PM, through the real drivers."""

import json
import os
import subprocess
import time
from errno import EBUSY, EINVAL, ENODEV
from pathlib import Path

import pytest
from conftest import await_path, name_the_disk, run
from harness import TOP
from kills import kill_under_load

LONG = os.environ["LWCKV_VM"] == "long"
long_only = pytest.mark.skipif(not LONG, reason="make test-vm runs it")

BDEVS = {"zns": "znsn1", "smr_512e": "smr", "smr_4kn": "smr", "fabric": "remoten1"}
MACHINES = [
    ("zns", "fsdax"),
    ("smr_512e", "devdax"),
    pytest.param("smr_4kn", "fsdax", marks=long_only),
    pytest.param("fabric", "devdax", marks=long_only),
]


@pytest.fixture(autouse=True)
def no_command_is_refused():
    run("dmesg -C")
    yield
    assert "Illegal Request" not in run("dmesg")


def await_state(daemon, state):
    deadline = time.monotonic() + 120
    while daemon.call("lwckv_get_stores")[0]["state"] != state:
        assert time.monotonic() < deadline, daemon.log()
        time.sleep(0.1)


@pytest.mark.parametrize(("drive", "pm"), MACHINES)
def test_the_model(request, drive, pm):
    config = {"subsystem": "bdev", "config": [request.getfixturevalue(drive)]}
    settings = {
        "LWCKV_DRIVE_CONFIG": json.dumps({"subsystems": [config]}),
        "LWCKV_DRIVE_BDEV": BDEVS[drive],
        "LWCKV_DRIVE_PM": str(request.getfixturevalue(pm)),
        "LWCKV_DRIVE_OPS": "600000" if LONG else "40000",
    }
    command = [TOP / "build/bin/store_test", "model_on_a_given_drive"]
    assert subprocess.run(command, env=os.environ | settings).returncode == 0


@pytest.mark.parametrize(("drive", "pm"), MACHINES)
def test_kills(request, drive, pm):
    drives, pm_path = [request.getfixturevalue(drive)], request.getfixturevalue(pm)
    daemon = request.getfixturevalue("daemon")
    daemon.drives, daemon.names, daemon.pm = drives, {"bdev_name": BDEVS[drive]}, pm_path
    store = daemon.create()
    assert store.info["pm_kind"] == "dax"
    kill_under_load(daemon, store, kills=12 if LONG else 2, seconds=8 if LONG else 2, flush=True)


@long_only
def test_an_ssd_and_a_disk_in_one_store(zns, smr_512e, fsdax, daemon):
    daemon.drives, daemon.pm = [zns, smr_512e], fsdax
    daemon.names = {"bdev_name": "znsn1", "capacity_bdev_name": "smr"}
    kill_under_load(daemon, daemon.create(), kills=3, seconds=8, flush=True)


def pull_and_return(daemon, disk):
    host = (Path("/sys/block") / disk.name / "device").resolve()
    (host / "delete").write_text("1")
    await_state(daemon, "failed")
    await_path(f"sys/class/scsi_host/host{host.name.split(':')[0]}/scan").write_text("0 0 0")
    disk = name_the_disk().resolve()
    await_state(daemon, "online")
    return disk


def test_a_disk_is_shared_with_tools_and_followed_out_and_in(smr_512e, devdax, daemon):
    disk = os.path.realpath(smr_512e["params"]["filename"])
    daemon.drives, daemon.names, daemon.pm = [smr_512e], {"bdev_name": "smr"}, devdax
    store = daemon.create()
    for turn in range(3):
        store.write(b"%d" % turn, b"v" * 5000)
        flushing = daemon.connection.send("lwckv_flush", {"name": "default"})
        assert run(f"zbd report {disk}").count("Zone 0") == 128
        assert subprocess.run(["mkfs.ext4", "-q", "-F", disk], capture_output=True).returncode != 0
        daemon.connection.result(flushing)
    assert daemon.error("bdev_zbd_create", name="again", filename=disk)[0] == EBUSY
    assert daemon.error("bdev_zbd_create", name="pm", filename=str(devdax))[0] == EINVAL
    assert daemon.error("bdev_zbd_create", name="none", filename="/dev/none")[0] == ENODEV

    # An open file keeps the disk's name taken, so it returns under another.
    with open(disk, "rb", buffering=0):
        assert pull_and_return(daemon, Path(disk)) != Path(disk)
    assert [key for key, _ in store.scan()] == [b"0", b"1", b"2"]

    daemon.call("lwckv_close_store", name="default")
    assert daemon.call("lwckv_open_store", **daemon.devices(), read_only=True)["pm_kind"] == "dax"
    assert store.get(b"2") == b"v" * 5000
    daemon.call("lwckv_close_store", name="default")
    code, message = daemon.error(
        "lwckv_create_store", **daemon.devices(), pm_size_mb=999, force=True
    )
    assert code == EINVAL and "holds only" in message
    assert daemon.call("bdev_zbd_delete", name="smr") and daemon.call("bdev_get_bdevs") == []


def test_a_flush_that_spdk_would_swallow_is_refused(fabric, daemon):
    daemon.call(fabric["method"], **fabric["params"])
    daemon.call("bdev_error_create", base_name="remoten1")
    params = {"name": "default", "pm_path": str(daemon.pm), "pm_size_mb": 16, "force": True}
    code, message = daemon.error("lwckv_create_store", bdev_name="EE_remoten1", **params)
    assert code == EINVAL and "--enable-flush" in message
    daemon.call("bdev_error_delete", name="EE_remoten1")
    daemon.call("lwckv_create_store", bdev_name="remoten1", **params)
    daemon.store().write(b"k", b"v")
    daemon.call("lwckv_flush", name="default")
    assert daemon.store().get(b"k") == b"v"


@long_only
@pytest.mark.parametrize("kind", ["zns", "smr", "zns-smr"])
def test_the_example_configurations_work(zns, smr_512e, fsdax, daemon, kind):
    def start(name):
        text = (TOP / "conf" / name).read_text().replace("/mnt/pmem/lwckv", str(fsdax))
        text = text.replace("/dev/disk/by-id/wwn-EXAMPLE", smr_512e["params"]["filename"])
        text = text.replace("0000:01:00.0", zns["params"]["traddr"])
        text = text.replace('"pm_size_mb": 4096', '"pm_size_mb": 16, "force": true')
        (daemon.dir / name).write_text(text)
        daemon.stop()
        daemon.start("-c", daemon.dir / name)
        await_state(daemon, "online")

    start(f"{kind}-create.json")
    daemon.store().write(b"k", b"v")
    start(f"{kind}.json")
    assert daemon.store().get(b"k") == b"v"
