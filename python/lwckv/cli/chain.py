# SPDX-License-Identifier: BSD-3-Clause
"""A full backup and its increments: whether they belong together, and the records of their sum."""

import bisect
import dataclasses
import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lwckv import ranges
from lwckv.encoding import quoted

from .backup import DELETED, Backup
from .records import Record


class Link(NamedTuple):
    path: str
    backup: Backup
    # Reads them again, in key order.
    records: Callable[[], Iterator[Record]]


def _missing(link: Link) -> str:
    header = link.backup.header
    return f"the backup of {header.get('since_time')}, at version {header.get('since')}"


def check(links: Sequence[Link]) -> None:
    """Raises ValueError, and names the link that is missing or foreign."""
    full = links[0]
    if full.backup.is_increment():
        raise ValueError(
            f"{quoted(full.path)} is an increment: name the full backup first, and then each "
            f"increment in order. It follows {_missing(full)}"
        )
    known = {full.backup.header.get("id")}
    for before, link in itertools.pairwise(links):
        name, header = quoted(link.path), link.backup.header
        if header.get("uuid") != full.backup.header.get("uuid"):
            raise ValueError(
                f"{name} is foreign: it is of store {link.backup.origin()}, and "
                f"{quoted(full.path)} is of {full.backup.origin()}"
            )
        if not link.backup.is_increment():
            raise ValueError(f"{name} is a full backup, and only increments can follow one")
        if link.backup.version < before.backup.version:
            raise ValueError(f"{name} is out of order: it is older than {quoted(before.path)}")
        if header["follows"] not in known:
            raise ValueError(
                f"a link is missing before {name}: it follows {_missing(link)}, which is not "
                f"{quoted(before.path)} or one before that"
            )
        known.add(header.get("id"))


def summary(links: Sequence[Link]) -> Backup:
    """The full backup that they add up to, but for its counts."""
    lost = ranges.merged(span for link in links for span in link.backup.lost)
    return dataclasses.replace(links[-1].backup, lost=lost)


def _outside(records: Iterator[Record], holes: list[ranges.Range]) -> Iterator[Record]:
    starts = [hole.start for hole in holes]
    for record in records:
        at = bisect.bisect_right(starts, record.key)
        if not at or record.key >= holes[at - 1].end:
            yield record


def records(links: Sequence[Link]) -> Iterator[Record]:
    """Those of the store at the last link, in key order."""
    streams, erased = [], list[ranges.Range]()
    for link in reversed(links):
        streams.append(_outside(link.records(), erased))
        erased = ranges.merged([*erased, *link.backup.erased])
    # Of equal keys, the merge gives first that of the first stream.
    ordered = heapq.merge(*streams, key=lambda record: record.key)
    for _, versions in itertools.groupby(ordered, lambda record: record.key):
        if (newest := next(versions)).expires != DELETED:
            yield newest
