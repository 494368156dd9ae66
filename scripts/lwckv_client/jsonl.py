# SPDX-License-Identifier: BSD-3-Clause
"""JSON Lines: {"key": ..., "value": ...}, with "encoding" where the record is not UTF-8."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from .encoding import ENCODINGS, decode, to_base64

# UTF-32's little-endian mark starts like UTF-16's, so it comes first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
# JSON leaves these as they are, but terminals act on some and editors break lines at others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


def lines(file: io.BufferedReader) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers, whatever their mark and line ends."""
    start = file.peek(4)
    encoding = next((name for mark, name in _MARKS if start.startswith(mark)), "utf-8")
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    try:
        for number, line in enumerate(text, 1):
            # Files that were joined have a mark at the start of each.
            if line := line.lstrip("\ufeff").strip():
                yield number, line
    finally:
        text.detach()


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a field is given twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_fields)


def parse(line: str) -> tuple[bytes, bytes]:
    """Raises ValueError with the cause."""
    if line.startswith("["):
        raise ValueError("it is an array, not an object: jq -c '.[]' makes JSON Lines of an array")
    try:
        line.encode()
        record = _DECODER.decode(line)
    except UnicodeEncodeError:
        raise ValueError("it is not UTF-8: save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not one JSON object on one line ({error.msg}, column {error.colno})"
        ) from None
    except RecursionError:
        record = None
    if not isinstance(record, dict):
        raise ValueError('it is not an object such as {"key": "k", "value": "v"}')
    for name in ("key", "value"):
        if name not in record:
            raise ValueError(f'it has no "{name}"')
        if not isinstance(record[name], str):
            raise ValueError(f'its "{name}" is not a string')
    # A scan's items have a version, which the store issues anew.
    if unknown := record.keys() - {"key", "value", "encoding", "version"}:
        raise ValueError(f"it has a field {json.dumps(min(unknown))}, which would be lost")
    encoding = record.get("encoding") or "utf8"
    if encoding not in ENCODINGS:
        raise ValueError(f'its "encoding" is not one of {", ".join(ENCODINGS)}')
    return decode(record["key"], encoding, "key"), decode(record["value"], encoding, "value")


def format_record(key: bytes, value: bytes) -> bytes:
    try:
        record = {"key": key.decode(), "value": value.decode()}
    except UnicodeDecodeError:
        record = {"key": to_base64(key), "value": to_base64(value), "encoding": "base64"}
    line = json.dumps(record, ensure_ascii=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match.group()):04x}", line).encode() + b"\n"
