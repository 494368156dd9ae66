# SPDX-License-Identifier: BSD-3-Clause
"""Directory trees: each regular file is a record, and its relative path is the key."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator

from lwckv import batching

# Takes the key, the cause, and whether data is left behind with it.
Skip = Callable[[bytes, str, bool], None]

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY
# These would fail every file that follows as well.
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
_KINDS = {
    stat.S_IFLNK: "a symbolic link",
    stat.S_IFDIR: "a directory",
    stat.S_IFREG: "a file",
    stat.S_IFIFO: "a named pipe",
    stat.S_IFSOCK: "a socket",
}


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _kind(mode: int) -> str:
    return _KINDS.get(stat.S_IFMT(mode), "a device")


def _cause(error: Exception) -> str:
    return (isinstance(error, OSError) and error.strerror) or str(error)


def _read_file(directory: int, name: bytes, max_value_bytes: int) -> bytes:
    # The flags hold even if a link or a pipe has just taken the file's place.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(name, flags, dir_fd=directory), "rb") as file:
        batching.check_value(os.fstat(file.fileno()).st_size, max_value_bytes)
        value = file.read(batching.VALUE_BYTES_MAX + 1) or b""
    batching.check_value(len(value), max_value_bytes)
    return value


def _read_directory(
    directory: int, path: bytes, pending: list[bytes], max_value_bytes: int, skip: Skip
) -> Iterator[tuple[bytes, bytes]]:
    """Adds the directories in it to `pending`."""
    names = sorted(map(os.fsencode, os.listdir(directory)))
    if path and not names:
        skip(path, "it is an empty directory", False)
    below = []
    for name in names:
        key = os.path.join(path, name)
        try:
            mode = os.lstat(name, dir_fd=directory).st_mode
            if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
                skip(key, f"it is {_kind(mode)}", False)
                continue
            batching.check_key(key, "path")
            if stat.S_ISDIR(mode):
                below.append(key)
            else:
                yield key, _read_file(directory, name, max_value_bytes)
        except (OSError, ValueError) as error:
            skip(key, _cause(error), True)
    pending += reversed(below)


def read(root: str, max_value_bytes: int, skip: Skip) -> Iterator[tuple[bytes, bytes]]:
    """Follows no link below the root."""
    with _closing(os.open(root, _DIRECTORY)) as top:
        pending = [b""]
        while pending:
            path = pending.pop()
            try:
                with _closing(os.open(path or b".", _DIRECTORY | os.O_NOFOLLOW, dir_fd=top)) as at:
                    yield from _read_directory(at, path, pending, max_value_bytes, skip)
            except OSError as error:
                skip(path or b".", _cause(error), True)


def _parts(key: bytes) -> list[bytes]:
    parts = key.split(b"/")
    if b"\0" in key:
        raise ValueError("a path cannot hold a NUL")
    if key.startswith(b"/"):
        raise ValueError("it is an absolute path")
    if {b"", b".", b".."} & set(parts):
        raise ValueError("a part of its path is empty, '.' or '..'")
    return parts


def _descend(top: int, names: list[bytes]) -> int:
    """Opens a directory one name at a time, so that no link is followed."""
    at = os.dup(top)
    for name in names:
        with _closing(at) as parent:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=parent)
            try:
                at = os.open(name, _DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            except NotADirectoryError:
                kind = _kind(os.lstat(name, dir_fd=parent).st_mode)
                raise ValueError(f"its path needs a directory where there is {kind}") from None
    return at


def _write_file(directory: int, name: bytes, value: bytes) -> None:
    """By a rename, which shows no half file and writes through no hard link."""
    try:
        mode = os.lstat(name, dir_fd=directory).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        raise ValueError(f"there is {_kind(mode)} in its place")
    partial = f".lwckv-export-{secrets.token_hex(8)}"
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
    try:
        with open(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode & stat.S_IRWXU)
            file.write(value)
            if mode is not None:
                file.flush()
                os.fsync(descriptor)
        os.rename(partial, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial, dir_fd=directory)
        raise


def write(root: str, records: Iterable[tuple[bytes, bytes]], skip: Skip) -> int:
    """Writes nothing outside the root. Returns the number of files."""
    count = 0
    os.makedirs(root, 0o700, exist_ok=True)
    with _closing(os.open(root, _DIRECTORY)) as top:
        for key, value in records:
            try:
                *names, name = _parts(key)
                with _closing(_descend(top, names)) as directory:
                    _write_file(directory, name, value)
                count += 1
            except (OSError, ValueError) as error:
                if isinstance(error, OSError) and error.errno in _FATAL:
                    raise OSError(error.errno, error.strerror, os.fsdecode(key)) from None
                skip(key, _cause(error), True)
    return count
