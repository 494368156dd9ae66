# SPDX-License-Identifier: BSD-3-Clause
"""What each command of lwckv does."""

import contextlib
import dataclasses
import json
import os
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import (
    backup,
    batching,
    exporting,
    formats,
    importing,
    jobs,
    prometheus,
    ranges,
    snapshot,
    stats,
    terminal,
    tree,
    zones,
)
from .backup import BOUNDS
from .connection import Connection, RpcError
from .encoding import decode, displayed, harmless, printable, quoted
from .layout import Hints
from .ranges import Range, key_range
from .store import UNREAD, Store

OPTIONS = ("background_mb_per_sec", "durable_on_device", "large_value_bytes", "value_path")


def _bytes(args: Namespace, name: str) -> bytes:
    text = getattr(args, name) or ""
    return os.fsencode(text) if args.encoding == "utf8" else decode(text, args.encoding, name)


def _bounds(args: Namespace) -> list[bytes]:
    start, end, prefix = (_bytes(args, name) for name in BOUNDS)
    if end and end < start:
        raise ValueError("--start is above --end: --start is the lower bound, in reverse too")
    return [start, end, prefix]


def _given(args: Namespace, names: Iterable[str]) -> batching.Json:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _show(lines: Iterable[str]) -> None:
    print("\n".join(map(harmless, lines)))


def put(store: Store, args: Namespace) -> None:
    if (args.value is None) == (args.file is None):
        raise ValueError("put takes a value, or --file")
    value = _bytes(args, "value") if args.file is None else batching.read_value(args.file)
    store.write(_bytes(args, "key"), value)


def get(store: Store, args: Namespace) -> None:
    key = _bytes(args, "key")
    value = store.get(key, **_given(args, ("offset", "length")))
    if value is None:
        raise ValueError(f"there is no key {quoted(key)}")
    if args.encoding != "utf8" and not args.raw:
        print(displayed(value, args.encoding))
    elif sys.stdout.isatty():
        print("\n".join(map(printable, value.removesuffix(b"\n").split(b"\n"))))
    else:
        sys.stdout.buffer.write(value)


def delete(store: Store, args: Namespace) -> None:
    bounds = _given(args, BOUNDS)
    if (args.key is None) != bool(bounds):
        raise ValueError("delete takes a key, or a range with --start, --end or --prefix")
    if args.key is not None:
        store.write(_bytes(args, "key"), None)
        return
    # A shell variable that is not set must not widen the range.
    for name, text in bounds.items():
        if not text and (name != "start" or len(bounds) == 1):
            raise ValueError(f"--{name} is empty, which would delete without that bound")
    store.delete_range(*key_range(*_bounds(args)))


class _Scan:
    """The records within a command's bounds, and the ranges that --skip-lost has gone past."""

    def __init__(self, store: Store, args: Namespace) -> None:
        self._store = store
        self._args = args
        self._lost: set[Range] = set()
        self.bounds = _bounds(args)

    def records(self, **options: Any) -> Iterator[tuple[bytes, bytes]]:
        lost = self._lost.add if self._args.skip_lost else None
        try:
            yield from self._store.scan(*self.bounds, lost=lost, **options)
        except RpcError as error:
            if error.code not in UNREAD or lost:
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


def scan(store: Store, args: Namespace) -> None:
    source = _Scan(store, args)
    records = source.records(limit=args.limit, keys_only=args.keys_only, reverse=args.reverse)
    for key, value in records:
        line = displayed(key, args.encoding)
        print(line if args.keys_only else f"{line}\t{displayed(value, args.encoding)}")
    sys.stdout.flush()
    source.name_lost()
    source.fail_if_lost()


def _report(verb: str, count: int, skipped: terminal.Skipped) -> None:
    rest = f", and skipped {skipped.count}" if skipped.count else ""
    print(f"{verb} {count} records{rest}", file=sys.stderr)
    if skipped.with_data:
        raise ValueError(f"the data of {skipped.with_data} of those named above is not copied")


def _format(args: Namespace) -> str | None:
    kind: str | None = args.format or formats.of_path(args.path)
    if kind == "dir" and args.path == "-":
        raise ValueError("a directory cannot go through a pipe: name it")
    if kind == "dir" and args.backup:
        raise ValueError("a directory cannot hold every key, so a backup is a file or a pipe")
    return kind


def import_(store: Store, args: Namespace) -> None:
    args.backup |= args.mode == "replace"
    kind, skipped, shown = _format(args), terminal.Skipped(), sys.stderr.isatty()
    if kind == "dir":
        count = importing.import_tree(store, args.path, skipped, shown)
    else:
        hints = Hints(**_given(args, (field.name for field in dataclasses.fields(Hints))))
        how = formats.Reading(kind, args.charset, hints)
        count = importing.import_file(store, args.path, how, args.backup, args.mode, shown)
    _report("Imported", count, skipped)


def check_backup(args: Namespace) -> None:
    found: list[backup.Backup] = []
    with open(0 if args.path == "-" else args.path, "rb") as file:
        how = formats.Reading(formats.of_path(args.path), args.charset)
        for _ in backup.checked(formats.read(file, how, terminal.say), True, found.append):
            pass
    _show(line for each in found for line in each.report())
    if any(each.lost for each in found):
        raise ValueError("the backup lacks what its store had lost")


def _metered(
    records: exporting.Records, advance: Callable[[int], object]
) -> Iterator[tuple[bytes, bytes]]:
    for key, value in records:
        advance(len(key) + len(value))
        yield key, value


def export(store: Store, args: Namespace) -> None:
    kind, skipped = _format(args), terminal.Skipped()
    if kind is None and (extension := os.path.splitext(args.path)[1]):
        raise ValueError(f"{quoted(extension)} is not .jsonl, .csv or .tsv: pass --format")
    source = _Scan(store, args)
    estimate = None if any(source.bounds) else store.info["used_bytes"]
    shown = sys.stderr.isatty() and not (args.path == "-" and sys.stdout.isatty())
    # What is made is the owner's alone, and the owner can use it.
    os.umask(0o077)
    with snapshot.held(store, args.lease) as view, terminal.progress(estimate, shown) as advance:
        records = _metered(source.records(snapshot=view["snapshot"]), advance)
        if kind == "dir":
            count = tree.write(args.path, records, skipped)
        else:
            header = None
            if args.backup:
                current = store.call("lwckv_set_options")
                header = backup.header(store.info, current, view["version"], source.bounds)
            count = exporting.export_file(args.path, kind or "jsonl", records, header, source.lost)
    sys.stdout.flush()
    source.name_lost()
    _report("Exported", count, skipped)
    source.fail_if_lost()


def _run_job(store: Store, args: Namespace, kind: str) -> batching.Json | None:
    """None if it is left to run in the background."""
    encoding = args.encoding if args.background else "hex"
    number = jobs.start(store, kind, key_range(*_bounds(args)), encoding)
    if args.background:
        print(number)
        return None
    return jobs.follow(store, number, sys.stderr.isatty())


def verify(store: Store, args: Namespace) -> None:
    if job := _run_job(store, args, "verify"):
        if damage := jobs.damage_lines(job, args.encoding):
            _show(damage)
            verdict = "the store is damaged"
            if all(error.get("unreadable") for error in job["errors"]):
                verdict = "the drive has failed reads of records that may be intact"
            raise ValueError(verdict + ", and in more places" * ("more" in job))
        print("No damage found")


def compact(store: Store, args: Namespace) -> None:
    if _run_job(store, args, "compact"):
        print("Compacted")


def jobs_(store: Store, args: Namespace) -> None:
    if (args.action == "cancel") != (args.job is not None):
        raise ValueError("use 'jobs' to list them, or 'jobs cancel JOB'")
    if args.action == "cancel":
        store.call("lwckv_cancel_job", job=args.job)
    elif args.json:
        print(json.dumps(store.call("lwckv_get_jobs"), indent=2))
    else:
        _show(jobs.render(store.call("lwckv_get_jobs"), args.encoding))


def options(store: Store, args: Namespace) -> None:
    current = store.call("lwckv_set_options", **_given(args, OPTIONS))
    if args.json:
        print(json.dumps(current, indent=2))
    else:
        _show(terminal.columns([(name, str(current[name]).lower()) for name in current], left=2))


def _sample(args: Namespace) -> tuple[batching.Json, batching.Json]:
    """For Prometheus, a store that cannot be asked is down: an error would leave stale figures."""
    try:
        with contextlib.closing(Connection(args.socket, args.timeout)) as connection:
            return stats.sample(Store(connection, args.store, wait=False))
    except RpcError as error:
        if not args.prometheus:
            raise
        terminal.say(str(error))
        return {"name": args.store, "state": None}, {}


def stats_(args: Namespace) -> None:
    before, then = None, 0.0
    while True:
        info, counters = _sample(args)
        figures, now = stats.merged(info, counters), time.monotonic()
        if args.json:
            lines = json.dumps(figures, indent=None if args.watch else 2).split("\n")
        elif args.prometheus:
            lines = prometheus.render(info, counters)
        else:
            lines = stats.render(figures, before, now - then)
        if args.watch and sys.stdout.isatty() and not (args.json or args.prometheus):
            lines = lines[: max(shutil.get_terminal_size().lines - 1, 1)]
            print("\x1b[H\x1b[J", end="")
        elif before and not args.json:
            print()
        print("\n".join(lines), flush=True)
        if not args.watch:
            return
        before, then = figures, now
        time.sleep(args.watch)


def zones_(store: Store, args: Namespace) -> None:
    found = list(store.zones())
    if args.json:
        print(json.dumps({"zones": found}, indent=2))
    else:
        _show(zones.render(store.info, found))
