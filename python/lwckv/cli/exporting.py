# SPDX-License-Identifier: BSD-3-Clause
"""Writes records to a file or a pipe."""

import contextlib
import functools
import itertools
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from lwckv.batching import Json
from lwckv.encoding import quoted
from lwckv.ranges import Range
from lwckv.store import Row

from . import backup, jsonl, table, terminal

# Gives the ranges that the records lack, once all of them have been read.
LostRanges = Callable[[], list[Range]]


@dataclass
class Export:
    rows: Iterable[Row]
    # With these it is a backup. The first is the header.
    markers: list[Json] = field(default_factory=list)
    lost: LostRanges = list
    # Whether some rows may have a time of expiry.
    expiring: bool = False


def _make_private(stream: BinaryIO) -> BinaryIO:
    """An empty file is one that the shell has just made for the export, by the umask."""
    status = os.fstat(stream.fileno())
    if stat.S_ISREG(status.st_mode) and not status.st_size and status.st_uid == os.geteuid():
        _restrict(stream.fileno(), status.st_mode)
    return stream


def _restrict(descriptor: int, mode: int) -> None:
    # A file system without modes, such as FAT, refuses.
    with contextlib.suppress(PermissionError):
        os.fchmod(descriptor, mode & stat.S_IRWXU)


def _sync_directory(path: str) -> None:
    """One that may be written and not read cannot be synced."""
    with contextlib.suppress(PermissionError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _keep_aside(path: str) -> None:
    """It may be the only copy of what the store has lost."""
    stem, extension = os.path.splitext(path)
    names = (f"{stem}.earlier-{number}{extension}" for number in itertools.count(1))
    aside = next(name for name in names if not os.path.lexists(name))
    os.rename(path, aside)
    terminal.say(f"the earlier file may have what is lost, so it is kept as {quoted(aside)}")


@contextlib.contextmanager
def _replacing(path: str, lost: LostRanges) -> Iterator[BinaryIO]:
    """A regular file appears whole or not at all, so a failed export spoils no earlier one."""
    if path == "-":
        yield _make_private(sys.stdout.buffer)
        return
    if path.endswith("/") or os.path.isdir(path):
        raise ValueError(f"{quoted(path)} names a directory, and this format is one file")
    if os.path.exists(path) and (
        not os.path.isfile(path) or path.startswith(("/dev/std", "/dev/fd"))
    ):
        with open(path, "ab") as stream:
            yield _make_private(stream)
        return
    path = os.path.realpath(path)
    mode = os.stat(path).st_mode if os.path.exists(path) else 0o600
    try:
        descriptor, partial = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".lwckv-export-")
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            _restrict(descriptor, mode)
            os.fsync(descriptor)
        if lost() and os.path.exists(path):
            _keep_aside(path)
        os.replace(partial, path)
    except BaseException:
        os.unlink(partial)
        raise
    _sync_directory(os.path.dirname(path))


def write(file: BinaryIO, kind: str, export: Export) -> tuple[int, int]:
    """Returns the numbers of records and of deletes."""
    if kind == "jsonl":
        names, format_marker, format_record = b"", jsonl.format_marker, jsonl.format_record
    else:
        names, format_marker = table.format_header(kind, export.expiring), table.format_marker
        format_record = functools.partial(table.format_record, kind, export.expiring)
    count, tally = 0, backup.Tally()
    deletes = sum(backup.ERASE in fields for fields in export.markers)

    def write_markers(markers: Iterable[Json]) -> None:
        for fields in markers:
            tally.add_marker(fields)
            file.write(format_marker(fields))

    write_markers(export.markers[:1])
    file.write(names)
    write_markers(export.markers[1:])
    for key, value, expires in export.rows:
        if value is None:
            write_markers([backup.delete_marker(key)])
            deletes += 1
            continue
        file.write(format_record(key, value, expires))
        count += 1
        if export.markers:
            tally.add(key, value, expires)
    if export.markers:
        write_markers(backup.range_marker(backup.LOST, each) for each in export.lost())
        file.write(format_marker(tally.trailer()))
    return count, deletes


def export_file(path: str, kind: str, export: Export) -> tuple[int, int]:
    with _replacing(path, export.lost) as file:
        return write(file, kind, export)
