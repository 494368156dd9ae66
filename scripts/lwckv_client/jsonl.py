# SPDX-License-Identifier: BSD-3-Clause
"""JSON Lines: {"key": ..., "value": ...}, with "encoding" where the record is not UTF-8."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from . import backup
from .encoding import to_base64
from .records import BadLine, Item, Marker, decoded

# JSON leaves these as they are, but terminals act on some and editors break lines at others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_BETWEEN_RECORDS = re.compile(r"[\s,]*")


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {name.strip().lower(): value for name, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("a field is given twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_fields)


def _item(line: int, record: Any) -> Item:
    if not isinstance(record, dict):
        raise ValueError('it is not an object such as {"key": "k", "value": "v"}')
    if backup.BEGIN in record or backup.END in record:
        return Marker(line, record)
    for name in ("key", "value"):
        if name not in record:
            raise ValueError(f'it has no "{name}"')
        if not isinstance(record[name], str):
            raise ValueError(f'its "{name}" is not a string')
    # A scan's items have these two as well, which the store works out anew.
    if unknown := record.keys() - {"key", "value", "encoding", "version", "size"}:
        raise ValueError(f"it has a field {json.dumps(min(unknown))}, which would be lost")
    return decoded(line, record["key"], record["value"], str(record.get("encoding") or ""))


def _parse(line: int, text: str, at: int = 0) -> tuple[Item, int]:
    """The record that starts at `at`, which is in that line, and where it ends."""
    try:
        record, end = _DECODER.raw_decode(text, at)
        return _item(line, record), end
    except json.JSONDecodeError as error:
        line += text.count("\n", at, error.pos)
        cause = f"it is not one JSON object ({error.msg}, column {error.colno})"
        if error.pos == len(text) or error.msg.startswith("Unterminated"):
            cause += ": it is cut short"
    except RecursionError:
        cause = "it is nested too deeply to be a record"
    except ValueError as error:
        cause = str(error)
    raise BadLine(line, cause)


def _read_document(line: int, text: str) -> Iterator[Item]:
    """An array of records, or records that are spread over lines. It is held in memory."""
    array = text.startswith("[")
    at, counted = int(array), 0
    while True:
        gap = _BETWEEN_RECORDS.match(text, at)
        at = gap.end() if gap else at
        line, counted = line + text.count("\n", counted, at), at
        if array and text.startswith("]", at):
            if text[at + 1 :].strip():
                raise BadLine(line, "there is more after the end of the array")
            return
        if at == len(text):
            if array:
                raise BadLine(line, "the array has no end: the file is cut short")
            return
        item, at = _parse(line, text, at)
        yield item


def read(lines: Iterator[str]) -> Iterator[Item]:
    # Files that were joined have a byte order mark at the start of each.
    stripped = (line.lstrip("\ufeff").strip("\x1a \t\r\n") for line in lines)
    first = True
    for number, line in enumerate(stripped, 1):
        if not line or line.isspace():
            continue
        if first and (line == "{" or line.startswith("[")):
            yield from _read_document(number, "\n".join(itertools.chain([line], stripped)))
            return
        first = False
        item, end = _parse(number, line)
        if line[end:].strip() not in ("", ","):
            raise BadLine(number, f"it is not one JSON object (there is more at column {end + 1})")
        yield item


def format_marker(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def format_record(key: bytes, value: bytes) -> bytes:
    try:
        record = {"key": key.decode(), "value": value.decode()}
    except UnicodeDecodeError:
        record = {"key": to_base64(key), "value": to_base64(value), "encoding": "base64"}
    line = json.dumps(record, ensure_ascii=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match.group()):04x}", line).encode() + b"\n"
