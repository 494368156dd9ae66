# SPDX-License-Identifier: BSD-3-Clause
"""An exception for each error."""

import errno as codes


class Error(Exception):
    """`errno` is the store's, and positive."""

    errno = 0


class NotFound(Error, KeyError):
    """The key is absent."""

    errno = codes.ENOENT


class CheckFailed(Error):
    """Nothing is written. `entry` is the check's place in its batch, and `version` its key's."""

    errno = codes.ECANCELED

    def __init__(self, entry: int, version: int | None) -> None:
        super().__init__(entry, version)
        self.entry = entry
        self.version = version

    def __str__(self) -> str:
        found = "" if self.version is None else f": its key has version {self.version}"
        return f"the check in entry {self.entry} has failed{found}"


class InvalidArgument(Error, ValueError):
    errno = codes.EINVAL


class TooLarge(Error, ValueError):
    """It is past a limit."""

    errno = codes.E2BIG


class Overflow(Error, OverflowError):
    """A counter would leave 64 bits."""

    errno = codes.ERANGE


class Full(Error):
    errno = codes.ENOSPC


class QuotaExceeded(Full):
    errno = codes.EDQUOT


class ReadOnly(Error):
    """It was opened so, or its drive is failing."""

    errno = codes.EROFS


class Busy(Error):
    """The folder is open elsewhere, or the store has no room for the call at the moment."""

    errno = codes.EBUSY


class NoStore(Error):
    errno = codes.ENODEV


class Unavailable(Error):
    """The store is not serving, or its daemon cannot be reached. A write may have taken effect."""

    errno = codes.EAGAIN


class SnapshotExpired(Error):
    errno = codes.ETIME


class Damaged(Error):
    errno = codes.EBADMSG


class IOFailure(Error):
    """A write may have taken effect, as a whole."""

    errno = codes.EIO


class Closed(Error, ValueError):
    errno = codes.EBADF


class Forked(Error):
    """The parent of this process had opened a folder."""

    errno = codes.ECHILD


class LibraryMissing(Error, ImportError):
    errno = codes.ELIBACC


_KINDS: dict[int, type[Error]] = {
    kind.errno: kind for kind in (*Error.__subclasses__(), QuotaExceeded)
}
_KINDS |= {codes.ENOMEM: Busy, codes.ESTALE: Damaged}
_KINDS |= dict.fromkeys((codes.ECONNREFUSED, codes.ECONNRESET, codes.ETIMEDOUT), Unavailable)
del _KINDS[codes.ECANCELED]


def of_code(code: int, message: str) -> Error:
    """The code is negative, as the store gives it."""
    error = _KINDS.get(-code, Error)(message)
    error.errno = -code
    return error
