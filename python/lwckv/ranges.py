# SPDX-License-Identifier: BSD-3-Clause
"""Ranges of keys."""

from collections.abc import Iterable
from typing import NamedTuple

from .batching import KEY_BYTES_MAX, Json, check_key
from .encoding import decode, displayed

ABOVE_ALL_KEYS = b"\xff" * (KEY_BYTES_MAX + 1)


class Range(NamedTuple):
    """The end is left out."""

    start: bytes = b""
    end: bytes = ABOVE_ALL_KEYS

    def described(self, encoding: str = "utf8") -> str:
        end = f"before '{displayed(self.end, encoding)}'"
        end = "the end" if self.end == ABOVE_ALL_KEYS else end
        return f"from '{displayed(self.start, encoding)}' to {end}"

    def within(self, other: "Range") -> "Range":
        return Range(max(self.start, other.start), min(self.end, other.end))


def key_range(start: bytes = b"", end: bytes = b"", prefix: bytes = b"") -> tuple[bytes, bytes]:
    """The start and end of the keys within all three bounds. An empty one is no bound."""
    for name, bound in ("start", start), ("end", end), ("prefix", prefix):
        if bound:
            check_key(bound, name)
    if stem := prefix.rstrip(b"\xff"):
        after = stem[:-1] + bytes([stem[-1] + 1])
        end = min(end or after, after)
    start = max(start, prefix)
    return min(start, end or start), end


def of_bounds(start: bytes = b"", end: bytes = b"", prefix: bytes = b"") -> Range:
    start, end = key_range(start, end, prefix)
    return Range(start, end or ABOVE_ALL_KEYS)


def of_json(fields: Json, encoding: str) -> Range:
    """As the daemon reports damage. A range may name an encoding of its own."""
    encoding = fields.get("encoding", encoding)
    start, end = (decode(fields.get(name, ""), encoding, name) for name in ("start", "end"))
    return Range(start, end or ABOVE_ALL_KEYS)


def merged(ranges: Iterable[Range]) -> list[Range]:
    """The same keys, in order, in ranges that are not empty and do not touch."""
    result: list[Range] = []
    for each in sorted(each for each in ranges if each.start < each.end):
        if result and each.start <= result[-1].end:
            result[-1] = Range(result[-1].start, max(result[-1].end, each.end))
        else:
            result.append(each)
    return result


def without(whole: Range, holes: Iterable[Range]) -> list[Range]:
    parts, start = [], whole.start
    for hole in merged(hole.within(whole) for hole in holes):
        parts.append(Range(start, hole.start))
        start = hole.end
    return merged([*parts, Range(start, whole.end)])
