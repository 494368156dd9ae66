# SPDX-License-Identifier: BSD-3-Clause
"""A daemon's store as a backend."""

import binascii
import contextlib
import errno
import os
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from . import batching, errors
from .batching import Json
from .connection import Connection, RpcError
from .encoding import to_base64
from .model import Estimate, Op, Record, Selection, Written, record
from .store import EXPIRY, Store

DEFAULT_SOCKET = "/var/tmp/spdk.sock"
# So that the snapshots of a program that was killed end. Each use renews it.
LEASE_SECONDS = 3600
_MULTI_GET_KEYS = 256


def default_socket() -> str:
    return os.environ.get("LWCKV_SOCKET", DEFAULT_SOCKET)


def _entries(op: Op) -> list[Json]:
    lifetime: Json = dict([op.lifetime] if op.lifetime else [])
    if op.kind == "put":
        return batching.ops_of(op.key, op.value, **lifetime)
    if op.kind in ("delete_range", "check_empty"):
        return [{"op": op.kind, "start": to_base64(op.key), "end": to_base64(op.value)}]
    number = {"add": {"delta": op.number}, "check": {"version": op.number}}.get(op.kind, {})
    return [{"op": op.kind, "key": to_base64(op.key), **number, **lifetime}]


def _record(key: bytes, item: Json) -> Record:
    return record(
        key, binascii.a2b_base64(item.get("value", "")), item["version"], item.get(EXPIRY, 0)
    )


def _bounds(selection: Selection) -> Json:
    return {
        "start": to_base64(selection.start),
        "end": to_base64(selection.end),
        "encoding": "base64",
    }


class Remote:
    """Each call takes a connection for itself, so threads overlap theirs."""

    def __init__(self, path: str, name: str, timeout: float | None) -> None:
        self._path, self._name, self._timeout = os.path.abspath(path), name, timeout
        self._idle: deque[Store] = deque()
        self._process = os.getpid()
        with self._store():
            pass

    @contextlib.contextmanager
    def _store(self) -> Iterator[Store]:
        if self._process != os.getpid():
            self.close()
            self._process = os.getpid()
        store: Store | None = None
        with contextlib.suppress(IndexError):
            store = self._idle.pop()
        connection = store.connection if store else Connection(self._path, self._timeout)
        reusable = False
        try:
            yield (store := store or Store(connection, self._name))
            reusable = True
        except RpcError as error:
            failure = errors.of_code(error.code, str(error))
            reusable = not isinstance(failure, errors.Unavailable)
            raise failure from None
        finally:
            # After an interruption it may be in the middle of a request.
            if store and reusable:
                self._idle.append(store)
            else:
                connection.close()

    def _call(self, method: str, **params: Any) -> Any:
        with self._store() as store:
            return store.call(method, **params)

    def find(self, keys: Sequence[bytes], snapshot: int) -> list[Record | None] | None:
        names = [to_base64(key) for key in keys]
        if (
            len(keys) > _MULTI_GET_KEYS
            or sum(len(name) + 3 for name in names) > batching.REQUEST_BYTES
        ):
            return None
        try:
            if len(keys) == 1:
                found = [
                    self._call("lwckv_get", key=names[0], encoding="base64", snapshot=snapshot)
                ]
            else:
                found = self._call(
                    "lwckv_multi_get", keys=names, encoding="base64", snapshot=snapshot
                )
        except errors.Error as error:
            if error.errno != (errno.ENOENT if len(keys) == 1 else errno.E2BIG):
                raise
            return [None] if len(keys) == 1 else None
        return [item and _record(key, item) for key, item in zip(keys, found, strict=True)]

    def page(
        self, selection: Selection, limit: int, snapshot: int, cursor: Any
    ) -> tuple[list[Record], Any]:
        options = {"reverse": selection.reverse, "keys_only": selection.keys_only, "cursor": cursor}
        page = self._call(
            "lwckv_scan", **_bounds(selection), **options, limit=limit, snapshot=snapshot
        )
        return [
            _record(binascii.a2b_base64(item["key"]), item) for item in page["items"]
        ], page.get("cursor")

    def write(self, ops: Sequence[Op], sync: bool) -> Written:
        with self._store() as store:
            entries = [entry for op in ops for entry in _entries(op)]
            result = store.apply(entries, nosync=not sync, explain=True)
        if failed := result.get("failed_check"):
            raise errors.CheckFailed(failed["entry"], failed.get("version"))
        return Written(result["versions"], result.get("values") or [None] * len(ops))

    def estimate(self, selection: Selection) -> Estimate:
        found = self._call("lwckv_estimate", **_bounds(selection))
        return Estimate(found["bytes"], found["records"])

    def hold(self) -> int:
        return int(self._call("lwckv_create_snapshot", lease_sec=LEASE_SECONDS)["snapshot"])

    def release(self, snapshot: int) -> None:
        self._call("lwckv_release_snapshot", snapshot=snapshot)

    def sync(self) -> None:
        self._call("lwckv_sync")

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().connection.close()
