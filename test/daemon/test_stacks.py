"""Stores on SPDK's crypto and RAID 1 bdevs."""

import json
import random
import time
from errno import EEXIST, EINVAL, EKEYREJECTED, ENODEV
from uuid import NAMESPACE_OID, uuid5

import pytest
from harness import MIB

MARKER = b"MARKER-7f3a"


def add_key(daemon, name, seed):
    """Returns its secrets."""
    secrets = [random.Random(f"{seed}{half}").randbytes(32).hex() for half in (1, 2)]
    for half, secret in enumerate(secrets, 1):
        path = daemon.tmpfs / f"{name}{half}"
        path.write_text(secret + "\n")
        path.chmod(0o600)
        daemon.rpc_py("keyring_file_add_key", path.name, path)
    halves = "-k", f"{name}1", "-e", f"{name}2"
    daemon.rpc_py("accel_crypto_key_create", "-c", "AES_XTS", *halves, "-n", name)
    return secrets


def encrypt(daemon, key, base="disk", name="secret"):
    daemon.rpc_py("bdev_crypto_create", base, name, "-n", key)


def restart_from_saved(daemon):
    """Returns the configuration."""
    text = daemon.rpc_py("save_config")
    (daemon.dir / "saved.json").write_text(text)
    daemon.kill()
    daemon.start("-c", daemon.dir / "saved.json")
    return text


def await_online(daemon):
    deadline = time.monotonic() + 60
    while (store := daemon.store()).info["state"] != "online":
        assert time.monotonic() < deadline, store.info
        time.sleep(0.02)
    return store


def test_an_encrypted_store_has_nothing_in_the_clear(daemon):
    daemon.add_bdev()
    secrets = add_key(daemon, "key", 1)
    encrypt(daemon, "key")
    assert daemon.call("lwckv_probe", bdev_name="secret") == {"contents": "blank"}
    devices = {"name": "default", "bdev_name": "secret"}
    daemon.add_bdev("clear", daemon.dir / "clear")
    for leak in {"pm_path": str(daemon.pm), "pm_size_mb": 16}, {"log_bdev_name": "clear"}:
        code, message = daemon.error("lwckv_create_store", **devices, **leak)
        assert code == EINVAL and "in the clear" in message
    daemon.call("lwckv_create_store", **devices, buffer_mb=16)
    store = daemon.store()
    records = {MARKER + b"%d" % size: MARKER * size for size in (1, 100, 1000, 100000)}
    for flush in True, False:
        for record in records.items():
            store.write(*record)
        store.call("lwckv_set_prefix", prefix=MARKER.decode(), quota_bytes=100 * MIB)
        store.call("lwckv_flush" if flush else "lwckv_sync")
    saved = restart_from_saved(daemon) + daemon.rpc_py("accel_crypto_keys_get")
    assert not any(secret in saved + daemon.log() for secret in secrets)
    assert dict(await_online(daemon).scan()) == records
    assert not any(
        MARKER in path.read_bytes()
        for path in daemon.dir.iterdir()
        if path.is_file() and path.name != "log"
    )

    daemon.call("lwckv_close_store", name="default")
    daemon.call("bdev_crypto_delete", name="secret")
    before = daemon.device.read_bytes()
    add_key(daemon, "wrong", 2)
    encrypt(daemon, "wrong")
    code, message = daemon.error("lwckv_open_store", **devices)
    assert code == EKEYREJECTED and "key is wrong" in message
    code, message = daemon.error("lwckv_create_store", **devices)
    assert code == EEXIST and "another key" in message
    assert daemon.call("lwckv_probe", bdev_name="secret") == {"contents": "other"}
    assert daemon.device.read_bytes() == before

    daemon.call("bdev_crypto_delete", name="secret")
    encrypt(daemon, "key")
    daemon.call("lwckv_open_store", **devices)
    daemon.call("lwckv_delete_store", name="default")
    assert daemon.call("lwckv_probe", bdev_name="secret") == {"contents": "blank"}


def test_a_key_that_was_typed_is_not_saved_and_the_store_waits_for_it(daemon):
    halves = {"key": "12" * 16, "key2": "34" * 16}
    daemon.add_bdev()
    daemon.call("accel_crypto_key_create", cipher="AES_XTS", name="typed", **halves)
    encrypt(daemon, "typed")
    daemon.call("lwckv_create_store", name="default", bdev_name="secret", buffer_mb=16)
    daemon.store().write(b"k", b"v")
    saved = restart_from_saved(daemon)
    assert not any(half in saved for half in halves.values())
    assert daemon.store().info["state"] == "waiting"
    daemon.call("accel_crypto_key_create", cipher="AES_XTS", name="typed", **halves)
    encrypt(daemon, "typed")
    assert await_online(daemon).get(b"k") == b"v"


def mirror(daemon):
    (raid,) = json.loads(daemon.rpc_py("bdev_raid_get_bdevs", "all"))
    return raid


def test_a_drive_of_a_mirror_is_pulled_under_load_and_rebuilt(fast_daemon):
    daemon, rng, written = fast_daemon, random.Random(1), {}
    for name in "a", "b":
        daemon.add_bdev(name, daemon.dir / name, 260 * MIB)
    daemon.rpc_py("bdev_raid_create", "-n", "mirror", "-r", "1", "-s", "-b", "a b")
    daemon.call("lwckv_create_store", name="default", bdev_name="mirror", buffer_mb=16)
    store = daemon.store()

    def load(until, rounds=20):
        while (rounds := rounds - 1) > 0 or not until():
            writes = {b"%d" % rng.randrange(20000): rng.randbytes(1000) for _ in range(300)}
            reply = store.send_staged(writes.items(), 1)
            assert not written or store.get(key := next(iter(written))) in (
                written[key],
                writes.get(key),
            )
            daemon.connection.result(reply)
            written.update(writes)

    load(lambda: True, 60)
    pulled = daemon.connection.send("bdev_aio_delete", {"name": "a"}, 2)
    load(lambda: pulled.done)
    assert mirror(daemon)["num_base_bdevs_discovered"] == 1
    daemon.add_bdev("c", daemon.dir / "c", 260 * MIB)
    daemon.rpc_py("bdev_raid_add_base_bdev", "mirror", "c")
    load(lambda: "process" not in mirror(daemon))
    daemon.call("bdev_aio_delete", name="b")
    load(lambda: True)
    assert store.call("lwckv_verify") == {"errors": []}
    assert store.call("lwckv_get_stats")["device_errors"] == 0
    restart_from_saved(daemon)
    assert dict(await_online(daemon).scan()) == written


def attach(daemon, *drives):
    """With the UUIDs that a saved configuration would give them again."""
    for name in drives:
        daemon.add_bdev(name, daemon.dir / name, 260 * MIB, uuid=str(uuid5(NAMESPACE_OID, name)))
    daemon.call("bdev_wait_for_examine")


def create_on_mirror(daemon):
    attach(daemon, "a", "b")
    daemon.rpc_py("bdev_raid_create", "-n", "mirror", "-r", "1", "-s", "-b", "a b")
    daemon.call("lwckv_create_store", name="default", bdev_name="mirror", buffer_mb=16)
    return daemon.store()


def reopen_with(daemon, *drives, add=None):
    daemon.kill()
    daemon.start()
    attach(daemon, *drives)
    if add:
        assert mirror(daemon)["state"] == "configuring"
        daemon.rpc_py("bdev_raid_add_base_bdev", "mirror", add)
    daemon.call("lwckv_open_store", name="default", bdev_name="mirror")
    records = dict(daemon.store().scan())
    while "process" in mirror(daemon):
        time.sleep(0.05)
    return records


@pytest.mark.parametrize(("gone", "new"), [("a", "a"), ("b", "b"), ("a", "c")])
def test_a_drive_that_was_replaced_while_the_daemon_was_down_is_rebuilt(daemon, gone, new):
    create_on_mirror(daemon).write(b"k", b"v")
    daemon.kill()
    (daemon.dir / gone).unlink()
    (kept,) = {"a", "b"} - {gone}
    assert reopen_with(daemon, kept, new, add=new) == {b"k": b"v"}
    assert reopen_with(daemon, kept, new) == {b"k": b"v"}
    assert reopen_with(daemon, new, add=new) == {b"k": b"v"}


def test_a_mirror_serves_from_one_drive_on_request_and_rebuilds_the_other_when_it_is_back(daemon):
    create_on_mirror(daemon).write(b"k", b"old")
    assert reopen_with(daemon, "b", add="b") == {b"k": b"old"}
    daemon.store().write(b"k", b"new")
    assert reopen_with(daemon, "b") == {b"k": b"new"}
    assert reopen_with(daemon, "a", "b") == {b"k": b"new"}
    code, message = daemon.error("lwckv_open_store", name="half", bdev_name="a")
    assert code == ENODEV and "a part of a RAID" in message
    daemon.rpc_py("bdev_raid_add_base_bdev", "mirror", "a")
    while "process" in mirror(daemon):
        time.sleep(0.05)
    assert reopen_with(daemon, "a", add="a") == {b"k": b"new"}


def test_no_store_is_made_on_a_mirror_without_a_superblock(daemon):
    attach(daemon, "a", "b")
    daemon.rpc_py("bdev_raid_create", "-n", "mirror", "-r", "1", "-b", "a b")
    code, message = daemon.error("lwckv_create_store", name="default", bdev_name="mirror")
    assert code == EINVAL and "no superblock" in message


def test_what_an_open_found_on_one_drive_of_a_mirror_is_then_on_both(daemon):
    store = create_on_mirror(daemon)
    store.write(b"first", b"1")
    store.write(b"last", MARKER)
    daemon.kill()

    # As if the power had failed before the last write reached the second drive.
    with open(daemon.dir / "b", "r+b") as drive:
        drive.seek(drive.read().index(MARKER) // 4096 * 4096)
        drive.write(bytes(2 * 4096))
    found = reopen_with(daemon, "a", "b")
    assert found == {b"first": b"1", b"last": MARKER}
    assert reopen_with(daemon, "b", add="b") == found


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_flush_reaches_each_drive(daemon, encrypted):
    for name in "a", "b":
        daemon.add_bdev(name, daemon.dir / name, 260 * MIB)
        daemon.call("bdev_error_create", base_name=name)
    daemon.rpc_py("bdev_raid_create", "-n", "mirror", "-r", "1", "-s", "-b", "EE_a EE_b")
    if encrypted:
        add_key(daemon, "key", 1)
        encrypt(daemon, "key", "mirror")
    top = "secret" if encrypted else "mirror"
    daemon.call("lwckv_create_store", name="default", bdev_name=top, buffer_mb=16)
    daemon.store().write(b"k", b"1")
    for name in "EE_a", "EE_b":
        daemon.rpc_py("bdev_error_inject_error", name, "flush", "failure", "-n", "1000")
    daemon.error("lwckv_put", name="default", key="k", value="2")
    daemon.kill()
