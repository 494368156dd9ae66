"""The real daemon, nearly full, with mixed sizes, lifetimes, scans, increments and kill -9."""

import errno
import os
import random
import re
import statistics
import threading
import time
from collections import Counter
from pathlib import Path

from harness import MIB, RpcError
from lwckv import batching

SECONDS = float(os.environ.get("LWCKV_SOAK_SECONDS", 15))
FULL = 0.95
LANES = 16
# The most that a value has, and its weight among the puts.
SIZES = {100: 40, 2000: 40, 30_000: 17, 400_000: 3}
MEAN_BYTES = sum(size / 2 * weight for size, weight in SIZES.items()) / sum(SIZES.values())
CHARGE_BYTES = 48
NOISE = random.Random(0).randbytes(2 * max(SIZES))


def key_of(index):
    return b"%08d" % index


def value_of(write):
    """A write is its turn and its size, or None for a delete."""
    return write and (b"%d;" % write[0] + NOISE[write[0] % max(SIZES) :][: write[1]])[: write[1]]


def charge_of(write):
    return len(key_of(0)) + write[1] + CHARGE_BYTES if write else 0


class Soak:
    def __init__(self, daemon):
        self.daemon = daemon
        self.store = daemon.create()
        self.rng = random.Random(int(os.environ.get("LWCKV_SEED", 1)))
        self.most = self.store.info["capacity_bytes"] * FULL
        # More than fit, so that the store stays at its limit.
        self.writes = [None] * int(1.3 * self.most / MEAN_BYTES)
        self.charge = self.turn = 0
        # For each key with a write in flight: that, and its reply. It counts as the larger.
        self.flight = {}
        self.counts = Counter()
        self.resident_mib = []

    def send(self, index):
        self.turn += 1
        write = self.turn, self.rng.randrange(*self.rng.choices(list(SIZES), SIZES.values()))
        growth = max(charge_of(write) - charge_of(self.writes[index]), 0)
        if self.charge + growth > self.most:
            write, growth = None, 0
        self.charge += growth
        self.flight[index] = write, None
        key, value, lane = key_of(index), value_of(write), self.turn % LANES
        ops = batching.ops_of(key, value)
        if self.turn % 3 == 0:
            # One that outlasts the test; or, in place of a delete, one that ends at once.
            ops = batching.ops_of(key, value or b"", ttl_ms=10**9 if write else 1)
        send = self.store.stage if len(ops) > 1 else self.store.send_ops
        self.flight[index] = write, send(ops, lane)

    def settle(self, index, outcome):
        larger = max(charge_of(self.flight.pop(index)[0]), charge_of(self.writes[index]))
        self.charge += charge_of(outcome) - larger
        self.writes[index] = outcome

    def drain(self, left=0):
        while len(self.flight) > left:
            index, (write, reply) = next(iter(self.flight.items()))
            self.store.connection.result(reply)
            self.settle(index, write)
            self.counts["bytes"] += charge_of(write)
            self.counts["writes"] += 1

    def write(self, indexes):
        for index in indexes:
            if index not in self.flight:
                self.send(index)
                self.drain(4 * LANES)
        self.drain()
        time.sleep(0.003)

    def check(self, first, writes, reverse=False, **options):
        wanted = [(key_of(first + i), write) for i, write in enumerate(writes) if write]
        found = self.store.scan(
            key_of(first), key_of(first + len(writes)), reverse=reverse, **options
        )
        for (key, write), item in zip(wanted[:: -1 if reverse else 1], found, strict=True):
            assert item == (key, value_of(write)), key
        self.counts["scans"] += 1

    def step(self):
        first = self.rng.randrange(len(self.writes))
        before = self.writes[first : first + 100]
        snapshot = self.store.call("lwckv_create_snapshot")["snapshot"]
        since = self.rng.random() < 0.2 and self.store.call(
            "lwckv_create_bookmark", snapshot=snapshot
        )
        self.write(self.rng.randrange(len(self.writes)) for _ in range(400))
        self.write(range(first, first + len(before), 3))
        try:
            self.check(first, before, snapshot=snapshot)
            self.store.call("lwckv_release_snapshot", snapshot=snapshot)
            self.counts["snapshots"] += 1
        except RpcError as error:
            if error.code != -errno.ETIME:
                raise
            self.counts["expired"] += 1
        self.check(first, self.writes[first : first + 100], self.rng.random() < 0.5)
        if since:
            self.check_changes(first, before, since["version"])

    def check_changes(self, first, before, since):
        bounds = {"start": key_of(first).decode(), "end": key_of(first + len(before)).decode()}
        try:
            page = self.store.call("lwckv_scan", **bounds, since=since, keys_only=True)
        except RpcError as error:
            # A full store gives its bookmarks up.
            if error.code != -errno.ESTALE:
                raise
            return
        now = self.writes[first : first + len(before)]
        changed = {first + i for i, write in enumerate(now) if write != before[i]}
        assert changed <= {int(item["key"]) for item in page["items"]}
        self.counts["increments"] += 1

    def live(self, seconds):
        """Until the daemon is killed."""
        killer = threading.Timer(seconds, self.daemon.process.kill)
        killer.start()
        try:
            while True:
                self.step()
                status = Path(f"/proc/{self.daemon.process.pid}/status").read_text()
                self.resident_mib += [int(k) / 1024 for k in re.findall(r"VmRSS:\s*(\d+)", status)]
        except RpcError as error:
            if -error.code not in (errno.ECONNRESET, errno.ECONNREFUSED):
                raise
        finally:
            killer.cancel()
        assert self.daemon.process.wait(60) == -9, self.daemon.log()
        self.daemon.kill()
        self.store = self.daemon.restart()
        self.counts["kills"] += 1
        for index, (write, reply) in list(self.flight.items()):
            found = self.store.get(key_of(index))
            took_effect = (reply and reply.done) or found == value_of(write)
            self.settle(index, write if took_effect else self.writes[index])
            assert found == value_of(self.writes[index]), index


def test_a_nearly_full_store_endures(fast_daemon):
    soak = Soak(fast_daemon)
    soak.write(soak.rng.sample(range(len(soak.writes)), len(soak.writes)))
    end = time.monotonic() + SECONDS

    # One long life, for a leak to show in.
    soak.live(SECONDS / 2)
    third = len(soak.resident_mib) // 3
    early = statistics.median(soak.resident_mib[: third + 1])
    late = statistics.median(soak.resident_mib[-third - 1 :])
    while time.monotonic() < end:
        soak.live(soak.rng.uniform(0.05, min(SECONDS / 10, 20)))

    assert soak.store.call("lwckv_verify") == {"errors": []}
    soak.check(0, soak.writes)
    print(f"\n{soak.charge / MIB:.0f} MiB live; resident {early:.1f}, then {late:.1f} MiB")
    print(dict(soak.counts))
    assert soak.charge > 0.95 * soak.most and soak.counts["snapshots"] and soak.counts["increments"]
    assert late < early + 16
