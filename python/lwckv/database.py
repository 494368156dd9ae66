# SPDX-License-Identifier: BSD-3-Clause
"""The one interface, for a folder and for a daemon."""

import contextlib
import math
from collections import deque
from collections.abc import (
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    Sequence,
    ValuesView,
)
from datetime import datetime, timedelta
from typing import Any, Self

from . import errors, ranges
from .batching import KEY_BYTES_MAX
from .model import Backend, Estimate, Lifetime, Op, Record, Selection

# Text stands for its UTF-8. What comes back is always bytes.
Data = bytes | bytearray | memoryview | str
# Seconds; math.inf is never, whatever the key's prefix says.
Duration = float | timedelta | None
# A Unix time in seconds.
Moment = float | datetime | None

_FIRST_PAGE_RECORDS = 128
_PAGE_RECORDS = 4096
_TIME_MS_MAX = (1 << 47) - 1
_YEAR_2001 = 978_307_200
_NEVER = Lifetime("no_expiry", True)


def _bytes(data: Data) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview | str):
        raise TypeError(f"keys and values are bytes or str, and not {type(data).__name__}")
    return data.encode() if isinstance(data, str) else bytes(data)


def _key(data: Data, least: int = 1) -> bytes:
    if not least <= len(key := _bytes(data)) <= KEY_BYTES_MAX:
        kind = errors.TooLarge if key else errors.InvalidArgument
        raise kind(f"a key has {len(key)} bytes: keys are 1 to {KEY_BYTES_MAX} bytes")
    return key


def _range(start: Data, end: Data, prefix: Data) -> tuple[bytes, bytes]:
    return ranges.key_range(_key(start, 0), _key(end, 0), _key(prefix, 0))


def _range_to_write(start: Data, end: Data, prefix: Data) -> tuple[bytes, bytes]:
    if end and _bytes(start) > _bytes(end):
        raise errors.InvalidArgument("the start is above the end")
    return _range(start, end, prefix)


def _lifetime(ttl: Duration, expires_at: Moment) -> Lifetime | None:
    if ttl is not None and expires_at is not None:
        raise errors.InvalidArgument("give ttl or expires_at, and not both")
    if ttl is not None:
        name, seconds = "ttl_ms", ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    elif expires_at is not None:
        name = "expires_at_ms"
        seconds = expires_at.timestamp() if isinstance(expires_at, datetime) else expires_at
        if seconds < _YEAR_2001:
            raise errors.InvalidArgument("expires_at is before 2001: a duration is given as ttl")
    else:
        return None
    if seconds == math.inf:
        return _NEVER
    if not seconds > 0:
        raise errors.InvalidArgument("a ttl or a time of expiry is above 0")
    if seconds * 1000 > _TIME_MS_MAX:
        raise errors.TooLarge("that is after the year 6429: times are in seconds")
    return Lifetime(name, max(round(seconds * 1000), 1))


def _integer(number: int, least: int, below: int, what: str) -> int:
    if not isinstance(number, int):
        raise TypeError(f"a {what} is an int, and not {type(number).__name__}")
    if not least <= number < below:
        raise errors.InvalidArgument(f"a {what} is from {least} to {below - 1}")
    return number


class _Session:
    """What a database, its snapshots and its scans share."""

    def __init__(self, backend: Backend) -> None:
        self._backend: Backend | None = backend
        # The collector may run anywhere, so it leaves its snapshots to the next call.
        self.abandoned: deque[int] = deque()
        self._held: set[int] = set()

    def backend(self) -> Backend:
        if (backend := self._backend) is None:
            raise errors.Closed("the database is closed")
        while self.abandoned:
            with contextlib.suppress(errors.Error, IndexError, KeyError):
                self._held.remove(snapshot := self.abandoned.popleft())
                backend.release(snapshot)
        return backend

    def hold(self) -> int:
        self._held.add(snapshot := self.backend().hold())
        return snapshot

    def release(self, snapshot: int) -> None:
        self.abandoned.append(snapshot)
        with contextlib.suppress(errors.Closed):
            self.backend()

    def close(self) -> None:
        if self._backend is not None:
            self.abandoned.extend(self._held.copy())
            backend, self._backend = self.backend(), None
            backend.close()


class _Items(ItemsView[bytes, bytes]):
    _mapping: "View"

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._mapping.scan()


class _Values(ValuesView[bytes]):
    _mapping: "View"

    def __iter__(self) -> Iterator[bytes]:
        return (value for _, value in self._mapping.scan())


class View(Mapping[bytes, bytes]):
    """The reads. len() counts the keys, so it takes as long as a scan; estimate() does not."""

    def __init__(self, session: _Session, snapshot: int = 0) -> None:
        self._session = session
        self._snapshot = snapshot

    def _find(self, keys: Sequence[bytes], snapshot: int) -> list[Record | None]:
        if (found := self._session.backend().find(keys, snapshot)) is not None:
            return found
        if not snapshot:
            with Snapshot(self._session) as moment:
                return self._find(keys, moment._snapshot)
        half = len(keys) // 2
        return self._find(keys[:half], snapshot) + self._find(keys[half:], snapshot)

    def record(self, key: Data) -> Record | None:
        """With its version and its time of expiry."""
        return self._find([_key(key)], self._snapshot)[0]

    def get(self, key: Data, default: Any = None) -> Any:
        found = self.record(key)
        return default if found is None else found.value

    def get_many(self, keys: Iterable[Data]) -> list[bytes | None]:
        """As of one moment."""
        if isinstance(keys, str | bytes):
            raise TypeError("get_many() takes a list of keys")
        found = self._find([_key(key) for key in keys], self._snapshot)
        return [None if each is None else each.value for each in found]

    def __getitem__(self, key: Data) -> bytes:
        if (found := self.record(key)) is None:
            raise errors.NotFound(key)
        return found.value

    def __contains__(self, key: Any) -> bool:
        return 0 < len(_bytes(key)) <= KEY_BYTES_MAX and self.record(key) is not None

    def _pages(self, selection: Selection, left: int) -> Iterator[Record]:
        snapshot, cursor, size = self._snapshot, None, _FIRST_PAGE_RECORDS
        try:
            while left > 0:
                page, after = self._session.backend().page(
                    selection, min(left, size), snapshot, cursor
                )
                if after is not None and len(page) < left and not snapshot:
                    # Snapshots are few, so only what one page cannot answer takes one.
                    snapshot = self._session.hold()
                    continue
                yield from page
                left = 0 if after is None else left - len(page)
                cursor, size = after, min(4 * size, _PAGE_RECORDS)
        except GeneratorExit:
            if snapshot != self._snapshot:
                self._session.abandoned.append(snapshot)
            snapshot = self._snapshot
            raise
        finally:
            if snapshot != self._snapshot:
                self._session.release(snapshot)

    def records(
        self,
        start: Data = b"",
        end: Data = b"",
        *,
        prefix: Data = b"",
        reverse: bool = False,
        limit: int | None = None,
        keys_only: bool = False,
    ) -> Iterator[Record]:
        """From `start` to below `end`, page by page, as they were when the first was taken."""
        left = (1 << 63) - 1 if limit is None else _integer(limit, 0, 1 << 63, "limit")
        return self._pages(Selection(*_range(start, end, prefix), reverse, keys_only), left)

    def scan(
        self,
        start: Data = b"",
        end: Data = b"",
        *,
        prefix: Data = b"",
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[tuple[bytes, bytes]]:
        """The same, as keys and values."""
        found = self.records(start, end, prefix=prefix, reverse=reverse, limit=limit)
        return ((each.key, each.value) for each in found)

    def __iter__(self) -> Iterator[bytes]:
        return (each.key for each in self.records(keys_only=True))

    def __reversed__(self) -> Iterator[bytes]:
        return (each.key for each in self.records(keys_only=True, reverse=True))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(self.records(limit=1, keys_only=True))

    def items(self) -> ItemsView[bytes, bytes]:
        return _Items(self)

    def values(self) -> ValuesView[bytes]:
        return _Values(self)


class Snapshot(View):
    """The store as it was. It ends early only if a write would fail for what it keeps."""

    def __init__(self, session: _Session) -> None:
        self._snapshot = 0
        super().__init__(session, session.hold())

    def close(self) -> None:
        self._session.release(self._snapshot)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._snapshot:
            self._session.abandoned.append(self._snapshot)


class Batch:
    """Writes that take effect all or none. A `with` block commits it, unless that raises."""

    def __init__(self, session: _Session, sync: bool) -> None:
        self._session = session
        self._sync = sync
        self._ops: list[Op] = []
        self._failed = False
        # After the commit, for each entry: its version, and the sum of an add.
        self.versions: list[int] = []
        self.sums: list[int | None] = []

    def _with(self, op: Op) -> Self:
        self._ops.append(op)
        return self

    def put(
        self, key: Data, value: Data, *, ttl: Duration = None, expires_at: Moment = None
    ) -> Self:
        return self._with(Op("put", _key(key), _bytes(value), 0, _lifetime(ttl, expires_at)))

    def delete(self, key: Data) -> Self:
        return self._with(Op("delete", _key(key)))

    def delete_range(self, start: Data = b"", end: Data = b"", *, prefix: Data = b"") -> Self:
        """It needs an end or a prefix, so that a variable that is empty cannot widen it."""
        if not end and not prefix:
            raise errors.InvalidArgument(
                "delete_range() needs an end or a prefix; clear() deletes all"
            )
        start, end = _range_to_write(start, end, prefix)
        return self._with(Op("delete_range", start, end or ranges.ABOVE_ALL_KEYS))

    def add(
        self, key: Data, delta: int = 1, *, ttl: Duration = None, expires_at: Moment = None
    ) -> Self:
        delta = _integer(delta, -(1 << 63), 1 << 63, "delta")
        return self._with(Op("add", _key(key), b"", delta, _lifetime(ttl, expires_at)))

    def expire(self, key: Data, ttl: Duration = None, *, expires_at: Moment = None) -> Self:
        return self._with(Op("expire", _key(key), b"", 0, _lifetime(ttl, expires_at) or _NEVER))

    def check(self, key: Data, version: int) -> Self:
        """That the key had this version before the batch, or for 0 was absent."""
        return self._with(Op("check", _key(key), b"", _integer(version, 0, 1 << 64, "version")))

    def check_exists(self, key: Data) -> Self:
        return self._with(Op("check_exists", _key(key)))

    def check_empty(self, start: Data = b"", end: Data = b"", *, prefix: Data = b"") -> Self:
        return self._with(Op("check_empty", *_range_to_write(start, end, prefix)))

    def __setitem__(self, key: Data, value: Data) -> None:
        self.put(key, value)

    def __delitem__(self, key: Data) -> None:
        self.delete(key)

    def commit(self) -> Self:
        """After an error it keeps its entries for another commit(), which only you can call."""
        if self._ops:
            self._failed = True
            self.versions, self.sums = self._session.backend().write(self._ops, self._sync)
        self._ops, self._failed = [], False
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and not self._failed:
            self.commit()


_ABSENT: Any = object()


class Database(View, MutableMapping[bytes, bytes]):
    """Any thread may use it. A write that returns is durable, unless it has sync=False."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(_Session(backend))

    def batch(self, *, sync: bool = True) -> Batch:
        return Batch(self._session, sync)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._session)

    def put(
        self,
        key: Data,
        value: Data,
        *,
        ttl: Duration = None,
        expires_at: Moment = None,
        if_version: int | None = None,
        sync: bool = True,
    ) -> int:
        """Returns its version. An `if_version` of 0 is for a key that is absent."""
        batch = self.batch(sync=sync)
        if if_version is not None:
            batch.check(key, if_version)
        return batch.put(key, value, ttl=ttl, expires_at=expires_at).commit().versions[-1]

    def delete(self, key: Data, *, sync: bool = True) -> None:
        """Unlike `del`, it takes an absent key too."""
        self.batch(sync=sync).delete(key).commit()

    def delete_range(self, start: Data = b"", end: Data = b"", *, prefix: Data = b"") -> None:
        self.batch().delete_range(start, end, prefix=prefix).commit()

    def add(
        self,
        key: Data,
        delta: int = 1,
        *,
        ttl: Duration = None,
        expires_at: Moment = None,
        sync: bool = True,
    ) -> int:
        """Returns the sum. The lifetime is for a new counter."""
        return (
            self.batch(sync=sync).add(key, delta, ttl=ttl, expires_at=expires_at).commit().sums[0]
            or 0
        )

    def expire(self, key: Data, ttl: Duration = None, *, expires_at: Moment = None) -> None:
        """With neither, it never does."""
        self.batch().expire(key, ttl, expires_at=expires_at).commit()

    def estimate(self, start: Data = b"", end: Data = b"", *, prefix: Data = b"") -> Estimate:
        return self._session.backend().estimate(Selection(*_range(start, end, prefix)))

    def __setitem__(self, key: Data, value: Data) -> None:
        self.put(key, value)

    def __delitem__(self, key: Data) -> None:
        try:
            self.batch().check_exists(key).delete(key).commit()
        except errors.CheckFailed:
            raise errors.NotFound(key) from None

    def pop(self, key: Data, default: Any = _ABSENT) -> Any:
        """Of several callers, one gets the value."""
        while found := self.record(key):
            with contextlib.suppress(errors.CheckFailed):
                self.batch().check(key, found.version).delete(key).commit()
                return found.value
        if default is _ABSENT:
            raise errors.NotFound(key)
        return default

    def popitem(self) -> tuple[bytes, bytes]:
        """The first in key order, and atomic like pop()."""
        while found := next(self.records(limit=1), None):
            with contextlib.suppress(errors.CheckFailed):
                self.batch().check(found.key, found.version).delete(found.key).commit()
                return found.key, found.value
        raise errors.NotFound("the store is empty")

    def setdefault(self, key: Data, default: Data = b"") -> bytes:
        while (found := self.record(key)) is None:
            with contextlib.suppress(errors.CheckFailed):
                self.put(key, default, if_version=0)
                return _bytes(default)
        return found.value

    def clear(self) -> None:
        self._session.backend().write([Op("delete_range", b"", ranges.ABOVE_ALL_KEYS)], True)

    def sync(self) -> None:
        """Makes the writes with sync=False durable."""
        self._session.backend().sync()

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
