"""Damage, verify and salvage, through the real daemon."""

import hashlib
import os
import random
import resource
import shutil
import time
from errno import E2BIG, EBADMSG, EEXIST, EIO, ENODEV, EROFS, ESTALE

import pytest
from lwckv.cli import jobs
from lwckv.connection import RpcError

BLOCK = 4096
RECORDS = {b"key%04d" % number: b"%04d" % number * 200 for number in range(120)}


def fill(daemon, flush=True, records=None):
    store = daemon.create()
    store.connection.result(store.send_staged(records or list(RECORDS.items())))
    daemon.call("lwckv_close_store", name="default", flush=flush)


def reopen(daemon, **params):
    daemon.call("lwckv_open_store", **daemon.devices(), **params)
    return daemon.store()


def unreadable(store):
    """All other keys must be right."""
    replies = {
        key: store.connection.send("lwckv_get", {"name": store.name, "key": key.decode()})
        for key in RECORDS
    }
    store.connection.run_until(lambda: all(reply.done for reply in replies.values()))
    for key, reply in replies.items():
        if reply.error:
            assert reply.error.code == -EBADMSG
        else:
            assert reply.value["value"].encode() == RECORDS[key]
    return [key for key, reply in replies.items() if reply.error]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def used_blocks(path):
    with open(path, "rb") as file:
        blocks = iter(lambda: file.read(BLOCK), b"")
        return {at * BLOCK: block for at, block in enumerate(blocks) if block != bytes(BLOCK)}


def damage_one_block(daemon):
    fill(daemon)
    offset = next(at for at, block in used_blocks(daemon.device).items() if b"0060" * 200 in block)
    overwrite(daemon.device, offset, b"!" * BLOCK)


@pytest.mark.parametrize("fault", ["outage", "damage"])
def test_keys_that_an_estimate_could_not_read_are_not_taken_for_deleted(daemon, fault):
    fill(daemon)
    if fault == "damage":
        for at, block in used_blocks(daemon.device).items():
            if b"0000" * 200 in block:
                overwrite(daemon.device, at, b"!" * BLOCK)
    daemon.call("bdev_error_create", base_name="disk")
    daemon.call("lwckv_open_store", **daemon.devices() | {"bdev_name": "EE_disk"})
    store = daemon.store()
    # A scan remembers so long a stretch of deleted keys, up to the next that it finds.
    store.connection.result(store.send_staged([(b"gone%d" % n, None) for n in range(100)]))
    if fault == "outage":
        failing = {"name": "EE_disk", "error_type": "failure"}
        daemon.call("bdev_error_inject_error", **failing, io_type="read", num=10**6)
        assert daemon.error("lwckv_estimate", name="default")[0] == EIO
        daemon.call("bdev_error_inject_error", **failing, io_type="clear")
        assert dict(store.scan()) == RECORDS
    else:
        assert 100 < store.call("lwckv_estimate")["records"] < len(RECORDS)
        assert daemon.error("lwckv_scan", name="default")[0] == EBADMSG


def test_any_one_overwritten_block_gives_errors_and_never_wrong_values(daemon):
    fill(daemon)
    blocks = used_blocks(daemon.device)
    pm = daemon.pm.read_bytes()
    zone_bytes = reopen(daemon, read_only=True).info["zone_size_bytes"]
    daemon.call("lwckv_close_store", name="default")
    losses = {}
    for offset, block in blocks.items():
        overwrite(daemon.device, offset, random.Random(offset).randbytes(BLOCK))
        store = reopen(daemon, read_only=True)
        losses[offset] = unreadable(store)
        ranges = store.call("lwckv_verify")["errors"]
        for key in map(bytes.decode, losses[offset]):
            assert any(damage["start"] <= key < damage.get("end", "~") for damage in ranges)
        daemon.call("lwckv_close_store", name="default")
        overwrite(daemon.device, offset, block)
    # The superblocks and the manifest come first, and have two copies.
    assert sum(offset < 4 * zone_bytes for offset in losses) >= 6
    assert not any(lost for offset, lost in losses.items() if offset < 4 * zone_bytes)
    assert {key for lost in losses.values() for key in lost} == RECORDS.keys()
    assert max(map(len, losses.values())) < 10
    assert daemon.pm.read_bytes() == pm and used_blocks(daemon.device) == blocks


def test_compaction_goes_on_around_a_lost_range(daemon):
    damage_one_block(daemon)
    store = reopen(daemon)
    lost = unreadable(store)
    assert b"damaged: from 'key00" in daemon.cli("verify", status=1).stdout
    while store.call("lwckv_get_stats")["lost_ranges"] == 0:
        store.write(b"key0000/filler", b"")
        assert store.call("lwckv_flush")["version"] < 1000
    daemon.kill()

    store = daemon.restart()
    assert unreadable(store) == lost
    before = [key for key in RECORDS if key < lost[0]]
    scanned = []
    try:
        scanned.extend(key for key, _ in store.scan() if key in RECORDS)
    except RpcError as error:
        scanned.append(error.code)
    assert scanned == [*before, -EBADMSG]
    store.write(lost[0], b"new")
    store.write(lost[1], None)
    store.call("lwckv_flush")
    assert store.get(lost[0]) == b"new" and store.get(lost[1]) is None


def scan_past(store, **params):
    items, lost, page = [], [], {"cursor": None}
    while "cursor" in page:
        page = store.call("lwckv_scan", skip_lost=True, limit=7, cursor=page["cursor"], **params)
        items += [(item["key"].encode(), item["value"].encode()) for item in page["items"]]
        lost += [gap for gap in page.get("lost", []) if gap not in lost]
    return items, lost


def test_a_scan_goes_past_damage_and_a_lost_range_on_request(daemon):
    damage_one_block(daemon)
    store = reopen(daemon)
    lost = unreadable(store)
    ranges = store.call("lwckv_verify")["errors"]
    kept = {key: value for key, value in RECORDS.items() if key not in lost}
    assert scan_past(store) == (list(kept.items()), ranges)
    assert scan_past(store, reverse=True) == (list(kept.items())[::-1], ranges)

    store.write(lost[1], b"again")
    store.call("lwckv_compact")
    assert store.call("lwckv_get_stats")["lost_ranges"] == 1
    items = sorted((kept | {lost[1]: b"again"}).items())
    assert scan_past(store) == (items, ranges)
    assert scan_past(store, reverse=True) == (items[::-1], ranges)
    assert scan_past(store, start="key0110") == (items[-10:], [])


def test_verify_gives_bounds_that_it_takes_back(daemon):
    key = b"k" * 4096
    store = daemon.create()
    store.write(key, b"value" * 20000)
    daemon.call("lwckv_close_store", name="default")
    offset = next(at for at, block in used_blocks(daemon.device).items() if b"value" * 800 in block)
    overwrite(daemon.device, offset, b"!")
    store = reopen(daemon)
    [damage] = store.call("lwckv_verify")["errors"]
    assert damage == {"start": key.decode(), "end": "k" * 4095 + "l"}
    assert store.call("lwckv_verify", start=damage["end"]) == {"errors": []}
    assert scan_past(store) == ([], [damage])


@pytest.mark.parametrize("with_index", [False, True])
def test_deleting_to_the_end_of_the_keys_clears_a_lost_range_without_an_end(daemon, with_index):
    # Keys in order would get a table that ends with them.
    fill(daemon, records=random.Random(1).sample(list(RECORDS.items()), len(RECORDS)))
    blocks = used_blocks(daemon.device)
    offset = max(at for at, block in blocks.items() if b"0119" * 20 in block)
    overwrite(daemon.device, offset + blocks[offset].index(b"0119" * 20), b"!")
    if with_index:
        overwrite(daemon.device, offset, b"!" * BLOCK)
    store = reopen(daemon)
    store.write(b"\xff" * 4096, b"last")
    store.call("lwckv_compact")
    [damage] = store.call("lwckv_verify")["errors"]
    assert "end" not in damage and store.call("lwckv_get_stats")["lost_ranges"] == 1
    # It holds the purge up, so that the restart finds the range delete in PM.
    store.call("lwckv_create_snapshot")
    store.delete_range(damage["start"].encode(), b"")
    kept = [item for item in RECORDS.items() if item[0] < damage["start"].encode()]
    assert len(kept) == 0 if with_index else len(kept) > 100
    assert list(store.scan()) == kept and list(store.scan(reverse=True)) == kept[::-1]
    daemon.kill()

    store = daemon.restart()
    store.call("lwckv_compact")
    assert store.call("lwckv_get_stats")["lost_ranges"] == 0
    assert list(store.scan()) == kept and store.get(b"\xff" * 4096) is None


def test_jobs_shows_damage_as_verify_does(daemon):
    damage_one_block(daemon)
    reopen(daemon)
    for encoding, start in ("utf8", b"key00"), ("hex", b"6b65793030"):
        shown = daemon.cli("verify", "-e", encoding, status=1).stdout
        assert shown.startswith(b"damaged: from '" + start)
        assert daemon.cli("jobs", "-e", encoding).stdout.endswith(b"\n  " + shown)
    # The daemon falls back to base64 for a range that is not UTF-8.
    job = {"encoding": "utf8", "errors": [{"start": "axv/", "encoding": "base64"}]}
    assert jobs.damage_lines(job, "utf8") == [r"damaged: from 'k\x1b\xff' to the end"]


def test_verify_tells_a_failed_read_from_damage(daemon):
    fill(daemon)
    reopen(daemon, read_only=True)
    os.truncate(daemon.device, BLOCK)
    done = daemon.cli("verify", status=1)
    assert done.stdout.startswith(b"unreadable: from ") and b"may be intact" in done.stderr
    assert b"--skip-lost" in daemon.cli("scan", status=1).stderr


def test_the_way_out_of_a_damaged_record_in_pm_is_named(daemon):
    store = daemon.create()
    # They fill a run, which the open then takes whole by its PMTable.
    records = {b"%04d" % number: b"v%04d" % number * 200 for number in range(1000)}
    for record in records.items():
        store.write(*record)
    daemon.call("lwckv_close_store", name="default", flush=False)
    overwrite(daemon.pm, daemon.pm.read_bytes().index(records.pop(b"0200")), b"!")
    reopen(daemon)
    assert "accept_data_loss" in daemon.error("lwckv_get", name="default", key="0200")[1]
    saved = daemon.cli("scan", "--skip-lost", status=1).stdout.splitlines()
    assert dict(map(bytes.split, saved)) == records


def test_a_cleanly_closed_store_opens_from_its_device_alone(daemon):
    fill(daemon)
    old = daemon.dir / "old"
    shutil.move(daemon.pm, old)
    code, message = daemon.error("lwckv_open_store", **daemon.devices())
    assert code == ENODEV and "holds everything" in message and "rebuild_pm" in message
    notes = daemon.dir / "notes"
    notes.write_text("somebody's file")
    elsewhere = {**daemon.devices(), "pm_path": str(notes)}
    assert daemon.error("lwckv_open_store", **elsewhere, rebuild_pm=True)[0] == EEXIST

    store = reopen(daemon, rebuild_pm=True)
    assert dict(store.scan()) == RECORDS and os.path.getsize(daemon.pm) == old.stat().st_size
    assert b"No damage" in daemon.cli("verify").stdout
    daemon.call("lwckv_close_store", name="default")
    code, message = daemon.error("lwckv_open_store", **{**elsewhere, "pm_path": str(old)})
    assert code == ESTALE and "is an earlier one of the store" in message


def crash_with_a_write_in_pm(daemon):
    fill(daemon)
    version = reopen(daemon).write(b"only in PM", b"")
    daemon.kill()
    daemon.start()
    daemon.add_bdev()
    return version


def test_a_rebuild_never_replaces_an_intact_pm_file(daemon):
    crash_with_a_write_in_pm(daemon)
    for consent in False, True:
        asked = {**daemon.devices(), "rebuild_pm": True, "accept_data_loss": consent}
        code, message = daemon.error("lwckv_open_store", **asked)
        assert code == EEXIST and "still opens the store: open without rebuild_pm" in message
    assert dict(reopen(daemon).scan()) == RECORDS | {b"only in PM": b""}


@pytest.mark.parametrize("harm", ["record", "size"])
def test_a_rebuild_needs_consent_and_keeps_the_refused_file(daemon, harm):
    version = crash_with_a_write_in_pm(daemon)
    if harm == "record":
        overwrite(daemon.pm, daemon.pm.read_bytes().index(b"only in PM"), b"!")
    else:
        os.truncate(daemon.pm, 1 << 20)
    before = daemon.pm.read_bytes()
    earlier = daemon.tmpfs / "pm.refused-1"
    earlier.write_text("from an earlier rebuild")
    assert daemon.error("lwckv_open_store", **daemon.devices())[0] in (EBADMSG, ESTALE)
    code, message = daemon.error("lwckv_open_store", **daemon.devices(), rebuild_pm=True)
    assert code == ESTALE and "accept_data_loss" in message

    store = reopen(daemon, rebuild_pm=True, accept_data_loss=True, pm_size_mb=32)
    assert dict(store.scan()) == RECORDS and store.write(b"k", b"") > version
    assert (daemon.tmpfs / "pm.refused-2").read_bytes() == before and "pm.refused-2" in daemon.log()
    assert earlier.read_text() == "from an earlier rebuild"


def test_a_close_says_that_a_failed_store_was_not_flushed(daemon):
    store = daemon.create()
    for overwritten in True, False:
        store.write(b"k", b"old")
        store.call("lwckv_flush")
        if overwritten:
            store.write(b"k", b"new")
        daemon.call("bdev_aio_delete", name="disk")
        if overwritten:
            code, message = daemon.error("lwckv_close_store", name="default")
            assert code == EIO and "could not flush" in message
        else:
            assert daemon.call("lwckv_close_store", name="default") is True
        daemon.add_bdev()
        assert reopen(daemon).get(b"k") == (b"new" if overwritten else b"old")


def test_a_store_resumes_when_the_disk_under_its_sparse_file_has_room_again(daemon):
    """A limit on the size of files stands in for the full disk."""
    store = daemon.create()
    snapshot = store.call("lwckv_create_snapshot")["snapshot"]
    store.write(b"k", b"v")
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    assert daemon.error("lwckv_flush", name="default")[0] == EIO
    assert daemon.error("lwckv_put", name="default", key="k", value="w")[0] == EROFS
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    while daemon.call("lwckv_get_stores")[0]["state"] != "online":
        time.sleep(0.01)
    store.write(b"l", b"w")
    store.call("lwckv_flush")
    assert store.call("lwckv_scan", snapshot=snapshot) == {"items": []}
    assert dict(store.scan()) == {b"k": b"v", b"l": b"w"}


def test_an_open_that_met_a_full_disk_starts_again(daemon):
    fill(daemon)
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (BLOCK, limits[1]))
    daemon.call("lwckv_open_store", **daemon.devices(), wait=False)
    while (info := daemon.call("lwckv_get_stores")[0])["state"] != "failed":
        time.sleep(0.01)
    assert "tried again" in info["reason"]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    while daemon.call("lwckv_get_stores")[0]["state"] != "online":
        time.sleep(0.01)
    assert dict(daemon.store().scan()) == RECORDS


def test_a_restore_in_place_goes_over_keys_that_cannot_be_read(daemon):
    fill(daemon)
    store = reopen(daemon)
    saved = daemon.cli("export", "-", "--backup").stdout
    daemon.call("lwckv_close_store", name="default")
    reopen(daemon)
    last = min(at for at, block in used_blocks(daemon.device).items() if b"0000" * 200 in block)
    os.truncate(daemon.device, last)
    daemon.cli("import", "-", "--replace", stdin=saved)
    assert dict(store.scan()) == RECORDS


def test_a_lost_range_leaves_the_workers_on(daemon):
    damage_one_block(daemon)
    reopen(daemon).write(b"key0000/filler", b"")
    daemon.call("lwckv_compact", name="default")
    daemon.stop()
    daemon.start("-m", "0x3")
    daemon.add_bdev()
    store = reopen(daemon)
    for batch in range(40):
        records = [(b"z%08d" % ((batch + n * 40) * 7919 % 40000), b"v") for n in range(1000)]
        store.connection.result(store.send_staged(records))
        store.get(b"z00000001")
    stats = store.call("lwckv_get_stats")
    assert stats["lost_ranges"] == 1 and stats["worker_slices"] > 0


def test_an_advanced_version_outlasts_a_crash_and_the_pm_file(daemon):
    store, far = daemon.create(), 2**62
    store.write(b"before", b"")
    assert store.call("lwckv_advance_version", version=far) == {"version": far}
    assert store.call("lwckv_advance_version", version=5) == {"version": far}
    assert daemon.error("lwckv_advance_version", name="default", version=far + 1)[0] == E2BIG
    assert store.write(b"after", b"") == far + 1
    daemon.kill()
    assert dict(daemon.restart().scan()) == {b"after": b"", b"before": b""}
    daemon.call("lwckv_close_store", name="default", flush=False)
    daemon.pm.unlink()
    assert reopen(daemon, rebuild_pm=True, accept_data_loss=True).write(b"k", b"") > far + 1


def test_a_read_only_open_recovers_and_writes_nothing(daemon):
    def digests():
        return [hashlib.sha256(path.read_bytes()).digest() for path in (daemon.pm, daemon.device)]

    fill(daemon, flush=False)
    before = digests()
    store = reopen(daemon, read_only=True)
    assert store.info["state"] == "read_only" and dict(store.scan()) == RECORDS
    assert daemon.error("lwckv_put", name="default", key="k", value="")[0] == EROFS
    assert '"read_only": true' in daemon.rpc_py("save_config")
    daemon.call("lwckv_close_store", name="default")
    assert digests() == before


def test_a_memory_error_in_pm_fails_that_store_alone(daemon):
    """Touching a page that was cut off the file raises the same SIGBUS."""
    daemon.create().write(b"k", b"v")
    daemon.add_bdev("other", daemon.dir / "other")
    other = {"name": "other", "bdev_name": "other", "pm_path": str(daemon.tmpfs / "other")}
    daemon.call("lwckv_create_store", **other, pm_size_mb=16)
    os.truncate(daemon.pm, 0)
    assert daemon.error("lwckv_put", name="default", key="k2", value="v")[0] == EIO
    store = daemon.call("lwckv_get_stores", name="default")[0]
    assert store["state"] == "failed" and "memory error" in store["reason"]
    assert daemon.call("lwckv_put", name="other", key="k", value="v")["version"] == 1
