# SPDX-License-Identifier: BSD-3-Clause
"""What the commands share: keys and bounds from their arguments, and a scan within those."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from lwckv import batching, ranges
from lwckv.connection import RpcError
from lwckv.encoding import decode, harmless
from lwckv.ranges import Range
from lwckv.store import UNREAD, Row, Store

from .. import terminal
from ..backup import BOUNDS


def key_bytes(args: Namespace, name: str) -> bytes:
    text = getattr(args, name) or ""
    return os.fsencode(text) if args.encoding == "utf8" else decode(text, args.encoding, name)


def bounds_of(args: Namespace) -> list[bytes]:
    start, end, prefix = (key_bytes(args, name) for name in BOUNDS)
    if end and end < start:
        raise ValueError("--start is above --end: --start is the lower bound, in reverse too")
    return [start, end, prefix]


def given(args: Namespace, names: Iterable[str]) -> batching.Json:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def show(lines: Iterable[str]) -> None:
    print("\n".join(map(harmless, lines)))


class Scan:
    """The records within a command's bounds, and the ranges that --skip-lost has gone past."""

    def __init__(self, store: Store, args: Namespace) -> None:
        self._store = store
        self._args = args
        self._lost: set[Range] = set()
        self.note_lost = self._lost.add if args.skip_lost else None
        self.bounds = bounds_of(args)

    def rows(self, **options: Any) -> Iterator[Row]:
        with self.explaining():
            yield from self._store.rows(*self.bounds, lost=self.note_lost, **options)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except RpcError as error:
            if error.code not in UNREAD or self.note_lost:
                raise
            raise ValueError(f"{error}; --skip-lost goes on past what cannot be read") from None

    def lost(self) -> list[Range]:
        span = ranges.of_bounds(*self.bounds)
        return ranges.merged(each.within(span) for each in self._lost)

    def name_lost(self) -> None:
        for each in self.lost():
            terminal.say(f"lost: {each.described(self._args.encoding)}")

    def fail_if_lost(self) -> None:
        if self.lost():
            raise ValueError(
                "the output lacks what could not be read in the ranges named above. "
                "'lwckv verify' tells damage from a failed read, which may work later"
            )
