# SPDX-License-Identifier: BSD-3-Clause
"""What a database needs of a folder or of a daemon."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Record(NamedTuple):
    key: bytes
    value: bytes
    version: int
    # A Unix time in seconds, or None for never.
    expires_at: float | None


class Estimate(NamedTuple):
    bytes: int
    records: int


class Lifetime(NamedTuple):
    """The name is that of a parameter of JSON-RPC."""

    name: str
    ms: int


class Op(NamedTuple):
    """An entry of a batch. Its kind is as in JSON-RPC. A range has its end for a value."""

    kind: str
    key: bytes
    value: bytes = b""
    # A version or a delta.
    number: int = 0
    lifetime: Lifetime | None = None


class Written(NamedTuple):
    """For each entry its version, and for each add its sum."""

    versions: list[int]
    sums: list[int | None]


class Selection(NamedTuple):
    """An empty bound is none."""

    start: bytes
    end: bytes
    reverse: bool = False
    keys_only: bool = False


class Backend(Protocol):
    """Its methods raise only Error. A snapshot of 0 is the present."""

    def find(self, keys: Sequence[bytes], snapshot: int) -> list[Record | None] | None:
        """As of one moment. None if they are too many for that; one never is."""

    def page(
        self, selection: Selection, limit: int, snapshot: int, cursor: Any
    ) -> tuple[list[Record], Any]:
        """The cursor is None at the start, and after the last page."""

    def write(self, ops: Sequence[Op], sync: bool) -> Written: ...
    def estimate(self, selection: Selection) -> Estimate: ...
    def hold(self) -> int: ...
    def release(self, snapshot: int) -> None: ...
    def sync(self) -> None: ...
    def close(self) -> None: ...


def record(key: bytes, value: bytes, version: int, expires_ms: int) -> Record:
    return Record(key, value, version, expires_ms / 1000 if expires_ms else None)
