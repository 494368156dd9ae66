# SPDX-License-Identifier: BSD-3-Clause
"""Whether a store may take a backup that has been checked, and what it needs before the load."""

import contextlib
import errno
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from lwckv import ranges
from lwckv.batching import Json
from lwckv.connection import RpcError
from lwckv.encoding import quoted
from lwckv.ranges import Range
from lwckv.store import UNREAD, Store

from . import terminal
from .backup import Backup, as_text
from .records import Record

# What to do about keys that the store has already. None refuses them.
Mode = Literal["replace", "merge"] | None

# A record counts against the capacity as its key, its value and this.
RECORD_BYTES = 48
# A full store holds more than its capacity, and its backup must fit it again. The daemon takes puts
# up to the first share, or in PM alone the second. Those that can use its reserve, which are the
# ones up to the size given, are safe up to the third.
_FULL_SHARE = 1.04
_FULL_SHARE_IN_PM = 1.03
_RESERVE_SHARE = 1.05
_RESERVE_WRITE_BYTES = 64 << 10

# Faster than any store writes. Versions then stay below 2^53, as JSON readers need, until 2097.
VERSIONS_PER_MICROSECOND = 4
VERSION_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
VERSION_MARGIN = 1 << 40

# A store that a failing drive has made read-only is waited for so long.
OUTAGE_SECONDS = 120


@dataclass
class Contents:
    """Of the file, which may be several backups that were joined."""

    # Reads them again.
    records: Callable[[], Iterator[Record]]
    backups: list[Backup] = field(default_factory=list)
    total_bytes: int = 0
    largest_bytes: int = 0
    # Of a chain, in which later links replace some.
    is_overcounted: bool = False

    def count(self, record: Record) -> None:
        size = len(record.key) + len(record.value) + RECORD_BYTES
        self.total_bytes += size
        self.largest_bytes = max(self.largest_bytes, size)


def version_floor(backup: Backup, now: datetime) -> int:
    """Above what the backup's store can have issued since, and what earlier restores have.

    The clock alone gives that, if it is right and the store was not ahead of it. So whole margins
    are added until the backup's own version and age give it too. Being whole, they keep restores
    of different backups as far apart as their times.
    """

    def versions(since: datetime) -> int:
        return (now - since) // timedelta(microseconds=1) * VERSIONS_PER_MICROSECOND

    clock = versions(VERSION_EPOCH)
    least = backup.version + VERSION_MARGIN + max(versions(backup.time or now), 0)
    return max(clock, least + (clock - least) % VERSION_MARGIN)


def _has_keys(store: Store, span: Range) -> bool:
    """What cannot be read counts, since it may hide some."""
    try:
        return next(store.sizes(span, limit=1), None) is not None
    except RpcError as error:
        if error.code not in UNREAD:
            raise
        return True


def _kept_bytes(store: Store, contents: Contents, erased: list[Range]) -> int:
    """Of the store's records that the restore neither erases nor overwrites."""
    incoming = (record.key for record in contents.records())
    total, ahead = 0, b""
    for span in ranges.without(Range(), erased):
        for key, value_bytes in store.sizes(span, lost=lambda _: None):
            while ahead < key:
                ahead = next(incoming, ranges.ABOVE_ALL_KEYS)
            total += 0 if ahead == key else len(key) + value_bytes + RECORD_BYTES
    return total


def _check_room(store: Store, contents: Contents, erased: list[Range]) -> None:
    info = store.call("lwckv_get_stores")[0]
    share = _FULL_SHARE if info.get("bdev_name") else _FULL_SHARE_IN_PM
    share = _RESERVE_SHARE if contents.largest_bytes <= _RESERVE_WRITE_BYTES else share
    capacity, needed = info["capacity_bytes"], contents.total_bytes
    # The daemon's estimate settles most cases without a scan.
    if needed + info["used_bytes"] <= capacity:
        return
    if contents.is_overcounted:
        needed = sum(len(each.key) + len(each.value) + RECORD_BYTES for each in contents.records())
    kept = _kept_bytes(store, contents, erased) if needed <= capacity * share else 0
    if needed + kept > capacity * share:
        beside = f", beside {terminal.size(kept)} that the store would keep" if kept else ""
        raise ValueError(
            f"the backup does not fit: it needs {terminal.size(needed)}{beside}, and the store's "
            f"capacity is {terminal.size(capacity)}"
        )


def _default_options(compression: str) -> dict[str, str]:
    return {
        "background_mb_per_sec": "0",
        "durable_on_device": "false",
        "large_value_bytes": "4096" if compression == "none" else "131072",
        "value_path": "auto",
    }


def _set_options(store: Store, backup: Backup) -> None:
    """Those that were chosen for the backup's store, and have not been for this one."""
    compression, own = backup.header.get("compression", "none"), store.info["compression"]
    if compression != own:
        terminal.say(f"the backup's store was created with compression {compression}, not {own}")
    current = store.call("lwckv_set_options")
    for name, default in _default_options(compression).items():
        text = backup.header.get(name, default)
        if text in (default, as_text(current)[name]):
            continue
        if as_text(current)[name] != _default_options(own)[name]:
            terminal.say(f"option {name} stays as it was set; the backup's store had {text}")
            continue
        change: Json = {name: int(text) if text.isdecimal() else text == "true" or text}
        try:
            store.call("lwckv_set_options", **change)
            terminal.say(f"option {name} is set to {text}, as in the backup")
        except RpcError as error:
            if error.code != -errno.EINVAL:
                raise
            terminal.say(f"option {name} cannot be {text}, as in the backup: {error}")


def _announce(backup: Backup, mode: Mode) -> None:
    when = f" as of {backup.header['time']}" if backup.time else ""
    terminal.say(f"restoring store {backup.origin()}{when}; bounds: {backup.coverage()}")
    if backup.bounds is None and mode == "replace":
        terminal.say("only the keys from the backup's first to its last are replaced")
    for lost in backup.lost:
        terminal.say(f"the backup lacks lost keys {lost.described()}: nothing there is erased")


@dataclass
class Plan:
    backups: list[Backup]
    mode: Mode
    erased: list[Range]
    is_new_store: bool
    # The store's own keys may be gone.
    has_erased: bool = False


def plan(store: Store, contents: Contents, mode: Mode) -> Plan:
    """Changes nothing. Raises ValueError if the store must not or cannot take the backup."""
    backups = contents.backups
    occupied = [backup for backup in backups if _has_keys(store, backup.span())]
    if occupied and mode is None:
        raise ValueError(
            f"store '{store.name}' has keys within the backup's bounds, which may be newer: pass "
            "--replace to erase them first, or --merge to write over them"
        )
    erased = ranges.merged(
        part
        for backup in occupied
        for part in ranges.without(backup.span(), backup.lost)
        if mode == "replace"
    )
    _check_room(store, contents, erased)
    is_other = backups[-1].header.get("uuid", store.info["uuid"]) != store.info["uuid"]
    return Plan(backups, mode, erased, is_other and not _has_keys(store, Range()))


def prepare(store: Store, plan: Plan) -> None:
    """Versions come first, so that none is issued twice even if the restore is interrupted."""
    now = datetime.now(UTC)
    floor = max(version_floor(backup, now) for backup in plan.backups)
    store.call("lwckv_advance_version", version=floor)
    for backup in plan.backups:
        _announce(backup, plan.mode)
    if plan.is_new_store:
        _set_options(store, plan.backups[-1])
    for span in plan.erased:
        plan.has_erased = True
        store.delete_range(*span)


@contextlib.contextmanager
def quotas_lifted(store: Store, plan: Plan) -> Iterator[None]:
    """A tenant may be a little over its quota. The store then gains the prefixes it lacks."""
    own = store.prefixes()
    limited = {prefix: policy for prefix, policy in own.items() if "quota_bytes" in policy}
    try:
        for prefix, policy in limited.items():
            store.set_prefix(prefix, policy | {"quota_bytes": 0})
        yield
    finally:
        # The first connection may have been interrupted in the middle of a request.
        with contextlib.closing(store.connection.another()) as connection:
            for prefix, policy in limited.items():
                Store(connection, store.name).set_prefix(prefix, policy)
    for backup in plan.backups:
        for prefix in backup.prefixes.keys() - own.keys():
            store.set_prefix(prefix, backup.prefixes[prefix])
            terminal.say(f"prefix {quoted(prefix)} gets its quota and lifetime from the backup")


def outlasts(store: Store, error: RpcError) -> bool:
    """Whether the error came of a failing drive, and the store has since resumed."""
    if error.code != -errno.EROFS or "tries again" not in str(error):
        return False
    terminal.say(f"{error}. The restore waits up to {OUTAGE_SECONDS} s, and then starts again")
    deadline = time.monotonic() + OUTAGE_SECONDS
    while (state := store.call("lwckv_get_stores")[0]["state"]) == "read_only":
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    return bool(state == "online")
