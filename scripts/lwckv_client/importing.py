# SPDX-License-Identifier: BSD-3-Clause
"""Stores the records of a file, a pipe or a directory."""

import contextlib
import io
import os
import select
import stat
from collections.abc import Callable, Iterator
from typing import Any

from . import backup, formats, terminal, tree
from .connection import RpcError
from .encoding import quoted
from .loader import Loader
from .records import BadLine, Record
from .store import Store

_MARKER_REACH_BYTES = 1024
_IDLE_SECONDS = 0.1


class _Input(io.FileIO):
    """Stores what it has before it waits for a slow pipe, since idle staged batches expire."""

    def __init__(self, descriptor: int, loader: Loader, advance: Callable[[int], object]) -> None:
        super().__init__(descriptor, closefd=False)
        self._loader = loader
        self._advance = advance

    def readinto(self, buffer: Any) -> int:
        if not select.select([self], [], [], _IDLE_SECONDS)[0]:
            self._loader.finish()
        count = super().readinto(buffer)
        self._advance(count)
        return count


@contextlib.contextmanager
def _loading(loader: Loader, by_line: bool) -> Iterator[None]:
    """An error says how much is stored."""
    try:
        try:
            yield
        except ValueError:
            loader.finish()
            raise
        loader.finish()
    except (ValueError, RpcError, OSError, KeyboardInterrupt) as error:
        loader.note_acknowledged()
        exact = isinstance(error, ValueError)
        last = f"line {loader.stored_line}" if by_line else quoted(loader.stored_key)
        if loader.stored_records:
            rest = "Nothing after it is" if exact else "Later ones may be"
            stored = f"{loader.stored_records} records are stored, up to {last}. {rest}"
        else:
            stored = "0 records are stored" if exact else "0 records are known to be stored"
        raise ValueError(
            f"{str(error) or 'interrupted'}. {stored}; importing again is safe"
        ) from None


def _may_be_backup(file: io.FileIO) -> bool:
    """By its start or its end, either of which may have been lost."""
    start, size = file.tell(), os.fstat(file.fileno()).st_size
    ends = (start, max(start, size - _MARKER_REACH_BYTES))
    return any(
        backup.BEGIN.encode()
        in os.pread(file.fileno(), _MARKER_REACH_BYTES, at).replace(b"\0", b"")
        for at in ends
    )


def _check_sizes(store: Store, record: Record) -> Record:
    try:
        store.check(record.key, record.value)
    except ValueError as error:
        raise BadLine(record.line, error) from None
    return record


def import_file(store: Store, path: str, how: formats.Reading, is_backup: bool, shown: bool) -> int:
    """Returns the number of records. A backup that can be read twice is checked first."""
    loader = Loader(store)
    with io.FileIO(0 if path == "-" else path) as file, _loading(loader, by_line=True):
        status = os.fstat(file.fileno())
        regular = stat.S_ISREG(status.st_mode)
        twice = regular and _may_be_backup(file)
        total = status.st_size * (1 + twice) if regular else None
        with terminal.progress(total, shown) as advance:

            def reader() -> io.BufferedReader:
                return io.BufferedReader(_Input(file.fileno(), loader, advance), 1 << 16)

            if twice:
                start = file.tell()
                items = formats.read(reader(), how, lambda _: None)
                for record in backup.checked(items, is_backup):
                    _check_sizes(store, record)
                file.seek(start)
            for record in backup.checked(formats.read(reader(), how, terminal.say), is_backup):
                loader.add(*_check_sizes(store, record))
    return loader.stored_records


def import_tree(store: Store, root: str, skip: tree.Skip, shown: bool) -> int:
    """Returns the number of files."""
    loader = Loader(store)
    with _loading(loader, by_line=False), terminal.progress(None, shown) as advance:
        for key, value in tree.read(root, store.info["max_value_bytes"], skip):
            loader.add(0, key, value)
            advance(len(value))
    return loader.stored_records
