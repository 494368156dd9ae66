# SPDX-License-Identifier: BSD-3-Clause
"""One store of a daemon, with keys and values as bytes."""

import binascii
import errno
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from . import batching, ranges
from .connection import Connection, Reply, RpcError
from .encoding import to_base64
from .ranges import ABOVE_ALL_KEYS, Range

EXPIRY = "expires_at_ms"
SCAN_PAGE_RECORDS = 10000
ZONE_PAGE = 4096
# The daemon drops a staged batch after a minute, so by then there is room for another.
STAGING_WAIT_SECONDS = 65
# A scan's errors for damage, and for a failed read.
UNREAD = (-errno.EBADMSG, -errno.EIO)

# Takes a range that a scan has gone past, maybe more than once.
Lost = Callable[[Range], object]


class Row(NamedTuple):
    """A record of a store. In a scan of changes, a value of None is a delete."""

    key: bytes
    value: bytes | None
    expires: int = 0


def _key(item: batching.Json) -> bytes:
    return binascii.a2b_base64(item["key"])


class Store:
    def __init__(self, connection: Connection, name: str, wait: bool = True) -> None:
        """With `wait`, waits while the store recovers."""
        self.connection = connection
        self.name = name
        while True:
            self.info: dict[str, Any] = self.call("lwckv_get_stores")[0]
            if not wait or self.info["state"] != "recovering":
                break
            time.sleep(0.05)

    def call(self, method: str, **params: Any) -> Any:
        return self.connection.call(method, {"name": self.name, **params})

    def check(self, key: bytes, value: bytes | None) -> None:
        """Raises ValueError for a write that the store would refuse for its size."""
        batching.check_key(key)
        batching.check_value(len(value or b""), self.info["max_value_bytes"])

    def send_ops(self, ops: list[batching.Json], lane: int = 0, **flags: bool) -> Reply:
        """Starts a batch that fits in one request."""
        params = {"name": self.name, "ops": ops, "encoding": "base64", **flags}
        return self.connection.send("lwckv_write_batch", params, lane)

    def send_staged(self, writes: Iterable[batching.Write], lane: int = 0) -> Reply:
        return self.stage([op for write in writes for op in batching.ops_of(*write)], lane)

    def stage(self, ops: list[batching.Json], lane: int = 0, **flags: bool) -> Reply:
        """Starts a batch of any size. If an add fails, the commit reports it."""
        outcome = Reply()
        deadline = time.monotonic() + STAGING_WAIT_SECONDS

        def begin() -> None:
            self.connection.send("lwckv_open_batch", {"name": self.name}, lane).then = fill

        def fill(opened: Reply) -> None:
            if not opened.error:
                params = {"name": self.name, "batch": opened.value["batch"]}
                for add in batching.staged_calls(self.name, params["batch"], ops):
                    self.connection.send(*add, lane)
                self.connection.send("lwckv_commit_batch", params | flags, lane).then = finish
            elif opened.error.code == -errno.ENOMEM and time.monotonic() < deadline:
                begin()
            else:
                finish(opened)

        def finish(last: Reply) -> None:
            outcome.done, outcome.value, outcome.error = True, last.value, last.error

        begin()
        return outcome

    def apply(self, ops: list[batching.Json], **flags: bool) -> batching.Json:
        """Entries in base64, of any size."""
        fits = len(ops) <= batching.REQUEST_OPS and all(op["op"] != "append" for op in ops)
        fits = fits and sum(map(batching.op_bytes, ops)) <= batching.REQUEST_BYTES
        send = self.send_ops if fits else self.stage
        result: batching.Json = self.connection.result(send(ops, 0, **flags))
        return result

    def write(self, key: bytes, value: bytes | None) -> int:
        """Puts, or with None deletes. Returns the version."""
        self.check(key, value)
        return int(self.apply(batching.ops_of(key, value))["version"])

    def delete_range(self, start: bytes, end: bytes) -> int:
        """An empty end is no bound. Returns the version."""
        end = end or ABOVE_ALL_KEYS
        ops = [{"op": "delete_range", "start": to_base64(start), "end": to_base64(end)}]
        return int(self.apply(ops)["version"])

    def find(self, key: bytes, **options: int) -> batching.Json | None:
        """The daemon's answer to a get. The options are offset, length and snapshot."""
        batching.check_key(key)
        try:
            return dict(self.call("lwckv_get", key=to_base64(key), encoding="base64", **options))
        except RpcError as error:
            if error.code == -errno.ENOENT:
                return None
            raise

    def get(self, key: bytes, **options: int) -> bytes | None:
        found = self.find(key, **options)
        return None if found is None else binascii.a2b_base64(found["value"])

    def _items(
        self, params: batching.Json, limit: int | None, lost: Lost | None
    ) -> Iterator[batching.Json]:
        """Reads one page ahead. A folder is an item that has only a key."""
        params = {"name": self.name, "encoding": "base64", **params}
        if lost:
            params["skip_lost"] = True

        def ask() -> Reply:
            count = SCAN_PAGE_RECORDS if limit is None else min(limit, SCAN_PAGE_RECORDS)
            return self.connection.send("lwckv_scan", {**params, "limit": count})

        reply = ask() if limit != 0 else None
        while reply:
            page = self.connection.result(reply)
            items = page["items"]
            if folders := [{"key": key} for key in page.get("prefixes", [])]:
                items = sorted(items + folders, key=_key, reverse="reverse" in params)
            limit = None if limit is None else limit - len(items)
            params["cursor"] = page.get("cursor")
            reply = ask() if "cursor" in page and limit != 0 else None
            if lost:
                for fields in page.get("lost", []):
                    lost(ranges.of_json(fields, "base64"))
            yield from items

    def rows(
        self,
        start: bytes = b"",
        end: bytes = b"",
        prefix: bytes = b"",
        *,
        delimiter: bytes = b"",
        limit: int | None = None,
        lost: Lost | None = None,
        **options: int,
    ) -> Iterator[Row]:
        """The options are keys_only, reverse, snapshot and since. With `lost`, it goes past damage.

        A folder, like a deleted key, has the value None.
        """
        params: batching.Json = {name: each for name, each in options.items() if each is not False}
        bounds = {"start": start, "end": end, "prefix": prefix, "delimiter": delimiter}
        for name, bound in bounds.items():
            if bound:
                batching.check_key(bound, name)
                params[name] = to_base64(bound)
        for item in self._items(params, limit, lost):
            value = binascii.a2b_base64(item.get("value", "")) if "size" in item else None
            yield Row(_key(item), value, item.get(EXPIRY, 0))

    def scan(self, *bounds: bytes, **options: Any) -> Iterator[tuple[bytes, bytes]]:
        return ((row.key, row.value or b"") for row in self.rows(*bounds, **options))

    def _within(
        self, span: Range, params: batching.Json, limit: int | None, lost: Lost | None
    ) -> Iterator[tuple[bytes, batching.Json]]:
        """A bound may be longer than a key."""
        params = params | {"start": to_base64(span.start[: batching.KEY_BYTES_MAX])}
        if len(span.end) <= batching.KEY_BYTES_MAX:
            params["end"] = to_base64(span.end)
        for item in self._items(params, limit if span.start < span.end else 0, lost):
            if (key := _key(item)) >= span.end:
                return
            if key >= span.start:
                yield key, item

    def rows_within(self, span: Range, lost: Lost | None, **options: int) -> Iterator[Row]:
        for key, item in self._within(span, options, None, lost):
            value = binascii.a2b_base64(item["value"]) if "value" in item else None
            yield Row(key, value, item.get(EXPIRY, 0))

    def sizes(
        self, span: Range, limit: int | None = None, lost: Lost | None = None
    ) -> Iterator[tuple[bytes, int]]:
        """Each key with the size of its value."""
        for key, item in self._within(span, {"keys_only": True}, limit, lost):
            yield key, item["size"]

    def prefixes(self) -> dict[bytes, dict[str, int]]:
        """Each with its quota_bytes and default_ttl_ms, where it has them."""
        listed = self.call("lwckv_get_prefixes", encoding="hex")
        return {bytes.fromhex(each.pop("prefix")): each for each in listed}

    def set_prefix(self, prefix: bytes, policy: dict[str, int]) -> None:
        self.call("lwckv_set_prefix", prefix=prefix.hex(), encoding="hex", **policy)

    def zones(self) -> Iterator[batching.Json]:
        page: batching.Json = {"next": 0}
        while "next" in page:
            page = self.call("lwckv_get_zones", first=page["next"], limit=ZONE_PAGE)
            yield from page["zones"]
