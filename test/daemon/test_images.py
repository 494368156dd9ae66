"""What a release has stored opens, whole, in every later one."""

import hashlib
import mmap
import os
import struct
import subprocess
from errno import EDQUOT, EINVAL, EROFS

import images
import pytest
from harness import TOP

FROZEN = TOP / "test" / "frozen"
COMPATIBLE, READ_ONLY, INCOMPATIBLE = 16, 24, 32


def unpack(daemon, kind, ending, version=1):
    path = FROZEN / f"format-{version}" / f"{kind}-{ending}.tar.xz"
    subprocess.run(["tar", "--no-same-owner", "-xf", path, "-C", daemon.dir], check=True)
    return (daemon.dir / "contents").read_text().splitlines()


def crc32c(data, crc=0xFFFFFFFF):
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


def add_feature(path, mask_offset):
    """To every superblock in the file, by the rules of docs/format.md."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        starts = [at for at in range(0, 16 << 20, 4096) if data[at + 8 : at + 14] == b"LWCKV-"]
        assert len(starts) >= 2
        for at in starts:
            data[at + mask_offset + 7] |= 0x80
            data[at : at + 4] = crc32c(data[at + 4 : at + 512]).to_bytes(4, "little")


def digests(daemon):
    paths = [daemon.dir / name for name in ("pm", "device", "second")]
    return [hashlib.sha256(path.read_bytes()).digest() for path in paths if path.exists()]


@pytest.mark.parametrize("ending", images.ENDINGS)
@pytest.mark.parametrize("kind", images.ALL_KINDS)
def test_a_stored_image_opens_whole(daemon, kind, ending):
    wanted = unpack(daemon, kind, ending)
    assert len(wanted) > 300
    devices = images.attach(daemon, kind)
    daemon.call("lwckv_open_store", **devices, read_only=True)
    assert images.contents(daemon.store()) == wanted
    daemon.call("lwckv_close_store", name="default")

    daemon.call("lwckv_open_store", **devices)
    store = daemon.store()
    assert store.call("lwckv_verify") == {"errors": []}
    assert store.write(b"new", b"") > max(int(line.split()[1]) for line in wanted)
    store.write(b"new", None)
    store.call("lwckv_compact")
    store.call("lwckv_close_store")
    daemon.call("lwckv_open_store", **devices)
    assert images.contents(daemon.store()) == wanted


@pytest.mark.parametrize("kind", images.KINDS)
def test_a_stored_image_takes_lifetimes_counters_quotas_bookmarks_and_growth(daemon, kind):
    wanted = unpack(daemon, kind, "crashed")
    grows = kind != "pm-only"
    if grows:
        os.truncate(daemon.dir / ("second" if kind == "two-devices" else "device"), 400 << 20)
    daemon.call("lwckv_open_store", **images.attach(daemon, kind))
    store = daemon.store()
    full, later = daemon.dir / "full.jsonl", daemon.dir / "later.jsonl"
    daemon.cli("export", "--backup", full)
    store.call("lwckv_put", key="new/brief", value="", ttl_ms=1)
    store.call("lwckv_put", key="new/long", value="", ttl_ms=10**6)
    store.call("lwckv_add", key="new/count", delta=7)
    store.call("lwckv_set_prefix", prefix="new/", quota_bytes=1000)
    assert (
        not grows or store.call("lwckv_grow_store")["capacity_bytes"] > store.info["capacity_bytes"]
    )
    daemon.kill()
    daemon.start()
    daemon.call("lwckv_open_store", **images.attach(daemon, kind))
    store = daemon.store()
    assert dict(store.scan(prefix=b"new/")) == {b"new/count": b"7", b"new/long": b""}
    assert daemon.error("lwckv_put", name="default", key="new/x", value="x" * 2000)[0] == EDQUOT
    assert b"Exported 2 records" in daemon.cli("export", "--since", full, later).stderr
    store.call("lwckv_delete_range", prefix="new/")
    assert images.contents(store) == wanted


@pytest.mark.parametrize("ending", images.ENDINGS)
@pytest.mark.parametrize("kind", images.LATER_KINDS)
def test_a_stored_image_keeps_its_prefix_its_bookmark_and_its_size(daemon, kind, ending):
    unpack(daemon, kind, ending)
    assert (
        daemon.call("lwckv_open_store", **images.attach(daemon, kind))["capacity_bytes"] > 240 << 20
    )
    store = daemon.store()
    assert [each["quota_bytes"] for each in store.call("lwckv_get_prefixes")] == [1 << 20]
    (since,) = store.call("lwckv_get_bookmarks")
    changes = store.call("lwckv_scan", since=since, prefix="lease/")["items"]
    assert [item["expires_at_ms"] for item in changes] == [images.IN_2255_MS] * 2
    assert store.call("lwckv_add", key="count", delta=1)["value"] == 43


def test_a_stored_chain_of_backups_restores(daemon):
    store = daemon.create()
    daemon.cli("import", "--backup", *sorted((FROZEN / "backup-2").iterdir()))
    assert dict(store.scan()) == {b"kept": b"1", b"lease": b"held", b"new": b"3"}
    assert store.call("lwckv_get", key="lease")["expires_at_ms"] == images.IN_2255_MS
    assert [each["quota_bytes"] for each in store.call("lwckv_get_prefixes")] == [1 << 20]


@pytest.mark.parametrize("kind", ["ordinary", "zoned", "two-devices"])
def test_a_closed_image_opens_without_its_pm(daemon, kind):
    wanted = unpack(daemon, kind, "closed")
    (daemon.dir / "pm").unlink()
    daemon.call("lwckv_open_store", **images.attach(daemon, kind), rebuild_pm=True)
    assert images.contents(daemon.store()) == wanted


@pytest.mark.parametrize(
    ("kind", "file"),
    [("ordinary", "device"), ("ordinary", "pm"), ("two-devices", "second"), ("pm-only", "pm")],
)
def test_an_unknown_incompatible_feature_is_refused_untouched(daemon, kind, file):
    unpack(daemon, kind, "crashed")
    add_feature(daemon.dir / file, INCOMPATIBLE)
    before = digests(daemon)
    devices = images.attach(daemon, kind)
    ways = [{}, {"read_only": True}, {"accept_data_loss": True}]
    ways += [{"rebuild_pm": True, "accept_data_loss": True}] if file != "pm" else []
    for way in ways:
        code, message = daemon.error("lwckv_open_store", **devices, **way)
        assert code == EINVAL and "newer lwckv" in message
    assert digests(daemon) == before


@pytest.mark.parametrize("file", ["device", "pm"])
def test_an_unknown_read_only_feature_allows_reads_alone(daemon, file):
    wanted = unpack(daemon, "ordinary", "crashed")
    add_feature(daemon.dir / file, READ_ONLY)
    before = digests(daemon)
    devices = images.attach(daemon, "ordinary")
    assert daemon.error("lwckv_open_store", **devices)[0] == EROFS
    daemon.call("lwckv_open_store", **devices, read_only=True)
    assert images.contents(daemon.store()) == wanted and digests(daemon) == before


def test_an_unknown_compatible_feature_is_ignored_and_dropped(daemon):
    wanted = unpack(daemon, "ordinary", "crashed")
    for file in "device", "pm":
        add_feature(daemon.dir / file, COMPATIBLE)
    daemon.call("lwckv_open_store", **images.attach(daemon, "ordinary"))
    assert images.contents(daemon.store()) == wanted and daemon.store().write(b"k", b"v")
    with open(daemon.dir / "device", "rb") as file:
        pages = [page for page in iter(lambda: file.read(4096), b"") if page[8:16] == b"LWCKV-DV"]
    newest = max(pages, key=lambda page: struct.unpack_from("<Q", page, 128))
    assert newest[COMPATIBLE:READ_ONLY] == bytes(8)


def relabel_last_chunk(path, generation):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as pm:
        chunk = struct.unpack_from("<I", pm, 84)[0] - 1
        label = struct.pack("<IQ48x", 5, generation)
        checksum = crc32c(pm[40:64] + struct.pack("<Q", chunk) + label)
        pm.seek(16384 + 64 * chunk)
        pm.write(struct.pack("<I", checksum) + label)


def test_an_epoch_starts_above_generations_that_have_overflowed(daemon):
    wanted = unpack(daemon, "ordinary", "closed")
    devices = images.attach(daemon, "ordinary")
    relabel_last_chunk(daemon.dir / "pm", (1000 << 40) - 1)
    daemon.call("lwckv_open_store", **devices)
    daemon.call("lwckv_close_store", name="default")
    assert struct.unpack_from("<Q", (daemon.dir / "pm").read_bytes(), 8192 + 16) == (1001,)

    relabel_last_chunk(daemon.dir / "pm", 16_000_000 << 40)
    code, message = daemon.error("lwckv_open_store", **devices)
    assert code == EROFS and "export it" in message
    daemon.call("lwckv_open_store", **devices, read_only=True)
    assert images.contents(daemon.store()) == wanted
