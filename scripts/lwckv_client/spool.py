# SPDX-License-Identifier: BSD-3-Clause
"""Keeps the records of a pipe, so that they can be read again."""

import contextlib
import struct
import tempfile
from collections.abc import Iterator

from .encoding import quoted
from .records import Record

_HEAD = struct.Struct("<QII")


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
            self._file.write(_HEAD.pack(record.line, len(record.key), len(record.value)))
            self._file.writelines(record[1:])
        except OSError as error:
            raise self._refusal(error) from None

    def finish(self) -> None:
        try:
            self._file.flush()
        except OSError as error:
            raise self._refusal(error) from None

    def records(self) -> Iterator[Record]:
        self._file.seek(0)
        while head := self._file.read(_HEAD.size):
            line, key_bytes, value_bytes = _HEAD.unpack(head)
            yield Record(line, self._file.read(key_bytes), self._file.read(value_bytes))
