# SPDX-License-Identifier: BSD-3-Clause
"""Writes a stream of records with many batches in flight, and knows how far it has come."""

from collections import deque
from dataclasses import dataclass, field

from lwckv import batching
from lwckv.connection import Reply
from lwckv.store import EXPIRY, Store

from .records import NEVER

LANES = 8
BATCHES_IN_FLIGHT = 32
BYTES_IN_FLIGHT = 64 << 20


@dataclass
class _Batch:
    ops: list[batching.Json] = field(default_factory=list)
    keys: set[bytes] = field(default_factory=set)
    size: int = 0
    records: int = 0
    last_line: int = 0
    last_key: bytes = b""


class Loader:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Lets small writes pass a store that is just full.
        self.use_reserve = False
        # Whether a record without a time of expiry never expires, whatever its prefix says.
        self.exact = False
        self._open = _Batch()
        self._sent: deque[tuple[_Batch, Reply]] = deque()
        self._sent_keys: set[bytes] = set()
        self._lane = 0
        # Every record up to this one is acknowledged.
        self.stored_line = 0
        self.stored_key = b""
        self.stored_records = 0

    def add(self, line: int, key: bytes, value: bytes, expires: int = 0) -> None:
        """The caller has checked the sizes."""
        staged = len(value) > batching.PIECE_BYTES
        lasts = expires == NEVER or (self.exact and not expires)
        lifetime: batching.Json = (
            {"no_expiry": True} if lasts else {EXPIRY: expires} if expires else {}
        )
        ops = batching.ops_of(key, value, **lifetime)
        size = len(value) if staged else batching.op_bytes(ops[0])
        if (
            staged
            or len(self._open.ops) == batching.REQUEST_OPS
            or self._open.size + size > batching.REQUEST_BYTES
        ):
            self._send()
        # Batches in flight may land in either order, and the later line must win.
        while key in self._sent_keys:
            self._await_oldest()
        batch = self._open
        batch.keys.add(key)
        batch.records += 1
        batch.last_line, batch.last_key = line, key
        batch.ops += [] if staged else ops
        batch.size += size
        if staged:
            lane = self._next_lane()
            self._track(self._store.stage(ops, lane, use_reserve=self.use_reserve))

    def finish(self) -> None:
        self._send()
        while self._sent:
            self._await_oldest()

    def start_over(self) -> None:
        """Waits for the batches in flight, and forgets them and all before."""
        self._store.connection.run_until(lambda: all(reply.done for _, reply in self._sent))
        self._open = _Batch()
        self._sent.clear()
        self._sent_keys.clear()
        self.stored_line, self.stored_key, self.stored_records = 0, b"", 0

    def note_acknowledged(self) -> None:
        """Counts the answers that have come, up to the first that is missing or an error."""
        while self._sent and self._sent[0][1].done and not self._sent[0][1].error:
            self._await_oldest()

    def _next_lane(self) -> int:
        # Lane 0 stays free for the calls that are waited for.
        self._lane = self._lane % LANES + 1
        return self._lane

    def _send(self) -> None:
        if self._open.ops:
            lane = self._next_lane()
            self._track(self._store.send_ops(self._open.ops, lane, use_reserve=self.use_reserve))

    def _track(self, reply: Reply) -> None:
        self._sent.append((self._open, reply))
        self._sent_keys |= self._open.keys
        self._open = _Batch()
        while (
            len(self._sent) == BATCHES_IN_FLIGHT
            or sum(batch.size for batch, _ in self._sent) > BYTES_IN_FLIGHT
        ):
            self._await_oldest()

    def _await_oldest(self) -> None:
        batch, reply = self._sent[0]
        self._store.connection.result(reply)
        self._sent.popleft()
        self._sent_keys -= batch.keys
        self.stored_line, self.stored_key = batch.last_line, batch.last_key
        self.stored_records += batch.records
