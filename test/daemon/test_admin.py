"""Probe, delete, options, compression, tracing, and the limits of a daemon."""

import os
import random
import time
from errno import E2BIG, EBUSY, ECANCELED, ENODEV, ENOMEM, ETIME
from pathlib import Path

import pytest
from harness import MIB


def call(daemon, method, **params):
    return daemon.call(f"lwckv_{method}", name="default", **params)


def probe(daemon):
    return daemon.call("lwckv_probe", bdev_name="disk")


def test_probe_follows_a_store_from_blank_to_deleted(daemon):
    daemon.add_bdev()
    assert probe(daemon) == {"contents": "blank"}
    created = daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=16)
    secret = random.Random(1).randbytes(200000)
    daemon.store().write(b"k", secret)
    assert daemon.error("lwckv_probe", bdev_name="disk")[0] == EBUSY
    call(daemon, "close_store")
    found = probe(daemon)
    assert found["contents"] == "store" and found["format_version"] == 1
    assert all(found[name] == created[name] for name in ("uuid", "capacity_bytes", "pm_size_bytes"))
    assert daemon.device.read_bytes().find(secret[:100]) > 0

    daemon.call("lwckv_open_store", **daemon.devices())
    call(daemon, "delete_store")
    assert probe(daemon) == {"contents": "blank"} and not daemon.pm.exists()
    found_at = daemon.device.read_bytes().find(secret[:100])
    assert found_at == -1
    assert daemon.error("lwckv_get", name="default", key="k")[0] == ENODEV
    with open(daemon.device, "r+b") as device:
        device.write(b"a file system")
        os.fsync(device.fileno())
    assert probe(daemon) == {"contents": "other"}


def test_a_write_that_is_durable_on_the_device_needs_no_pm(daemon):
    store = daemon.create()
    call(daemon, "set_options", durable_on_device=True)
    store.write(b"k", b"v")
    daemon.kill()
    daemon.pm.unlink()
    daemon.start()
    daemon.add_bdev()
    daemon.call("lwckv_open_store", **daemon.devices(), rebuild_pm=True, accept_data_loss=True)
    assert daemon.store().get(b"k") == b"v"


def test_a_sync_with_durable_on_device_waits_for_the_device(daemon):
    daemon.create()
    call(daemon, "set_options", durable_on_device=True)
    call(daemon, "put", key="k", value="v", nosync=True)
    call(daemon, "sync")
    daemon.kill()
    daemon.pm.unlink()
    daemon.start()
    daemon.add_bdev()
    daemon.call("lwckv_open_store", **daemon.devices(), rebuild_pm=True, accept_data_loss=True)
    assert daemon.store().get(b"k") == b"v"


def test_the_log_has_opens_closes_and_expired_snapshots(daemon):
    daemon.create()
    snapshot = call(daemon, "create_snapshot", lease_sec=1)["snapshot"]
    while call(daemon, "get_stats")["snapshots_expired"] == 0:
        time.sleep(0.05)
    call(daemon, "close_store")
    assert "store 'default' is open" in daemon.log() and "store 'default' is closed" in daemon.log()
    assert f"snapshot {snapshot} of store 'default' has expired with its lease" in daemon.log()


def test_a_saved_configuration_has_the_options(daemon):
    daemon.create()
    options = call(daemon, "set_options", value_path="direct", background_mb_per_sec=7)
    (daemon.dir / "saved.json").write_text(daemon.rpc_py("save_config"))
    daemon.stop()
    daemon.start("-c", daemon.dir / "saved.json")
    daemon.cli("put", "waits until", "it is online")
    assert call(daemon, "set_options") == options


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_compression_shrinks_text_and_stays_with_the_store(daemon, codec):
    daemon.add_bdev()
    daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=16, compression=codec)
    values = {b"%04d" % number: b"line %d of the log\n" % number * 500 for number in range(100)}
    for key, value in values.items():
        daemon.store().write(key, value)
    call(daemon, "flush")
    stats = call(daemon, "get_stats")
    assert stats["flush_bytes"] < stats["user_bytes"] / 5
    call(daemon, "close_store")
    assert daemon.call("lwckv_open_store", **daemon.devices())["compression"] == codec
    assert dict(daemon.store().scan()) == values


def test_checks_ranges_and_snapshots(shared):
    version = call(shared, "put", key="r/1", value="old")["version"]
    snapshot = call(shared, "create_snapshot")["snapshot"]
    swap = [{"op": "check", "key": "r/1", "version": version}]
    swap += [{"op": "put", "key": key, "value": "new"} for key in ("r/1", "r/2", "r/3")]
    call(shared, "write_batch", ops=swap)
    assert shared.error("lwckv_write_batch", name="default", ops=swap)[0] == ECANCELED
    call(shared, "delete_range", start="r/", end="r/2")
    items = call(shared, "scan", prefix="r/", reverse=True)["items"]
    assert [item["key"] for item in items] == ["r/3", "r/2"]
    assert call(shared, "get", key="r/1", snapshot=snapshot)["value"] == "old"
    call(shared, "release_snapshot", snapshot=snapshot)
    assert shared.error("lwckv_get", name="default", key="r/1", snapshot=snapshot)[0] == ETIME


def test_the_65th_snapshot_and_staged_batch_are_refused_by_name(daemon):
    daemon.create()
    for method, code, name in (
        ("create_snapshot", E2BIG, "snapshots"),
        ("open_batch", ENOMEM, "batches"),
    ):
        for _ in range(64):
            call(daemon, method)
        got_code, message = daemon.error(f"lwckv_{method}", name="default")
        assert got_code == code and "64" in message and name in message


def test_a_killed_daemon_leaves_no_files_in_memory(daemon):
    pid = daemon.process.pid
    daemon.kill()
    runtime = "/var/run" if os.getuid() == 0 else os.environ.get("XDG_RUNTIME_DIR", "/tmp")
    assert not [*Path("/dev/shm").glob(f"*.pid{pid}"), *Path(runtime).glob(f"dpdk/*_pid{pid}")]


def test_tracepoints_follow_a_put(daemon):
    daemon.stop()
    daemon.start("-e", "lwckv")
    store = daemon.create()
    trace = Path(daemon.call("trace_get_info")["tpoint_shm_path"])
    try:
        version = call(daemon, "put", key="k", value="v")["version"]
        before = trace.read_bytes()
        store.write(b"large", bytes(MIB // 4))
        # An entry has the point's id after its 8 bytes of time, and its argument after 24.
        entries = [
            (after[8:10], int.from_bytes(after[24:28], "little"))
            for data in [trace.read_bytes()]
            for at in range(0, len(data) - 32, 8)
            if (after := data[at : at + 32])[8:10] != before[at + 8 : at + 10]
        ]
    finally:
        trace.unlink()
    start, _, order, append, _, _, done = ((7 * 64 + n).to_bytes(2, "little") for n in range(7))
    assert {start, order, done} <= {point for point, _ in entries}
    assert (append, version + 1) in entries
