# SPDX-License-Identifier: BSD-3-Clause
"""What the readers of files yield."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from lwckv.encoding import ENCODINGS, decode
from lwckv.store import EXPIRY

# As milliseconds, these are in 1970.
_SECONDS_FROM, _SECONDS_UNTIL = 10**9, 10**10

# As a time of expiry: none, whatever the key's prefix says. A file has it as a word.
NEVER, NEVER_TEXT = (1 << 64) - 2, "never"

# Tells the user something that is no error.
Notify = Callable[[str], None]


class Record(NamedTuple):
    line: int
    key: bytes
    value: bytes
    # In Unix milliseconds; 0 for none.
    expires: int = 0


class Marker(NamedTuple):
    """A line of a backup that is no record, such as its header."""

    line: int
    fields: dict[str, Any]


Item = Record | Marker


class BadLine(ValueError):
    def __init__(self, line: int, cause: object) -> None:
        super().__init__(f"line {line}: {cause}")


def _expiry(text: str) -> int:
    if not text.strip():
        return 0
    if text.strip().lower() == NEVER_TEXT:
        return NEVER
    if not (match := re.fullmatch(r"\s*([0-9]{1,15})(?:[.,]0{1,2})?\s*", text)):
        raise ValueError(f"its {EXPIRY} is not a Unix time in milliseconds, with all its digits")
    if 0 < (expires := int(match.group(1))) < _SECONDS_UNTIL and expires > _SECONDS_FROM:
        raise ValueError(f"its {EXPIRY} looks like a time in seconds, and would have long passed")
    return expires


def expiry_field(expires: int) -> int | str:
    return NEVER_TEXT if expires == NEVER else expires


def decoded(line: int, key: str, value: str, encoding: str, expires: str = "") -> Record:
    """Raises ValueError with the cause."""
    encoding = encoding.strip().lower().replace("-", "") or "utf8"
    if encoding not in ENCODINGS:
        raise ValueError(f'its "encoding" is not one of {", ".join(ENCODINGS)}')
    data = decode(key, encoding, "key"), decode(value, encoding, "value")
    return Record(line, *data, _expiry(expires))
