"""Stored images of stores, with their contents. As a program, it makes those that a folder lacks.

usage: /usr/bin/python3 test/daemon/images.py test/frozen/format-N
"""

import hashlib
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from harness import MIB, Daemon, serve
from lwckv import batching

# The bdevs of each kind, and what else its create takes.
KINDS = {
    "ordinary": ({"bdev_name": "disk"}, {}),
    "zoned": ({"bdev_name": "zoned"}, {"compression": "lz4"}),
    "two-devices": ({"bdev_name": "disk", "capacity_bdev_name": "second"}, {"compression": "zstd"}),
    "pm-only": ({}, {}),
}
# These have lifetimes, a counter, a prefix and a bookmark too, and have grown.
LATER_KINDS = {
    "logged": ({"bdev_name": "disk"}, {"buffer_mb": 16}),
    "log-apart": ({"bdev_name": "disk", "log_bdev_name": "second"}, {"buffer_mb": 16}),
    "pm-with-lifetimes": ({"bdev_name": "disk"}, {"compression": "lz4"}),
}
ALL_KINDS = KINDS | LATER_KINDS
IN_2255_MS = 9 * 10**12
ENDINGS = "closed", "crashed"


def attach(daemon, kind):
    """Makes the kind's bdevs, and returns what an open takes."""
    bdevs, options = ALL_KINDS[kind]
    if bdevs:
        daemon.add_bdev()
    if kind == "zoned":
        zones = {"zone_capacity": 400, "optimal_open_zones": 1}
        daemon.call("bdev_zone_block_create", name="zoned", base_bdev="disk", **zones)
    if "second" in bdevs.values():
        daemon.add_bdev("second", daemon.dir / "second")
    medium = {} if "buffer_mb" in options else {"pm_path": str(daemon.dir / "pm")}
    return {"name": "default", **medium, **bdevs}


def contents(store):
    """A line for each record: its key, version, size, SHA-256 and time of expiry."""
    lines, page = [], {"cursor": None}
    while "cursor" in page:
        page = store.call("lwckv_scan", encoding="hex", cursor=page["cursor"])
        for item in page["items"]:
            digest = hashlib.sha256(bytes.fromhex(item["value"])).hexdigest()
            line = f"{item['key']} {item['version']} {item['size']} {digest[:16]}"
            lines.append(f"{line} {item.get('expires_at_ms', '')}".strip())
    return lines


class Writer:
    def __init__(self, store):
        self.store = store
        self.rng = random.Random(1)
        self.records = {}

    def value(self, size):
        return (self.rng.randbytes(4) * (size // 4 + 1))[:size]

    def write(self, *writes):
        self.store.connection.result(self.store.send_staged(writes))
        self.records |= writes

    def round(self, keys):
        """Each kind of record, over those of the rounds before."""
        picked = [b"key/%05d" % self.rng.randrange(600) for _ in range(keys)]
        for at in range(0, keys, 50):
            self.write(*((k, self.value(self.rng.randrange(900))) for k in picked[at : at + 50]))
        self.write(*((key, None) for key in picked[:10]))
        for size in 0, 5000, 70_000, min(self.store.info["max_value_bytes"], 300_000):
            self.write((b"\0large/\xff%d" % self.rng.randrange(8), self.value(size)))
        self.write((b"\xff" * batching.KEY_BYTES_MAX, self.value(10)))
        first = self.rng.randrange(590)
        start, end = b"key/%05d" % first, b"key/%05d" % (first + 10)
        self.store.delete_range(start, end)
        self.records |= {key: None for key in self.records if start <= key < end}


def fill(store):
    writer = Writer(store)
    store.call("lwckv_set_options", large_value_bytes=4096)
    writer.round(400)
    store.call("lwckv_flush")
    writer.round(100)
    store.call("lwckv_compact")
    # What follows keeps older versions for it.
    store.call("lwckv_create_snapshot")
    for path in "direct", "staged":
        writer.round(100)
        store.call("lwckv_flush")
        store.call("lwckv_set_options", value_path=path)
    writer.round(100)
    assert dict(store.scan()) == {k: v for k, v in writer.records.items() if v is not None}


def fill_later(daemon):
    store = daemon.store()
    os.truncate(daemon.device, 320 * MIB)
    daemon.call("bdev_aio_rescan", name="disk")
    store.call("lwckv_grow_store")
    store.call("lwckv_set_prefix", prefix="tenant/", quota_bytes=MIB, default_ttl_ms=10**12)
    snapshot = store.call("lwckv_create_snapshot")["snapshot"]
    store.call("lwckv_create_bookmark", snapshot=snapshot)
    store.call("lwckv_release_snapshot", snapshot=snapshot)
    for place in "table", "buffer":
        store.call("lwckv_flush")
        store.call("lwckv_put", key=f"tenant/{place}", value="x" * 5000)
        store.call("lwckv_put", key=f"lease/{place}", value="held", expires_at_ms=IN_2255_MS)
        store.call("lwckv_put", key=f"expired/{place}", value="older")
        store.call("lwckv_put", key=f"expired/{place}", value="gone", ttl_ms=1)
        store.call("lwckv_add", key="count", delta=21)
    time.sleep(0.01)


def make(daemon, kind, ending, path):
    options = ALL_KINDS[kind][1]
    size = {} if "buffer_mb" in options else {"pm_size_mb": 16}
    daemon.call("lwckv_create_store", **attach(daemon, kind), **options, **size)
    fill(daemon.store())
    if kind in LATER_KINDS:
        fill_later(daemon)
    (daemon.dir / "contents").write_text("\n".join(contents(daemon.store())) + "\n")
    daemon.stop() if ending == "closed" else daemon.kill()
    names = [n for n in ("contents", "pm", "device", "second") if (daemon.dir / n).exists()]
    for name in names:
        subprocess.run(["fallocate", "--dig-holes", daemon.dir / name], check=True)
    tar = ["tar", "--sparse", "--owner=0", "--group=0", "--numeric-owner", "-cJf", path.resolve()]
    subprocess.run([*tar, "-C", daemon.dir, *names], check=True)
    assert path.stat().st_size < MIB


if __name__ == "__main__":
    for kind in ALL_KINDS:
        for ending in ENDINGS:
            if not (path := Path(sys.argv[1]) / f"{kind}-{ending}.tar.xz").exists():
                path.parent.mkdir(exist_ok=True)
                with contextmanager(serve)(Daemon("")) as daemon:
                    make(daemon, kind, ending, path)
