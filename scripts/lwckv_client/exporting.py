# SPDX-License-Identifier: BSD-3-Clause
"""Writes records to a file or a pipe."""

import contextlib
import functools
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from . import backup, jsonl, table
from .encoding import quoted

Records = Iterable[tuple[bytes, bytes]]


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A regular file appears whole or not at all, so a failed export spoils no earlier one."""
    if path == "-":
        yield sys.stdout.buffer
        return
    if path.endswith("/") or os.path.isdir(path):
        raise ValueError(f"{quoted(path)} names a directory, and this format is one file")
    if os.path.exists(path) and (
        not os.path.isfile(path) or path.startswith(("/dev/std", "/dev/fd"))
    ):
        with open(path, "ab") as stream:
            yield stream
        return
    path = os.path.realpath(path)
    umask = os.umask(0)
    os.umask(umask)
    mode = stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else 0o666 & ~umask
    try:
        descriptor, partial = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".lwckv-export-")
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(partial, path)
    except BaseException:
        os.unlink(partial)
        raise


def write(file: BinaryIO, kind: str, records: Records, header: dict[str, Any] | None) -> int:
    """With a header, as a backup. Returns the number of records."""
    if kind == "jsonl":
        names, format_marker, format_record = b"", jsonl.format_marker, jsonl.format_record
    else:
        names, format_marker = table.format_header(kind), table.format_marker
        format_record = functools.partial(table.format_record, kind)
    count, tally = 0, backup.Tally()
    file.write((format_marker(header) if header else b"") + names)
    for key, value in records:
        file.write(format_record(key, value))
        count += 1
        if header:
            tally.add(key, value)
    if header:
        file.write(format_marker(tally.trailer()))
    return count


def export_file(path: str, kind: str, records: Records, header: dict[str, Any] | None) -> int:
    with _replacing(path) as file:
        return write(file, kind, records, header)
