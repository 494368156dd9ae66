# SPDX-License-Identifier: BSD-3-Clause
"""Stores the records of a file, a pipe or a directory."""

import collections
import contextlib
import dataclasses
import functools
import io
import itertools
import os
import select
import stat
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lwckv.connection import RpcError
from lwckv.encoding import quoted
from lwckv.store import Store

from . import backup, chain, formats, restore, terminal, tree
from .loader import Loader
from .records import BadLine, Item, Marker, Record
from .spool import Spool, reader

_IDLE_SECONDS = 0.1
_RESTORE_ATTEMPTS = 5

Advance = Callable[[int], object]


class _Input(io.FileIO):
    """Stores what it has before it waits for a slow pipe, since idle staged batches expire."""

    def __init__(self, descriptor: int, loader: Loader, advance: Advance) -> None:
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
def _checking(path: str = "") -> Iterator[None]:
    try:
        yield
    except (ValueError, RpcError, OSError, KeyboardInterrupt) as error:
        cause = f"{quoted(path)}: " * bool(path) + (str(error) or "interrupted")
        raise ValueError(f"{cause}. The store is unchanged") from None


class _File:
    """A regular file can be read again, and a pipe cannot."""

    def __init__(self, path: str, how: formats.Reading, stack: contextlib.ExitStack) -> None:
        self.path = path
        self._how = how if how.format else dataclasses.replace(how, format=formats.of_path(path))
        self._file = stack.enter_context(io.FileIO(0 if path == "-" else path))
        status = os.fstat(self._file.fileno())
        self.is_regular = stat.S_ISREG(status.st_mode)
        self._start = self._file.tell() if self.is_regular else 0
        self.may_be_backup = self.is_regular and backup.may_end_file(self._file.fileno())
        self.bytes_to_read = status.st_size * (1 + self.may_be_backup)

    def items(self, loader: Loader, advance: Advance) -> Iterator[Item]:
        source: io.BufferedReader = io.BufferedReader(
            _Input(self._file.fileno(), loader, advance), 1 << 16
        )
        return formats.read(source, self._how, terminal.say)

    def again(self, advance: Advance) -> Iterator[Record]:
        source = reader(self._file.fileno(), self._start, advance)
        return backup.checked(formats.read(source, self._how, lambda _: None))


def _check_sizes(store: Store, record: Record) -> Record:
    try:
        store.check(record.key, record.value)
    except ValueError as error:
        raise BadLine(record.line, error) from None
    return record


def _load(store: Store, loader: Loader, contents: restore.Contents, plan: restore.Plan) -> None:
    loader.use_reserve = loader.exact = True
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


def _part(records: Callable[[], Iterator[Record]], start: int, stop: int) -> Iterator[Record]:
    """It reads to the end, where a file that has changed meanwhile fails its checksum."""
    return (record for at, record in enumerate(records()) if start <= at < stop)


class _Restore:
    """Reads all its files whole before it changes the store."""

    def __init__(self, store: Store, loader: Loader, stack: contextlib.ExitStack) -> None:
        self._store = store
        self._loader = loader
        self._stack = stack
        self._links: list[chain.Link] = []
        self._files = 0
        self._contents = restore.Contents(lambda: iter(()))

    def check(self, file: _File, items: Iterator[Item], advance: Advance) -> None:
        spool = None if file.is_regular else self._stack.enter_context(contextlib.closing(Spool()))
        records = spool.records if spool else functools.partial(file.again, advance)
        found: list[backup.Backup] = []
        for record in backup.checked(items, required=True, found=found.append):
            self._contents.count(_check_sizes(self._store, record))
            if spool:
                spool.add(record)
        if spool:
            spool.finish()
        start = 0
        for each in found:
            stop = start + each.records + each.deletes
            part = functools.partial(_part, records, start, stop)
            self._links.append(chain.Link(file.path, each, part))
            start = stop
        self._files += 1
        self._contents.records, self._contents.backups = records, found

    def run(self, mode: restore.Mode) -> None:
        store, contents, links = self._store, self._contents, self._links
        is_chain = self._files > 1 or any(link.backup.is_increment() for link in links)
        with _checking():
            if is_chain:
                chain.check(links)
                contents.records = functools.partial(chain.records, links)
                contents.backups, contents.is_overcounted = [chain.summary(links)], True
            plan = restore.plan(store, contents, mode)
        again = f"restoring again with --{mode or 'replace'}"
        try:
            with _loading(self._loader, not is_chain, again), restore.quotas_lifted(store, plan):
                _load(store, self._loader, contents, plan)
        except ValueError as error:
            harm = "The store's own keys were erased, and it is INCOMPLETE until a restore succeeds"
            raise ValueError(
                f"{error}. {harm if plan.has_erased else 'Nothing was erased'}"
            ) from None


def import_files(
    store: Store,
    paths: Sequence[str],
    how: formats.Reading,
    is_backup: bool,
    mode: restore.Mode,
    shown: bool,
) -> int:
    """Returns the number of records. Several files are a chain of backups, and a file that starts
    as a backup is taken for one."""
    loader = Loader(store)
    with contextlib.ExitStack() as stack:
        file, *later = files = [_File(path, how, stack) for path in paths]
        total = sum(each.bytes_to_read for each in files) if file.is_regular else None
        advance = stack.enter_context(terminal.progress(total, shown))
        with _checking(file.path if later else ""):
            items = file.items(loader, advance)
            first = list(itertools.islice(items, 1))
            items = itertools.chain(first, items)
        if is_backup or later or any(isinstance(item, Marker) for item in first):
            whole = _Restore(store, loader, stack)
            for each in files:
                with _checking(each.path if later else ""):
                    whole.check(
                        each, items if each is file else each.items(loader, advance), advance
                    )
            whole.run(mode)
            return loader.stored_records
        with _loading(loader, by_line=True):
            records = backup.checked(items)
            if file.may_be_backup:
                # A backup that has lost its header is refused before any of it is stored.
                collections.deque(records, maxlen=0)
                records = file.again(advance)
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
