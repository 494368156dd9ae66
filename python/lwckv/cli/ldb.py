# SPDX-License-Identifier: BSD-3-Clause
"""What RocksDB's `ldb dump --hex` prints: a record to a line, and then their count."""

import re
from collections.abc import Iterator

from .records import BadLine, Notify, Record

ARROW = "==>"

_RECORD = re.compile(rf"0x([0-9a-f]*)\s*{ARROW}\s*0x([0-9a-f]*)", re.IGNORECASE)
_COUNT = re.compile(r"keys in range:\s*(\d+)", re.IGNORECASE)
# A debug build of ldb prints these among the records.
_CHATTER = "Created bg thread"


def _record(number: int, line: str) -> Record:
    match = _RECORD.fullmatch(line)
    if not match:
        advice = (
            "dump the database with --hex" if ARROW in line else "--skip-lines passes over a title"
        )
        raise BadLine(number, f"it is not 0xKEY {ARROW} 0xVALUE: {advice}")
    try:
        return Record(number, bytes.fromhex(match.group(1)), bytes.fromhex(match.group(2)))
    except ValueError:
        raise BadLine(number, "it has an odd number of hex digits") from None


def read(lines: Iterator[str], notify: Notify) -> Iterator[Record]:
    """Several dumps may be joined. One that lacks its count is cut short."""
    count, number, begun = 0, 0, False
    for number, padded in enumerate(lines, 1):
        line = padded.strip("\ufeff\x1a \t\r\n")
        if not line or line.startswith(_CHATTER):
            continue
        if end := _COUNT.fullmatch(line):
            if int(end.group(1)) != count:
                raise BadLine(number, f"it counts {end.group(1)} records, and there are {count}")
            count, begun = 0, True
        elif not begun and ARROW not in line and not line.lower().startswith(("0x", "failed")):
            notify(f"line {number} is taken for a title")
        elif line.startswith("Failed"):
            raise BadLine(number, f"ldb has failed: {line[:200]}")
        elif not padded.endswith(("\n", "\r")):
            break
        else:
            yield _record(number, line)
            count, begun = count + 1, True
    else:
        if begun and not count:
            return
    raise BadLine(max(number, 1), "the dump is cut short: it does not end with 'Keys in range: N'")
