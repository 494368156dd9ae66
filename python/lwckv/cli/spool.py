# SPDX-License-Identifier: BSD-3-Clause
"""Keeps the records of a pipe, so that they can be read again."""

import contextlib
import io
import os
import struct
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from lwckv.encoding import quoted

from .records import Record

_HEAD = struct.Struct("<QIIQ")


class _Position(io.RawIOBase):
    def __init__(self, descriptor: int, at: int, advance: Callable[[int], object]) -> None:
        self._descriptor = descriptor
        self._at = at
        self._advance = advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._at)
        self._at += count
        self._advance(count)
        return count


def reader(
    descriptor: int, at: int, advance: Callable[[int], object] = lambda _: None
) -> io.BufferedReader:
    """Has a position of its own, so that several can read one file."""
    return io.BufferedReader(_Position(descriptor, at, advance), 1 << 16)


class Spool:
    """Its file is private, and has no name that could outlast the process."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="lwckv-")  # noqa: SIM115

    def close(self) -> None:
        # It flushes, which fails again if the disk is full.
        with contextlib.suppress(OSError):
            self._file.close()

    @staticmethod
    def _refusal(error: OSError) -> ValueError:
        return ValueError(
            f"cannot keep the backup in {quoted(tempfile.gettempdir())} while it is checked: "
            f"{error.strerror}. Name another folder in TMPDIR, or import from a file"
        )

    def add(self, record: Record) -> None:
        try:
            line, key, value, expires = record
            self._file.writelines((_HEAD.pack(line, len(key), len(value), expires), key, value))
        except OSError as error:
            raise self._refusal(error) from None

    def finish(self) -> None:
        try:
            self._file.flush()
        except OSError as error:
            raise self._refusal(error) from None

    def records(self) -> Iterator[Record]:
        file = reader(self._file.fileno(), 0)
        while head := file.read(_HEAD.size):
            line, key_bytes, value_bytes, expires = _HEAD.unpack(head)
            yield Record(line, file.read(key_bytes), file.read(value_bytes), expires)
