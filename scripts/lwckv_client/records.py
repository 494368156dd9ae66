# SPDX-License-Identifier: BSD-3-Clause
"""What the readers of files yield."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .encoding import ENCODINGS, decode

# Tells the user something that is no error.
Notify = Callable[[str], None]


class Record(NamedTuple):
    line: int
    key: bytes
    value: bytes


class Marker(NamedTuple):
    """The header or the trailer of a backup."""

    line: int
    fields: dict[str, Any]


Item = Record | Marker


class BadLine(ValueError):
    def __init__(self, line: int, cause: object) -> None:
        super().__init__(f"line {line}: {cause}")


def decoded(line: int, key: str, value: str, encoding: str) -> Record:
    """Raises ValueError with the cause."""
    encoding = encoding.strip().lower().replace("-", "") or "utf8"
    if encoding not in ENCODINGS:
        raise ValueError(f'its "encoding" is not one of {", ".join(ENCODINGS)}')
    return Record(line, decode(key, encoding, "key"), decode(value, encoding, "value"))
