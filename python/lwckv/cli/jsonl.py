# SPDX-License-Identifier: BSD-3-Clause
"""JSON Lines: {"key": ..., "value": ...}, with "encoding" where the record is not UTF-8."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from lwckv.encoding import to_base64
from lwckv.store import EXPIRY

from . import backup, text
from .records import BadLine, Item, Marker, decoded, expiry_field

# JSON leaves these as they are, but terminals act on some and editors break lines at others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Files that were joined have a byte order mark at the start of each.
_BLANKS = "\ufeff\x1a \t\r\n"
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff\x1a]*")
# An error this near to the end of the text may be a token that is cut, such as a pair of \uXXXX.
_TOKEN_CHARS_MAX = 12


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {name.strip().lower(): value for name, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("a field is given twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_fields)


def _item(line: int, record: Any) -> Item:
    if not isinstance(record, dict):
        raise ValueError('it is not an object such as {"key": "k", "value": "v"}')
    if not record.keys().isdisjoint(backup.MARKERS):
        return Marker(line, record)
    for name in ("key", "value"):
        if name not in record:
            raise ValueError(f'it has no "{name}"')
        if not isinstance(record[name], str):
            raise ValueError(f'its "{name}" is not a string')
    # A scan's items have these two as well, which the store works out anew.
    if unknown := record.keys() - {"key", "value", "encoding", "version", "size", EXPIRY}:
        raise ValueError(f"it has a field {json.dumps(min(unknown))}, which would be lost")
    encoding, expires = (str(record.get(name) or "") for name in ("encoding", EXPIRY))
    return decoded(line, record["key"], record["value"], encoding, expires)


def _cause(error: ValueError | RecursionError, column: int = 0) -> str:
    """`column` is that of the parsed text's first character, counted from 0."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply to be a record"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    column = error.colno + (column if error.lineno == 1 else 0)
    rest = error.doc[error.pos :].strip()
    cut = any(word.startswith(rest) for word in ("true", "false", "null"))
    cut = cut or error.msg.startswith("Unterminated")
    return f"it is not one JSON object ({error.msg}, column {column})" + ": it is cut short" * cut


class _Document:
    """An array of records, or records that are spread over lines. It holds about one at a time."""

    def __init__(self, source: Iterator[str]) -> None:
        self._source = source
        self._text = ""
        # Where the next record is looked for, and the line of that place.
        self._at = 0
        self._line = 1
        # Of the text's first character.
        self._column = 0

    def _extend(self) -> bool:
        """Drops what is parsed, and at least doubles the rest. False at the end of the file."""
        parts = [self._text[self._at :]]
        if len(parts[0]) > text.RECORD_CHARS_MAX:
            raise BadLine(self._line, text.TOO_LONG)
        wanted = max(len(parts[0]), text.PIECE_CHARS)
        while wanted > 0 and (piece := next(self._source, None)) is not None:
            parts.append(piece.rstrip("\r\n") + "\n" * piece.endswith(text.LINE_ENDS))
            wanted -= len(piece)
        if len(parts) == 1:
            return False
        line_start = self._text.rfind("\n", 0, self._at) + 1
        self._column = self._at - line_start + (0 if line_start else self._column)
        self._text, self._at = "".join(parts), 0
        return True

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _next_char(self) -> str:
        """Goes to the first after the gap between two records. Empty at the end of the file."""
        while True:
            if gap := _BETWEEN_RECORDS.match(self._text, self._at):
                self._advance(gap.end())
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def _parse(self) -> Item:
        while True:
            try:
                record, end = _DECODER.raw_decode(self._text, self._at)
                item = _item(self._line, record)
            except json.JSONDecodeError as error:
                near_end = len(self._text) - error.pos <= _TOKEN_CHARS_MAX
                if (near_end or error.msg.startswith("Unterminated")) and self._extend():
                    continue
                self._advance(min(error.pos, len(self._text.rstrip())))
                raise BadLine(self._line, _cause(error, self._column)) from None
            except (ValueError, RecursionError) as error:
                raise BadLine(self._line, _cause(error)) from None
            self._advance(end)
            return item

    def items(self) -> Iterator[Item]:
        array = self._next_char() == "["
        self._at += array
        last_line = self._line
        while (char := self._next_char()) and not (array and char == "]"):
            yield self._parse()
            last_line = self._line
        if array and not char:
            raise BadLine(last_line, "the array has no end: the file is cut short")
        self._at += array
        if self._next_char():
            raise BadLine(self._line, "there is more after the end of the array")


def _read_lines(source: Iterator[str]) -> Iterator[Item]:
    for number, padded in enumerate(text.lines(source), 1):
        line = padded.strip(_BLANKS)
        if not line or line.isspace():
            continue
        try:
            record, end = _DECODER.raw_decode(line)
            item = _item(number, record)
        except (ValueError, RecursionError) as error:
            raise BadLine(number, _cause(error)) from None
        if line[end:].strip() not in ("", ","):
            raise BadLine(number, f"it is not one JSON object (there is more at column {end + 1})")
        yield item


def read(source: Iterator[str]) -> Iterator[Item]:
    """`source` is as text.pieces() gives it."""
    blank_lines = 0
    for piece in source:
        if start := piece.strip(_BLANKS).strip():
            rest = itertools.chain(itertools.repeat("\n", blank_lines), [piece], source)
            spread = start == "{" or start.startswith("[")
            yield from _Document(rest).items() if spread else _read_lines(rest)
            return
        blank_lines += piece.endswith(text.LINE_ENDS)


def format_marker(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def format_record(key: bytes, value: bytes, expires: int) -> bytes:
    record: dict[str, str | int]
    try:
        record = {"key": key.decode(), "value": value.decode()}
    except UnicodeDecodeError:
        record = {"key": to_base64(key), "value": to_base64(value), "encoding": "base64"}
    if expires:
        record[EXPIRY] = expiry_field(expires)
    line = json.dumps(record, ensure_ascii=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match.group()):04x}", line).encode() + b"\n"
