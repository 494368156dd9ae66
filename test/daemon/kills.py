"""kill -9 at random moments under load."""

import errno
import os
import random
import threading
from collections import deque

from lwckv import batching
from lwckv.connection import RpcError

GROUPS = 1500
MEMBERS = 6
LANES = 8
SPARE_KILLS = 10


def batch_of(group, turn):
    """A group's keys lie all over the key space. One is deleted, and the others name the turn."""
    size = random.Random(turn).choice([10, 300, 3000, 3000])
    for member in range(MEMBERS):
        key = b"%08x/%d" % ((group * MEMBERS + member) * 2654435761 % 2**32, group)
        yield key, None if member == turn % MEMBERS else (b"%d;" % turn * size)[:size]


def load(store, rng, turn, sent, acknowledged):
    """Runs until the daemon dies. A group has one batch in flight at a time."""
    flight = deque()
    try:
        while True:
            group = rng.randrange(GROUPS)
            if sent.get(group) == acknowledged.get(group):
                turn += 1
                ops = [op for write in batch_of(group, turn) for op in batching.ops_of(*write)]
                sent[group] = turn
                flight.append((group, store.send_ops(ops, turn % LANES)))
            if len(flight) == 3 * LANES:
                store.connection.result(flight[0][1])
                group, _ = flight.popleft()
                acknowledged[group] = sent[group]
    except RpcError as error:
        if -error.code not in (errno.ECONNRESET, errno.ECONNREFUSED):
            raise
    for group, reply in flight:
        if reply.done:
            assert reply.error is None
            acknowledged[group] = sent[group]
    return turn


def contents_of(group, turn):
    return {key: value for key, value in batch_of(group, turn) if value} if turn else {}


def kill_under_load(daemon, store, kills, seconds, flush=False):
    """The kills go on, past their number, until the store has a segment on its drive.

    With `flush`, each load starts with one, so that a slow machine's kills meet jobs too.
    """
    rng = random.Random(int(os.environ.get("LWCKV_SEED", 1)))
    acknowledged, turn, unacknowledged = {}, 0, 0
    killed = segments = 0
    while killed < kills or segments == 0:
        assert killed < kills + SPARE_KILLS, "no flush has ended before its kill"
        killed += 1
        sent = dict(acknowledged)
        killer = threading.Timer(rng.uniform(seconds / 30, seconds), daemon.process.kill)
        if flush:
            store.connection.send("lwckv_flush", {"name": "default"})
        killer.start()
        turn = load(store, rng, turn, sent, acknowledged)
        killer.join()
        daemon.kill()
        store = daemon.restart()
        found = {group: {} for group in range(GROUPS)}
        for key, value in store.scan():
            found[int(key.split(b"/")[1])][key] = value
        for group, contents in found.items():
            unacknowledged += sent.get(group) != acknowledged.get(group)
            if contents != contents_of(group, acknowledged.get(group)):
                assert contents == contents_of(group, sent.get(group)), f"group {group}"
                acknowledged[group] = sent[group]
        stats = store.call("lwckv_get_stats")
        assert stats["device_errors"] == 0, f"{stats}\n{daemon.log()}"
        segments = stats["segments"]
    assert unacknowledged > kills, "the kills came with nothing in flight"
