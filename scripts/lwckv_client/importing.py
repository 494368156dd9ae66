# SPDX-License-Identifier: BSD-3-Clause
"""Stores the records of a file, a pipe or a directory."""

import collections
import contextlib
import io
import itertools
import os
import select
import stat
from collections.abc import Callable, Iterator
from typing import Any

from . import backup, formats, restore, terminal, tree
from .connection import RpcError
from .encoding import quoted
from .loader import Loader
from .records import BadLine, Item, Marker, Notify, Record
from .spool import Spool
from .store import Store

_MARKER_REACH_BYTES = 1024
_IDLE_SECONDS = 0.1
_RESTORE_ATTEMPTS = 5

Reread = Callable[[], Iterator[Record]]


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
def _loading(loader: Loader, by_line: bool, again: str = "importing again") -> Iterator[None]:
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
        raise ValueError(f"{str(error) or 'interrupted'}. {stored}; {again} is safe") from None


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except (ValueError, RpcError, OSError, KeyboardInterrupt) as error:
        raise ValueError(f"{str(error) or 'interrupted'}. The store is unchanged") from None


def _may_end_as_backup(file: io.FileIO) -> bool:
    at = max(os.fstat(file.fileno()).st_size - _MARKER_REACH_BYTES, 0)
    tail = os.pread(file.fileno(), _MARKER_REACH_BYTES, at)
    return backup.END.encode() in tail.replace(b"\0", b"")


def _check_sizes(store: Store, record: Record) -> Record:
    try:
        store.check(record.key, record.value)
    except ValueError as error:
        raise BadLine(record.line, error) from None
    return record


def _load(store: Store, loader: Loader, contents: restore.Contents, plan: restore.Plan) -> None:
    loader.use_reserve = True
    for attempts_left in reversed(range(_RESTORE_ATTEMPTS)):
        try:
            restore.prepare(store, plan)
            for record in contents.records():
                loader.add(*record)
            loader.finish()
        except RpcError as error:
            if not attempts_left or not restore.outlasts(store, error):
                raise
            loader.start_over()
        else:
            return


def _restore(
    store: Store, loader: Loader, items: Iterator[Item], reread: Reread | None, mode: restore.Mode
) -> None:
    """Reads the whole backup before it changes the store."""
    with contextlib.ExitStack() as stack:
        with _checking():
            spool = None
            if reread is None:
                spool = stack.enter_context(contextlib.closing(Spool()))
                reread = spool.records
            contents = restore.Contents(reread)
            for record in backup.checked(items, required=True, found=contents.backups.append):
                contents.count(_check_sizes(store, record))
                if spool:
                    spool.add(record)
            if spool:
                spool.finish()
            plan = restore.plan(store, contents, mode)
        again = f"restoring again with --{mode or 'replace'}"
        try:
            with _loading(loader, by_line=True, again=again):
                _load(store, loader, contents, plan)
        except ValueError as error:
            harm = "The store's own keys were erased, and it is INCOMPLETE until a restore succeeds"
            raise ValueError(
                f"{error}. {harm if plan.has_erased else 'Nothing was erased'}"
            ) from None


def import_file(
    store: Store, path: str, how: formats.Reading, is_backup: bool, mode: restore.Mode, shown: bool
) -> int:
    """Returns the number of records. A file that starts as a backup is taken for one."""
    loader = Loader(store)
    with io.FileIO(0 if path == "-" else path) as file:
        status = os.fstat(file.fileno())
        regular = stat.S_ISREG(status.st_mode)
        start = file.tell() if regular else 0
        twice = regular and _may_end_as_backup(file)
        total = status.st_size * (1 + twice) if regular else None
        with terminal.progress(total, shown) as advance:

            def read(notify: Notify) -> Iterator[Item]:
                source = _Input(file.fileno(), loader, advance)
                return formats.read(io.BufferedReader(source, 1 << 16), how, notify)

            def reread() -> Iterator[Record]:
                file.seek(start)
                return backup.checked(read(lambda _: None))

            with _checking():
                items = read(terminal.say)
                first = list(itertools.islice(items, 1))
                items = itertools.chain(first, items)
            if is_backup or any(isinstance(item, Marker) for item in first):
                _restore(store, loader, items, reread if regular else None, mode)
                return loader.stored_records
            with _loading(loader, by_line=True):
                records = backup.checked(items)
                if twice:
                    # A backup that has lost its header is refused before any of it is stored.
                    collections.deque(records, maxlen=0)
                    records = reread()
                for record in records:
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
