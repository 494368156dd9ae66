# SPDX-License-Identifier: BSD-3-Clause
"""Import and export."""

import contextlib
import io
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import BinaryIO

from . import jsonl
from .connection import RpcError
from .loader import Loader
from .store import Store


class TransferError(Exception):
    pass


@contextlib.contextmanager
def _progress(total_bytes: int | None, shown: bool) -> Iterator[Callable[[int], object]]:
    """Gives a function that takes the bytes done since the last call."""
    try:
        from tqdm import tqdm
    except ImportError:
        shown = False
    if not shown:
        yield lambda _: None
        return
    with tqdm(total=total_bytes, unit="B", unit_scale=True, leave=False) as bar:
        yield bar.update


def _load(loader: Loader, file: io.BufferedReader, advance: Callable[[int], object]) -> None:
    number = 0
    try:
        for number, line in jsonl.lines(file):
            loader.add(number, *jsonl.parse(line))
            advance(len(line) + 1)
    except ValueError as error:
        loader.finish()
        if isinstance(error, UnicodeDecodeError):
            raise TransferError(f"after line {number}, the text is not {error.encoding}") from None
        raise TransferError(f"line {number}: {error}") from None
    loader.finish()


def import_records(store: Store, path: str, show_progress: bool) -> int:
    """Returns the number of records. An error says how far the file is stored."""
    loader = Loader(store)
    with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
        try:
            with _progress(os.fstat(file.fileno()).st_size or None, show_progress) as advance:
                _load(loader, file, advance)
        except (TransferError, RpcError, OSError, KeyboardInterrupt) as error:
            loader.note_acknowledged()
            rest = (
                "Nothing after it is" if isinstance(error, TransferError) else "Later ones may be"
            )
            raise TransferError(
                f"{str(error) or 'interrupted'}. {loader.stored_records} records are stored, "
                f"up to line {loader.stored_line}. {rest}; importing again is safe"
            ) from None
    return loader.stored_records


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A regular file appears whole or not at all, so a failed export spoils no earlier one."""
    if path == "-":
        yield sys.stdout.buffer
        return
    if path.endswith("/"):
        raise ValueError(f"{path} names a folder, and export writes one file")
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


def export_records(store: Store, path: str, show_progress: bool, **bounds: bytes) -> int:
    """Returns the number of records."""
    count = 0
    estimate = None if any(bounds.values()) else store.info["used_bytes"]
    with _replacing(path) as file, _progress(estimate, show_progress) as advance:
        for key, value in store.scan(limit=None, keys_only=False, **bounds):
            advance(file.write(jsonl.format_record(key, value)))
            count += 1
    return count
