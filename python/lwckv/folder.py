# SPDX-License-Identifier: BSD-3-Clause
"""A store in this process as a backend."""

import contextlib
import ctypes
import errno
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p, sizeof, string_at
from typing import Any

from . import errors, native
from .model import Estimate, Op, Record, Selection, Written, record
from .native import check

_MULTI_GET_KEYS = 256
_PAGE_BYTES_EACH = 512
_PAGE_BYTES_LEAST = 64 << 10


def _scan_opts(selection: Selection, after: bytes = b"", snapshot: int = 0) -> native.ScanOpts:
    start, end, reverse, keys_only = selection
    bounds = start, len(start), end, len(end), None, 0, after, len(after)
    return native.ScanOpts(sizeof(native.ScanOpts), *bounds, keys_only, reverse, snapshot)


def _batch_op(op: Op) -> native.BatchOp:
    made = native.BatchOp(
        native.KINDS.index(op.kind) + 1, key=op.key, key_len=len(op.key), number=op.number
    )
    if op.kind == "put":
        made.value_count, made.value = 1, ctypes.pointer(native.Iovec(op.value, len(op.value)))
    elif op.value:
        made.end, made.end_len = op.value, len(op.value)
    if op.lifetime:
        name, ms = op.lifetime
        made.lifetime = native.LIFETIMES[name] | (0 if name == "no_expiry" else ms)
    return made


class _Handle:
    """The library's close must follow every other call, whichever thread makes it."""

    def __init__(self, db: c_void_p) -> None:
        self._db: c_void_p | None = db
        self._process = os.getpid()
        self._users = 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def used(self) -> Iterator[c_void_p]:
        if self._process != os.getpid():
            # The library refuses with the reason, and a thread that is gone may have the lock.
            check(native.library().lwckv_db_sync(self._db))
        with self._changed:
            if (db := self._db) is None:
                raise errors.Closed("the database is closed")
            self._users += 1
        try:
            yield db
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()

    def close(self) -> None:
        if self._process != os.getpid():
            return
        with self._changed:
            db, self._db = self._db, None
            self._changed.wait_for(lambda: not self._users)
        check(native.library().lwckv_db_close(db))


class Folder:
    def __init__(
        self, path: bytes, create: bool, read_only: bool, buffer_bytes: int, compression: str
    ) -> None:
        if compression not in native.COMPRESSIONS:
            raise errors.InvalidArgument(f"compression is one of {', '.join(native.COMPRESSIONS)}")
        if b"\0" in path or not 0 <= buffer_bytes < 1 << 64:
            raise errors.InvalidArgument("a path has no NUL, and buffer_bytes is not negative")
        self._library, db = native.library(), c_void_p()
        codec = native.COMPRESSIONS.index(compression)
        opts = native.DbOpts(sizeof(native.DbOpts), buffer_bytes, codec, not create, read_only)
        check(self._library.lwckv_db_open(path, byref(opts), byref(db)))
        self._handle = _Handle(db)
        # Also when it is collected, and at the exit.
        self._close = weakref.finalize(self, self._handle.close)

    def _call(self, name: str, *arguments: Any) -> int:
        with self._handle.used() as db:
            return int(getattr(self._library, name)(db, *arguments))

    def find(self, keys: Sequence[bytes], snapshot: int) -> list[Record | None] | None:
        if len(keys) > _MULTI_GET_KEYS:
            return None
        asked = (native.Item(ctypes.cast(c_char_p(key), c_void_p), len(key)) for key in keys)
        items = (native.Item * len(keys))(*asked)
        opts = native.ReadOpts(sizeof(native.ReadOpts), 0, snapshot)
        try:
            check(self._call("lwckv_db_multi_get", items, c_size_t(len(keys)), byref(opts)))
            return [
                record(key, string_at(item.value, item.value_len), item.version, item.expires_at_ms)
                if item.value
                else None
                for key, item in zip(keys, items, strict=True)
            ]
        finally:
            for item in items:
                self._library.free(item.value)

    def page(
        self, selection: Selection, limit: int, snapshot: int, cursor: Any
    ) -> tuple[list[Record], Any]:
        items, opts = (native.Item * limit)(), _scan_opts(selection, cursor or b"", snapshot)
        result = native.Result(size=max(limit * _PAGE_BYTES_EACH, _PAGE_BYTES_LEAST))
        code, room = -errno.E2BIG, 0
        while code == -errno.E2BIG and result.size > room:
            buffer = ctypes.create_string_buffer(room := result.size)
            code = self._call(
                "lwckv_db_scan", items, limit, buffer, c_size_t(room), byref(opts), byref(result)
            )
        check(code)
        found = [
            record(
                string_at(item.key, item.key_len),
                string_at(item.value, item.value_len) if item.value else b"",
                item.version,
                item.expires_at_ms,
            )
            for item in items[: result.count]
        ]
        return found, found[-1].key if result.more else None

    def write(self, ops: Sequence[Op], sync: bool) -> Written:
        entries, result = (native.EntryResult * len(ops))(), native.Result()
        made = (native.BatchOp * len(ops))(*map(_batch_op, ops))
        opts = native.WriteOpts(sizeof(native.WriteOpts), not sync, 0, entries)
        code = self._call(
            "lwckv_db_write_batch", made, c_size_t(len(ops)), byref(opts), byref(result)
        )
        if code == -errno.ECANCELED:
            raise errors.CheckFailed(result.entry, result.version or None)
        check(code)
        sums = [
            each.number if op.kind == "add" else None for op, each in zip(ops, entries, strict=True)
        ]
        return Written([each.version for each in entries], sums)

    def estimate(self, selection: Selection) -> Estimate:
        size, records = c_uint64(), c_uint64()
        check(
            self._call(
                "lwckv_db_estimate", byref(_scan_opts(selection)), byref(size), byref(records)
            )
        )
        return Estimate(size.value, records.value)

    def hold(self) -> int:
        check(self._call("lwckv_db_create_snapshot", byref(snapshot := c_uint64())))
        return snapshot.value

    def release(self, snapshot: int) -> None:
        check(self._call("lwckv_db_release_snapshot", c_uint64(snapshot)))

    def sync(self) -> None:
        check(self._call("lwckv_db_sync"))

    def close(self) -> None:
        self._close()
