# SPDX-License-Identifier: BSD-3-Clause
"""liblwckv_db, and the structs of its header."""

import ctypes
import functools
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path

from . import errors

SONAME = "liblwckv_db.so.1"
# In the order of enum lwckv_batch_type, from 1 on.
KINDS = ("put", "delete", "delete_range", "check", "add", "expire", "check_exists", "check_empty")
LIFETIMES = {"no_expiry": 1 << 62, "ttl_ms": 2 << 62, "expires_at_ms": 3 << 62}
COMPRESSIONS = ("none", "lz4", "zstd")


class DbOpts(ctypes.Structure):
    _fields_ = (
        ("opts_size", c_size_t), ("buffer_bytes", c_uint64), ("compression", c_int),
        ("must_exist", c_bool), ("read_only", c_bool), ("spdk_json_conf", c_char_p),
    )  # fmt: skip


class Result(ctypes.Structure):
    _fields_ = (
        ("version", c_uint64), ("size", c_uint64), ("count", c_uint32), ("more", c_bool),
        ("snapshot", c_uint64), ("expires_at_ms", c_uint64), ("time_ms", c_uint64),
        ("number", c_int64), ("entry", c_uint32),
    )  # fmt: skip


class EntryResult(ctypes.Structure):
    _fields_ = (("version", c_uint64), ("number", c_int64))


class WriteOpts(ctypes.Structure):
    _fields_ = (
        ("opts_size", c_size_t), ("nosync", c_bool), ("lifetime", c_uint64),
        ("results", POINTER(EntryResult)),
    )  # fmt: skip


class ReadOpts(ctypes.Structure):
    _fields_ = (
        ("opts_size", c_size_t),
        ("offset", c_uint64),
        ("snapshot", c_uint64),
        ("rest", c_uint8 * 8),
    )


class ScanOpts(ctypes.Structure):
    _fields_ = (
        ("opts_size", c_size_t), ("start", c_char_p), ("start_len", c_size_t), ("end", c_char_p),
        ("end_len", c_size_t), ("prefix", c_char_p), ("prefix_len", c_size_t), ("after", c_char_p),
        ("after_len", c_size_t), ("keys_only", c_bool), ("reverse", c_bool), ("snapshot", c_uint64),
        ("job", c_void_p),
    )  # fmt: skip


class Iovec(ctypes.Structure):
    _fields_ = (("base", c_char_p), ("len", c_size_t))


class BatchOp(ctypes.Structure):
    _fields_ = (
        ("type", c_int), ("value_count", c_int), ("value", POINTER(Iovec)), ("key", c_char_p),
        ("key_len", c_size_t), ("end", c_char_p), ("end_len", c_size_t), ("number", c_uint64),
        ("lifetime", c_uint64),
    )  # fmt: skip


class Item(ctypes.Structure):
    _fields_ = (
        ("key", c_void_p), ("key_len", c_size_t), ("value", c_void_p), ("value_len", c_size_t),
        ("version", c_uint64), ("expires_at_ms", c_uint64),
    )  # fmt: skip


@functools.cache
def library() -> ctypes.CDLL:
    """That of the checkout or the installation that has this package, or else the system's."""
    parents = Path(__file__).resolve().parents
    beside = [parents[2] / "build/lib" / SONAME] if parents[1].name == "python" else []
    beside += [parents[4] / "lib" / SONAME] if parents[1].match("share/lwckv/python") else []
    try:
        loaded = ctypes.CDLL(str(next((path for path in beside if path.exists()), SONAME)))
    except OSError as error:
        raise errors.LibraryMissing(
            f"lwckv.open() needs the C library, which pip does not install ({error}). In lwckv's "
            "source, run `make deb` and install that package, or `make && sudo make install && "
            "sudo ldconfig`; under another prefix, set LD_LIBRARY_PATH. lwckv.connect() needs none"
        ) from None
    loaded.lwckv_db_last_error.restype = c_char_p
    loaded.free.argtypes, loaded.free.restype = (c_void_p,), None
    return loaded


def check(code: int) -> None:
    if code:
        raise errors.of_code(
            code, library().lwckv_db_last_error().decode(errors="backslashreplace")
        )
