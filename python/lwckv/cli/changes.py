# SPDX-License-Identifier: BSD-3-Clause
"""The store's side of an incremental backup: its bookmark, and what has changed since one."""

import contextlib
import errno
import os
from collections.abc import Iterator

from lwckv import ranges
from lwckv.batching import Json
from lwckv.connection import RpcError
from lwckv.encoding import quoted
from lwckv.ranges import Range
from lwckv.store import Lost, Row, Store

from . import backup, formats, terminal
from .backup import Backup
from .records import Marker


def _header(path: str) -> Backup | None:
    with open(path, "rb") as file:
        first = next(formats.read(file, formats.Reading(formats.of_path(path)), terminal.say), None)
    if isinstance(first, Marker) and backup.BEGIN in first.fields:
        return backup.of_header(first)
    return None


def _place(link: Backup) -> tuple[str, int]:
    """The id of its chain's full backup, and how many increments lead from that to it."""
    return link.header.get("chain", link.header.get("id", "")), int(link.header.get("link", 0))


def _is_needed(path: str, last: Backup) -> bool:
    """Whether the file may be a link of the chain that leads to the backup."""
    try:
        found = _header(path) if path != "-" and os.path.isfile(path) else None
    except (OSError, ValueError):
        return False
    return (
        found is not None and _place(found)[0] == _place(last)[0] and _place(found) <= _place(last)
    )


def earlier(store: Store, path: str, new_path: str) -> Backup:
    """Reads only its ends. Raises ValueError if no increment can follow it."""
    if (found := _header(path)) is None:
        raise ValueError(f"{quoted(path)} is no backup: --since names one that --backup wrote")
    if "id" not in found.header:
        raise ValueError(f"{quoted(path)} is from lwckv 1.0.0: make a full backup first")
    if found.header["uuid"] != store.info["uuid"]:
        raise ValueError(f"{quoted(path)} is foreign: it is a backup of store {found.origin()}")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if not backup.may_end_file(file.fileno()):
                raise ValueError(f"{quoted(path)} is cut short: it has no trailer")
    if _is_needed(new_path, found):
        raise ValueError(
            f"the increment would replace {quoted(new_path)}, an earlier link of its own chain: "
            "name another file, or make a full backup"
        )
    return found


def link(before: Backup) -> Json:
    """What an increment's header has more."""
    chain, number = _place(before)
    return {
        "follows": before.header["id"],
        "chain": chain,
        "link": number + 1,
        "since": before.version,
        "since_time": before.header["time"],
    }


@contextlib.contextmanager
def _while_known() -> Iterator[None]:
    try:
        yield
    except RpcError as error:
        if error.code != -errno.ESTALE:
            raise
        raise ValueError(f"{error}. Make a full backup, without --since") from None


def erased(store: Store, before: Backup) -> list[Range]:
    """Ask once the snapshot is made."""
    if before.version == 0:
        return [before.span()]
    with _while_known():
        found = store.call("lwckv_get_deleted_ranges", since=before.version, encoding="hex")
    return ranges.merged(ranges.of_json(each, "hex").within(before.span()) for each in found)


def rows(
    store: Store, before: Backup, holes: list[Range], snapshot: int, lost: Lost | None
) -> Iterator[Row]:
    """In key order: all that the holes have now, and the changes between them."""
    parts = [(hole, 0) for hole in holes]
    parts += [(part, before.version) for part in ranges.without(before.span(), holes)]
    with _while_known():
        for part, since in sorted(parts):
            yield from store.rows_within(part, lost, snapshot=snapshot, since=since)


@contextlib.contextmanager
def bookmarked(store: Store, view: Json) -> Iterator[None]:
    """A backup that fails leaves none behind. One of a store that cannot take it goes on."""
    is_new = view["version"] not in store.call("lwckv_get_bookmarks")
    try:
        store.call("lwckv_create_bookmark", snapshot=view["snapshot"])
    except RpcError as error:
        terminal.say(f"no increment can follow this backup: {error}")
        is_new = False
    try:
        yield
    except (ValueError, OSError):
        if is_new:
            with contextlib.suppress(RpcError):
                store.call("lwckv_drop_bookmark", version=view["version"])
        raise
