# SPDX-License-Identifier: BSD-3-Clause
"""One store of a daemon, with keys and values as bytes."""

import binascii
import errno
import time
from collections.abc import Iterator, Sequence
from typing import Any

from . import batching
from .connection import Connection, Reply, RpcError
from .encoding import to_base64

SCAN_PAGE_RECORDS = 10000


class Store:
    def __init__(self, connection: Connection, name: str) -> None:
        """Waits while the store recovers."""
        self.connection = connection
        self.name = name
        while True:
            self.info: dict[str, Any] = self.call("lwckv_get_stores")[0]
            if self.info["state"] != "recovering":
                break
            time.sleep(0.05)

    def call(self, method: str, **params: Any) -> Any:
        return self.connection.call(method, {"name": self.name, **params})

    def check(self, key: bytes, value: bytes | None) -> None:
        """Raises ValueError for a write that the store would refuse for its size."""
        batching.check_key(key)
        limit = self.info["max_value_bytes"]
        if value is not None and 0 < limit < len(value):
            raise ValueError(f"the value has more than max_value_bytes, which is {limit}")

    def send_ops(self, ops: list[batching.Json], lane: int = 0) -> Reply:
        """Starts a batch that fits in one request."""
        params = {"name": self.name, "ops": ops, "encoding": "base64"}
        return self.connection.send("lwckv_write_batch", params, lane)

    def send_staged(self, writes: Sequence[batching.Write], lane: int = 0) -> Reply:
        """Starts a batch of any size. If an add fails, the commit reports it."""
        batch = self.call("lwckv_open_batch")["batch"]
        for method, params in batching.staged_calls(self.name, batch, writes):
            self.connection.send(method, params, lane)
        return self.connection.send("lwckv_commit_batch", {"name": self.name, "batch": batch}, lane)

    def write(self, key: bytes, value: bytes | None) -> int:
        """Puts, or with None deletes. Returns the version."""
        self.check(key, value)
        ops = batching.ops_of(key, value)
        reply = self.send_ops(ops) if len(ops) == 1 else self.send_staged([(key, value)])
        return int(self.connection.result(reply)["version"])

    def get(self, key: bytes) -> bytes | None:
        batching.check_key(key)
        try:
            result = self.call("lwckv_get", key=to_base64(key), encoding="base64")
        except RpcError as error:
            if error.code == -errno.ENOENT:
                return None
            raise
        return binascii.a2b_base64(result["value"])

    def scan(
        self, *, limit: int | None = None, keys_only: bool = False, **bounds: bytes
    ) -> Iterator[tuple[bytes, bytes]]:
        """The bounds are start, end and prefix. Each page is asked for before the last is used."""
        params: batching.Json = {"name": self.name, "encoding": "base64", "keys_only": keys_only}
        for name, bound in bounds.items():
            if bound:
                batching.check_key(bound)
                params[name] = to_base64(bound)

        def ask() -> Reply:
            count = SCAN_PAGE_RECORDS if limit is None else min(limit, SCAN_PAGE_RECORDS)
            return self.connection.send("lwckv_scan", {**params, "limit": count})

        reply = ask() if limit != 0 else None
        while reply:
            page = self.connection.result(reply)
            limit = None if limit is None else limit - len(page["items"])
            params["cursor"] = page.get("cursor")
            reply = ask() if "cursor" in page and limit != 0 else None
            for item in page["items"]:
                yield binascii.a2b_base64(item["key"]), binascii.a2b_base64(item.get("value", ""))
