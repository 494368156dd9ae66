# SPDX-License-Identifier: BSD-3-Clause
"""The markers that make an export a backup: its header, its prefixes, its lost ranges and its
trailer. An increment also has the keys and the ranges that were deleted.

The trailer's checksum covers the other markers and the records. It is of their contents and not of
their text, so it holds when only line ends have changed. In format 1 it left the header out, and
the header had only the store's name and the version.
"""

import hashlib
import json
import os
import struct
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from lwckv import ranges
from lwckv.batching import Json
from lwckv.encoding import quoted
from lwckv.ranges import Range

from .records import BadLine, Item, Marker, Record

BEGIN = "lwckv_backup"
LOST = "lwckv_backup_lost"
END = "lwckv_backup_end"
PREFIX = "lwckv_backup_prefix"
DELETE = "lwckv_backup_delete"
# What the earlier links have in this range is gone.
ERASE = "lwckv_backup_erase"
MARKERS = (BEGIN, LOST, PREFIX, DELETE, ERASE, END)
FORMAT = 2
BOUNDS = ("start", "end", "prefix")

POLICY = ("quota_bytes", "default_ttl_ms")
# As a record's time of expiry: it stands for a delete.
DELETED = (1 << 64) - 1

_NO_KEY = 0xFFFFFFFF
_EXPIRY = 0xFFFFFFFE
_TRAILER_REACH_BYTES = 1024


def as_text(fields: Json) -> dict[str, str]:
    """A marker as CSV and TSV carry it."""
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in fields.items()
    }


class Tally:
    def __init__(self) -> None:
        self.records = 0
        self._hash = hashlib.sha256()

    def add(self, key: bytes, value: bytes, expires: int) -> None:
        self.records += 1
        if expires:
            self._hash.update(struct.pack("<IQ", _EXPIRY, expires))
        self._hash.update(struct.pack("<II", len(key), len(value)) + key)
        self._hash.update(value)

    def add_marker(self, fields: Json) -> None:
        text = json.dumps(as_text(fields), sort_keys=True).encode()
        self._hash.update(struct.pack("<II", _NO_KEY, len(text)) + text)

    def trailer(self) -> Json:
        return {END: FORMAT, "records": self.records, "sha256": self._hash.hexdigest()}


def header(info: Json, options: Json, version: int, bounds: list[bytes]) -> Json:
    """`info` is the store as the daemon lists it, and `bounds` are as in BOUNDS."""
    return {
        BEGIN: FORMAT,
        "store": info["name"],
        "uuid": info["uuid"],
        "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "version": version,
        "id": str(uuid.uuid4()),
        **{name: bound.hex() for name, bound in zip(BOUNDS, bounds, strict=True) if bound},
        "compression": info["compression"],
        **options,
    }


def range_marker(kind: str, span: Range) -> Json:
    end = {} if span.end == ranges.ABOVE_ALL_KEYS else {"end": span.end.hex()}
    return {kind: FORMAT, "start": span.start.hex(), **end}


def prefix_marker(prefix: bytes, policy: dict[str, int]) -> Json:
    return {PREFIX: FORMAT, "prefix": prefix.hex(), **policy}


def delete_marker(key: bytes) -> Json:
    return {DELETE: FORMAT, "key": key.hex()}


@dataclass
class Backup:
    """What a backup says of itself. Its time and its bounds are None in format 1."""

    header: dict[str, str]
    version: int
    time: datetime | None = None
    bounds: dict[str, bytes] | None = None
    lost: list[Range] = field(default_factory=list)
    erased: list[Range] = field(default_factory=list)
    prefixes: dict[bytes, dict[str, int]] = field(default_factory=dict)
    records: int = 0
    deletes: int = 0
    first_key: bytes = b""
    last_key: bytes = b""

    def span(self) -> Range:
        """The keys that it speaks for. Of unknown bounds, that is the least they can have been."""
        if self.bounds is not None:
            return ranges.of_bounds(**self.bounds)
        return Range(self.first_key, self.last_key + b"\0" * bool(self.records))

    def is_increment(self) -> bool:
        return "follows" in self.header

    def origin(self) -> str:
        identity = f" ({self.header['uuid']})" if "uuid" in self.header else ""
        return f"{quoted(self.header.get('store', ''))}{identity}"

    def coverage(self) -> str:
        if self.bounds is None:
            return "unknown, as lwckv 1.0.0 recorded none: it may be only a part of the store"
        given = ", ".join(f"{name} {quoted(bound)}" for name, bound in self.bounds.items())
        return given or "none"

    def report(self) -> list[str]:
        if self.bounds or self.lost:
            verdict = "intact, but holds only a part of the store"
        else:
            verdict = "intact" if self.bounds is None else "whole"
        if self.is_increment():
            verdict = (
                f"an intact increment since {self.header.get('since_time', 'an unknown time')}"
            )
        deletes = f" and {self.deletes + len(self.erased)} deletes" * self.is_increment()
        return [
            f"The backup is {verdict}, with {self.records} records{deletes}",
            f"Store    {self.origin()}",
            f"Time     {self.header.get('time', 'unknown')}",
            f"Version  {self.version}",
            f"Bounds   {self.coverage()}",
            *(f"Lost     {lost.described()}" for lost in self.lost),
        ]


def of_header(marker: Marker) -> Backup:
    fields = as_text(marker.fields)
    try:
        backup = Backup(fields, int(fields["version"]))
        if fields[BEGIN] != "1":
            backup.time = datetime.fromisoformat(fields["time"]).astimezone(UTC)
            backup.bounds = {name: bytes.fromhex(fields[name]) for name in BOUNDS if name in fields}
    except (KeyError, OverflowError, ValueError):
        raise BadLine(marker.line, "its header is not valid") from None
    return backup


def may_end_file(descriptor: int) -> bool:
    """Whether a regular file seems to end with a trailer."""
    at = max(os.fstat(descriptor).st_size - _TRAILER_REACH_BYTES, 0)
    return END.encode() in os.pread(descriptor, _TRAILER_REACH_BYTES, at).replace(b"\0", b"")


def _note(backup: Backup, marker: Marker) -> Record | None:
    """A delete is given as a record."""
    fields = as_text(marker.fields)
    try:
        if DELETE in fields:
            backup.deletes += 1
            return Record(marker.line, bytes.fromhex(fields["key"]), b"", DELETED)
        if PREFIX in fields:
            policy = {name: int(fields[name]) for name in POLICY if name in fields}
            backup.prefixes[bytes.fromhex(fields["prefix"])] = policy
        else:
            (backup.lost if LOST in fields else backup.erased).append(ranges.of_json(fields, "hex"))
    except (KeyError, ValueError):
        raise BadLine(marker.line, "this marker is not valid") from None
    return None


def _compare(trailer: Marker, tally: Tally) -> None:
    counted = as_text(trailer.fields).get("records", "no")
    if counted != str(tally.records):
        raise BadLine(
            trailer.line, f"the trailer counts {counted} records, and there are {tally.records}"
        )
    if trailer.fields.get("sha256") != tally.trailer()["sha256"]:
        raise BadLine(trailer.line, "its contents do not match the trailer's checksum")


def _body(
    first: Marker, items: Iterator[Item], found: Callable[[Backup], object]
) -> Iterator[Record]:
    """The records up to the trailer."""
    tally, line = Tally(), first.line
    try:
        backup = of_header(first)
        if backup.bounds is not None:
            tally.add_marker(first.fields)
        for item in items:
            line = item.line
            if isinstance(item, Record):
                tally.add(item.key, item.value, item.expires)
                backup.first_key, backup.last_key = backup.first_key or item.key, item.key
                yield item
            elif END in item.fields:
                _compare(item, tally)
                backup.records = tally.records
                found(backup)
                return
            elif BEGIN in item.fields:
                raise BadLine(line, "another backup begins before the trailer")
            else:
                tally.add_marker(item.fields)
                if delete := _note(backup, item):
                    yield delete
    except BadLine as error:
        raise ValueError(f"the backup is cut short or altered: {error}") from None
    raise BadLine(line, "the backup is cut short: no trailer follows")


def checked(
    items: Iterator[Item],
    required: bool = False,
    found: Callable[[Backup], object] = lambda _: None,
) -> Iterator[Record]:
    """The records of any file. Those of a backup can be trusted only once `found` has got it.

    Raises ValueError where a backup proves to be cut short or altered.
    """
    plain = intact = False
    for item in items:
        if isinstance(item, Record):
            if intact:
                raise BadLine(item.line, "the backup is altered: a record follows its trailer")
            if required:
                raise BadLine(item.line, "this is no backup: it has no header")
            plain = True
            yield item
        elif BEGIN not in item.fields or plain:
            raise BadLine(item.line, "the backup is altered: it does not begin with its header")
        elif str(item.fields[BEGIN]) not in ("1", str(FORMAT)):
            raise BadLine(item.line, "the backup is cut short, altered, or from a later lwckv")
        else:
            yield from _body(item, items, found)
            intact = True
    if required and not intact:
        raise BadLine(1, "the backup is cut short: it has no header")
