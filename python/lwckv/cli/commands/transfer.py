# SPDX-License-Identifier: BSD-3-Clause
"""The commands that import, export and check files."""

import contextlib
import dataclasses
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator

from lwckv.batching import Json
from lwckv.encoding import quoted
from lwckv.store import Row, Store

from .. import backup, chain, changes, exporting, formats, importing, snapshot, terminal, tree
from ..layout import Hints
from ..records import NEVER
from .arguments import Scan, given, show


def _report(verb: str, count: int, skipped: terminal.Skipped, deletes: int = 0) -> None:
    rest = f" and {deletes} deletes" * bool(deletes)
    rest += f", and skipped {skipped.count}" * bool(skipped.count)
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
    if args.later and not args.backup and not args.mode:
        raise ValueError("import takes one file, or with --backup a backup and its increments")
    args.backup |= args.mode == "replace"
    kind, skipped, shown = _format(args), terminal.Skipped(), sys.stderr.isatty()
    if kind == "dir":
        count = importing.import_tree(store, args.path, skipped, shown)
    else:
        hints = Hints(**given(args, (field.name for field in dataclasses.fields(Hints))))
        how = formats.Reading(args.format, args.charset, hints)
        paths = [args.path, *args.later]
        count = importing.import_files(store, paths, how, args.backup, args.mode, shown)
    _report("Imported", count, skipped)


def _links(path: str, charset: str | None) -> list[chain.Link]:
    found: list[backup.Backup] = []
    with open(0 if path == "-" else path, "rb") as file:
        how = formats.Reading(formats.of_path(path), charset)
        for _ in backup.checked(formats.read(file, how, terminal.say), True, found.append):
            pass
    return [chain.Link(path, each, lambda: iter(())) for each in found]


def check_backup(args: Namespace) -> None:
    links: list[chain.Link] = []
    for path in args.path, *args.later:
        try:
            links += _links(path, args.charset)
        except ValueError as error:
            raise ValueError(f"{quoted(path)}: " * bool(args.later) + str(error)) from None
    show(line for link in links for line in link.backup.report())
    if args.later or any(link.backup.is_increment() for link in links[1:]):
        chain.check(links)
        print("The chain is whole")
    if any(link.backup.lost for link in links):
        raise ValueError("the backup lacks what its store had lost")


def _metered(rows: Iterable[Row], advance: Callable[[int], object]) -> Iterator[Row]:
    for row in rows:
        advance(len(row.key) + len(row.value or b""))
        yield row


def _marked_lasting(rows: Iterable[Row], mortal: tuple[bytes, ...]) -> Iterator[Row]:
    """Keeps an import from giving the lifetime of these prefixes to a record that had none."""
    for row in rows:
        yield row._replace(expires=NEVER) if not row.expires and row.key.startswith(mortal) else row


def _as_files(rows: Iterable[Row]) -> Iterator[tuple[bytes, bytes]]:
    expiring = 0
    for key, value, expires in rows:
        expiring += bool(expires)
        yield key, value or b""
    if expiring:
        terminal.say(f"{expiring} records have a time of expiry, which only a file format carries")


def _backup_of(
    store: Store, source: Scan, view: Json, before: backup.Backup | None
) -> tuple[list[Json], Iterable[Row]]:
    """Its markers and its rows."""
    header = backup.header(
        store.info, store.call("lwckv_set_options"), view["version"], source.bounds
    )
    prefixes = [backup.prefix_marker(*each) for each in store.prefixes().items()]
    if before is None:
        return [header, *prefixes], source.rows(snapshot=view["snapshot"])
    holes = changes.erased(store, before)
    erasures = [backup.range_marker(backup.ERASE, hole) for hole in holes]
    rows = changes.rows(store, before, holes, view["snapshot"], source.note_lost)
    return [header | changes.link(before), *prefixes, *erasures], rows


def _earlier(store: Store, source: Scan, args: Namespace) -> backup.Backup:
    """The increment takes its bounds."""
    before = changes.earlier(store, args.since, args.path)
    bounds = [(before.bounds or {}).get(name, b"") for name in backup.BOUNDS]
    if any(source.bounds) and source.bounds != bounds:
        raise ValueError(
            f"an increment has the bounds of the backup before it: {before.coverage()}"
        )
    source.bounds = bounds
    return before


def export(store: Store, args: Namespace) -> None:
    args.backup |= args.since is not None
    kind, skipped = _format(args), terminal.Skipped()
    if kind is None and (extension := os.path.splitext(args.path)[1]):
        raise ValueError(f"{quoted(extension)} is not .jsonl, .csv or .tsv: pass --format")
    source = Scan(store, args)
    before = None if args.since is None else _earlier(store, source, args)
    estimate = None if before or any(source.bounds) else store.info["used_bytes"]
    shown = sys.stderr.isatty() and not (args.path == "-" and sys.stdout.isatty())
    # What is made is the owner's alone, and the owner can use it.
    os.umask(0o077)
    with contextlib.ExitStack() as stack:
        view = stack.enter_context(snapshot.held(store, args.lease))
        stack.enter_context(source.explaining())
        markers, rows = (
            _backup_of(store, source, view, before)
            if args.backup
            else ([], source.rows(snapshot=view["snapshot"]))
        )
        if args.backup and args.bookmark:
            stack.enter_context(changes.bookmarked(store, view))
        rows = _metered(rows, stack.enter_context(terminal.progress(estimate, shown)))
        if kind == "dir":
            count, deletes = tree.write(args.path, _as_files(rows), skipped), 0
        else:
            policies = {} if args.backup else store.prefixes()
            mortal = tuple(prefix for prefix in policies if "default_ttl_ms" in policies[prefix])
            rows, expiring = _marked_lasting(rows, mortal), "time_ms" in view or bool(mortal)
            content = exporting.Export(rows, markers, source.lost, expiring)
            count, deletes = exporting.export_file(args.path, kind or "jsonl", content)
    sys.stdout.flush()
    source.name_lost()
    _report("Exported", count, skipped, deletes)
    source.fail_if_lost()
