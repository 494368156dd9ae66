"""The model and kill tests on each kind of drive and PM, through the real drivers."""

import csv
import json
import os
import subprocess
import time
from errno import EBADMSG, EBUSY, EEXIST, EINVAL, ENODEV
from pathlib import Path

import pytest
from conftest import await_path, name_the_disk, run
from harness import MIB, TOP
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
    assert (store.info["pm_kind"], store.info["logged"]) == ("dax", False)
    kill_under_load(daemon, store, kills=12 if LONG else 2, seconds=8 if LONG else 2, flush=True)


@pytest.mark.parametrize(
    "drive",
    ["zns", "smr_512e", *(pytest.param(d, marks=long_only) for d in ("smr_4kn", "fabric"))],
)
def test_kills_without_pm(request, drive):
    drives, daemon = [request.getfixturevalue(drive)], request.getfixturevalue("daemon")
    daemon.drives, daemon.names, daemon.pm = drives, {"bdev_name": BDEVS[drive]}, None
    store = daemon.create()
    assert store.info["pm_kind"] == "none"
    kill_under_load(daemon, store, kills=12 if LONG else 2, seconds=8 if LONG else 2, flush=True)


@long_only
def test_a_disk_with_its_log_on_an_ssd(zns, smr_512e, daemon):
    daemon.drives, daemon.names = [zns, smr_512e], {"bdev_name": "smr", "log_bdev_name": "znsn1"}
    kill_under_load(daemon, daemon.create(), kills=3, seconds=8, flush=True)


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


def test_a_disk_that_is_in_use_or_behind_aio_is_refused(smr_512e, daemon):
    disk = os.path.realpath(smr_512e["params"]["filename"])
    create = {"name": "default", "pm_path": str(daemon.pm), "pm_size_mb": 16}
    daemon.call("bdev_aio_create", name="aio", filename=disk)
    daemon.call("bdev_error_create", base_name="aio")
    for bdev in "EE_aio", "aio":
        code, message = daemon.error("lwckv_create_store", bdev_name=bdev, **create, force=True)
        assert code == EINVAL and "bdev_zbd_create" in message
        daemon.call("bdev_aio_delete" if bdev == "aio" else "bdev_error_delete", name=bdev)

    daemon.call(smr_512e["method"], **smr_512e["params"])
    # Zeros count in a zone that has a write pointer. Zone 5 has none.
    for zone, source in (77, "zero"), (5, "urandom"):
        assert daemon.call("lwckv_probe", bdev_name="smr")["contents"] == "blank"
        run(f"dd if=/dev/{source} of={disk} bs=4k count=1 seek={zone * 512} oflag=direct")
        assert daemon.call("lwckv_probe", bdev_name="smr")["contents"] == "other"
        code, message = daemon.error("lwckv_create_store", bdev_name="smr", **create)
        assert code == EEXIST and f"near byte {zone * 2 * MIB}" in message
        run(f"zbd reset -ofst {77 * 2 * MIB} -len {2 * MIB} {disk}")
    daemon.call("lwckv_create_store", bdev_name="smr", **create, force=True)
    daemon.call("lwckv_delete_store", name="default")
    assert daemon.call("lwckv_probe", bdev_name="smr")["contents"] == "blank"


@pytest.mark.parametrize("drive", ["smr_512e", pytest.param("smr_4kn", marks=long_only)])
def test_a_disk_gets_long_writes_and_shows_the_zones_that_libzbd_does(request, drive):
    smr, daemon = request.getfixturevalue(drive), request.getfixturevalue("daemon")
    disk = Path(smr["params"]["filename"]).resolve()
    sysfs = Path("/sys/block") / disk.name
    (sysfs / "queue/max_sectors_kb").write_text("1024")
    daemon.drives, daemon.names = [smr], {"bdev_name": "smr"}
    store = daemon.create()
    daemon.call("lwckv_set_options", name="default", value_path="direct")

    def written():
        fields = (sysfs / "stat").read_text().split()
        return int(fields[4]), int(fields[6]) * 512

    value, before = os.urandom(8 * MIB), written()
    store.write(b"k", value)
    writes, size = (now - then for now, then in zip(written(), before, strict=True))
    assert size / writes > 128 * 1024, (size, writes)
    daemon.call("lwckv_close_store", name="default")

    # A read-only open shows the zones as the bdev has reported them.
    daemon.call("lwckv_open_store", **daemon.devices(), read_only=True)
    assert store.get(b"k") == value
    ours = daemon.call("lwckv_get_zones", name="default")["zones"]
    lines = run(f"zbd report -csv {disk}").splitlines()
    rows = [row for row in csv.reader(lines) if row and row[0].isdigit()]
    theirs = [[int(field, 16 if "x" in field else 10) for field in row] for row in rows]
    assert len(ours) == len(theirs) == 128
    compared = set()
    for zone, (index, _, start, length, capacity, pointer, condition, *_) in zip(
        ours, theirs, strict=True
    ):
        assert (zone["index"], zone["capacity_bytes"], length) == (index, capacity, 2 * MIB)
        if condition != 0:
            expected = capacity if condition == 0xE else pointer - start
            assert zone["written_bytes"] == expected, zone
            compared.add("empty" if expected == 0 else "full" if expected == capacity else "open")
    assert compared == {"empty", "open", "full"}


def restart_as_saved(daemon):
    config = daemon.dir / "saved.json"
    subsystems = [
        {"subsystem": name, "config": daemon.call("framework_get_config", name=name)}
        for name in ("bdev", "lwckv")
    ]
    config.write_text(json.dumps({"subsystems": subsystems}))
    daemon.stop()
    daemon.start("-c", config)


@long_only
def test_drives_that_were_pulled_stay_in_the_configuration(fabric, smr_512e, daemon):
    smr_512e["params"]["optional"] = False
    daemon.drives = [fabric, smr_512e]
    daemon.names = {"bdev_name": "remoten1", "capacity_bdev_name": "smr"}
    daemon.create().write(b"k", b"v")
    host = (await_path("sys/block/sd?") / "device").resolve()
    (host / "delete").write_text("1")
    await_state(daemon, "failed")
    port = await_path("sys/kernel/config/nvmet/ports/1/subsystems/*")
    subsystem = port.resolve()
    port.unlink()
    try:
        restart_as_saved(daemon)
        restart_as_saved(daemon)
        assert daemon.call("bdev_get_bdevs") == []
    finally:
        port.symlink_to(subsystem)
    await_path(f"sys/class/scsi_host/host{host.name.split(':')[0]}/scan").write_text("0 0 0")
    name_the_disk()
    restart_as_saved(daemon)
    await_state(daemon, "online")
    assert daemon.store().get(b"k") == b"v"


@pytest.mark.parametrize("pm", ["fsdax", pytest.param("devdax", marks=long_only)])
def test_an_nvdimm_is_not_trusted_after_an_unsafe_shutdown(request, pm, shutdowns, daemon):
    daemon.pm = request.getfixturevalue(pm)
    shutdowns.write_text("0\n")
    daemon.create().write(b"k", b"v")
    daemon.call("lwckv_close_store", name="default", flush=False)
    shutdowns.write_text("1\n")
    daemon.call("lwckv_open_store", **daemon.devices())

    # A crash with the same count is no loss.
    daemon.kill()
    daemon.start()
    daemon.call("lwckv_open_store", **daemon.devices(), read_only=True)
    daemon.call("lwckv_close_store", name="default")
    shutdowns.write_text("2\n")
    for flags in {"read_only": True}, {}, {}:
        code, message = daemon.error("lwckv_open_store", **daemon.devices(), **flags)
        assert code == EBADMSG and "unsafe shutdown" in message and "from 1 to 2" in message
    daemon.call("lwckv_open_store", **daemon.devices(), accept_data_loss=True)
    assert daemon.store().get(b"k") == b"v"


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
def test_the_example_configurations_work(zns, smr_512e, daemon, kind):
    def start(name):
        text = (TOP / "conf" / name).read_text()
        text = text.replace("/dev/disk/by-id/wwn-EXAMPLE", smr_512e["params"]["filename"])
        text = text.replace("0000:01:00.0", zns["params"]["traddr"])
        text = text.replace('"buffer_mb": 1024', '"buffer_mb": 16, "force": true')
        (daemon.dir / name).write_text(text)
        daemon.stop()
        daemon.start("-c", daemon.dir / name)
        await_state(daemon, "online")

    start(f"{kind}-create.json")
    daemon.store().write(b"k", b"v")
    start(f"{kind}.json")
    assert daemon.store().get(b"k") == b"v"
