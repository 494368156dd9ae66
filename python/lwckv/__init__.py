# SPDX-License-Identifier: BSD-3-Clause
"""An ordered key-value store: in a folder with open(), or a daemon's with connect()."""

import os

from .database import Batch, Database, Snapshot
from .errors import (
    Busy,
    CheckFailed,
    Closed,
    Damaged,
    Error,
    Forked,
    Full,
    InvalidArgument,
    IOFailure,
    LibraryMissing,
    NoStore,
    NotFound,
    Overflow,
    QuotaExceeded,
    ReadOnly,
    SnapshotExpired,
    TooLarge,
    Unavailable,
)
from .model import Estimate, Record
from .remote import Remote, default_socket
from .version import VERSION as __version__

__all__ = [
    "Batch", "Busy", "CheckFailed", "Closed", "Damaged", "Database", "Error", "Estimate", "Forked",
    "Full", "IOFailure", "InvalidArgument", "LibraryMissing", "NoStore", "NotFound", "Overflow",
    "QuotaExceeded", "ReadOnly", "Record", "Snapshot", "SnapshotExpired", "TooLarge", "Unavailable",
    "__version__", "connect", "open",
]  # fmt: skip


def open(
    folder: str | os.PathLike[str],
    *,
    create: bool = True,
    read_only: bool = False,
    buffer_bytes: int = 0,
    compression: str = "none",
) -> Database:
    """Runs the store in this process. The compression, none, lz4 or zstd, is for a new one."""
    # The commands start faster without ctypes.
    from .folder import Folder

    return Database(Folder(os.fsencode(folder), create, read_only, buffer_bytes, compression))


def connect(
    socket: str | os.PathLike[str] | None = None,
    store: str = "default",
    *,
    timeout: float | None = 30,
) -> Database:
    """To a daemon's JSON-RPC socket. The timeout is for one that answers nothing at all."""
    return Database(
        Remote(default_socket() if socket is None else os.fspath(socket), store, timeout)
    )
