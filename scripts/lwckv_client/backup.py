# SPDX-License-Identifier: BSD-3-Clause
"""The header and the trailer that show whether a backup is whole.

The checksum is of the records, not of their text, so it holds when only line ends have changed.
"""

import hashlib
import struct
from collections.abc import Iterator
from typing import Any

from .records import BadLine, Item, Record

BEGIN = "lwckv_backup"
END = "lwckv_backup_end"
FORMAT = 1


class Tally:
    def __init__(self) -> None:
        self.records = 0
        self._hash = hashlib.sha256()

    def add(self, key: bytes, value: bytes) -> None:
        self.records += 1
        self._hash.update(struct.pack("<II", len(key), len(value)) + key)
        self._hash.update(value)

    def trailer(self) -> dict[str, Any]:
        return {END: FORMAT, "records": self.records, "sha256": self._hash.hexdigest()}


def header(store: str, version: int) -> dict[str, Any]:
    return {BEGIN: FORMAT, "store": store, "version": version}


def _compare(line: int, trailer: dict[str, Any], tally: Tally) -> None:
    if str(trailer.get("records")) != str(tally.records):
        counted = trailer.get("records", "no")
        raise BadLine(line, f"the trailer counts {counted} records, and there are {tally.records}")
    if trailer.get("sha256") != tally.trailer()["sha256"]:
        raise BadLine(line, "the records do not match the trailer's checksum")


def _body(line: int, items: Iterator[Item]) -> Iterator[Record]:
    """The records up to the trailer. Each waits for what follows it, as it may be cut itself."""
    tally = Tally()
    held: list[Record] = []
    try:
        for item in items:
            line = item.line
            if not isinstance(item, Record):
                if END not in item.fields:
                    raise BadLine(line, "another backup begins before the trailer")
                _compare(line, item.fields, tally)
                yield from held
                return
            yield from held
            held = [item]
            tally.add(item.key, item.value)
    except BadLine as error:
        raise ValueError(f"the backup is cut short or altered: {error}") from None
    raise BadLine(line, "the backup is cut short: no trailer follows")


def checked(items: Iterator[Item], required: bool = False) -> Iterator[Record]:
    """The records of any file. Raises ValueError where a backup proves not to be whole."""
    plain = whole = False
    for item in items:
        if isinstance(item, Record):
            if whole:
                raise BadLine(item.line, "the backup is altered: a record follows its trailer")
            if required:
                raise BadLine(item.line, "this is no backup: it has no header")
            plain = True
            yield item
        elif BEGIN not in item.fields or plain:
            raise BadLine(item.line, "the backup is altered: it does not begin with its header")
        elif str(item.fields[BEGIN]) != str(FORMAT):
            raise BadLine(item.line, "the backup is cut short, altered, or from a later lwckv")
        else:
            yield from _body(item.line, items)
            whole = True
    if required and not whole:
        raise BadLine(1, "the backup is cut short: it has no header")
