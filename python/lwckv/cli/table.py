# SPDX-License-Identifier: BSD-3-Clause
"""CSV and TSV, with the columns key, value, encoding and expires_at_ms."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from typing import Any

from lwckv.encoding import ESCAPE, encode, unescaped
from lwckv.store import EXPIRY

from . import backup
from .layout import Hints, Layout, body_rows, detect, filled, names_of, take_sample
from .records import BadLine, Item, Marker, Notify, Record, decoded, expiry_field

SEPARATORS = {"csv": ",", "tsv": "\t"}

_MARKER = re.compile(f"\ufeff?#({'|'.join(backup.MARKERS)})=")
# What terminals act on, or editors change. A value in CSV may have tabs and line feeds.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]")
# A spreadsheet that expects another separator starts a cell there, whatever the quotes.
_FORMULA = re.compile(r'(?:^|[;\t\n])[ "]*+(?:[=@]|[-+](?![\d.]+(?:[eE][-+]?\d+)?\Z))')
_NEEDS_QUOTES = re.compile(r'[",\n]|^\s|\s\Z')


def _marker(line: int, text: str) -> Marker:
    pairs = (word.partition("=") for word in text.strip('\ufeff#",;|\t\r\n').split())
    return Marker(line, {name: value for name, _, value in pairs})


def _repeats_header(layout: Layout, cells: list[str]) -> bool:
    header = layout.header
    if not header or header[layout.key] not in cells[layout.key].casefold():
        return False
    return names_of(cells[: filled(cells)]) == header[: filled(header)]


def _is_marker(layout: Layout, cells: list[str]) -> bool:
    """A spreadsheet adds empty cells to it. With escapes, such a row is a record."""
    if not cells[0].startswith(("#", "\ufeff")) or not _MARKER.match(cells[0]):
        return False
    return (len(cells) if layout.escapes else filled(cells)) == 1


def _item(layout: Layout, line: int, cells: list[str]) -> Item | None:
    """None for a header that is repeated. Raises ValueError with the cause."""
    if _is_marker(layout, cells):
        return _marker(line, cells[0])
    if len(cells) > layout.width and filled(cells) > layout.width:
        raise ValueError(
            f"it has {filled(cells)} cells, too many: quote a cell that holds the separator"
        )
    if len(cells) <= max(layout.key, layout.value):
        missing = "key" if len(cells) <= layout.key else "value"
        advice = "" if layout.header else "; --skip-lines passes over a title"
        raise ValueError(f"it has no cell for the {missing}{advice}")
    key, value = cells[layout.key], cells[layout.value]
    if _repeats_header(layout, cells):
        if filled(cells) > 2 or cells[0].startswith("\ufeff"):
            return None
        raise ValueError(
            "it repeats the header: remove it, or if it is a record, pass "
            f"--no-header --skip-lines {layout.skip_lines}"
        )
    encoding, expires = (
        "" if at is None else "".join(cells[at:][:1]) for at in (layout.encoding, layout.expires)
    )
    # An export names each row's encoding, and escapes nothing.
    in_doubt = layout.escapes is None and not encoding.strip()
    if in_doubt and (escape := ESCAPE.search(key) or ESCAPE.search(value)):
        raise ValueError(
            f"its {escape.group()} may be a backslash escape, as jq's @tsv and lwckv scan write "
            "them, or data: pass --escapes or --no-escapes"
        )
    try:
        record = decoded(line, key, value, encoding, expires)
    except ValueError as error:
        if "encoding" in layout.header or layout.expires is not None:
            raise
        raise ValueError(f"{error}: quote a cell that holds the separator") from None
    if layout.escapes and ("\\" in key or "\\" in value):
        return Record(line, unescaped(record.key), unescaped(record.value), record.expires)
    return record


def read(lines: Iterator[str], kind: str, hints: Hints, notify: Notify) -> Iterator[Item]:
    sample = list(itertools.islice(lines, hints.skip_lines + 1))
    first = "".join(sample[hints.skip_lines :])
    if _MARKER.match(first.lstrip('"')) and not (hints.escapes and "\t" in first):
        yield _marker(len(sample), first)
        hints = dataclasses.replace(hints, skip_lines=len(sample))
    sample += take_sample(lines)
    layout = detect(sample, SEPARATORS[kind], hints, notify)
    for line, cells in body_rows(layout, itertools.chain(sample[layout.skip_lines :], lines)):
        try:
            item = _item(layout, line, cells)
        except ValueError as error:
            raise BadLine(line, error) from None
        if item:
            yield item


def format_header(kind: str, expiring: bool) -> bytes:
    return (
        SEPARATORS[kind].join(["key", "value", "encoding", *[EXPIRY] * expiring]).encode() + b"\n"
    )


def format_marker(fields: dict[str, Any]) -> bytes:
    pairs = (f"{name}={text}" for name, text in backup.as_text(fields).items())
    return f"#{' '.join(pairs)}\n".encode()


def _plain(kind: str, key: bytes, value: bytes) -> list[str] | None:
    """The two cells as text, if that is safe to show and to open, and reads back the same."""
    try:
        cells = [key.decode(), value.decode()]
    except UnicodeDecodeError:
        return None
    if any(_CONTROL.search(cell) or _FORMULA.search(cell) for cell in cells):
        return None
    # TSV is written without quotes, so that cut and awk read it too.
    for cell in cells if kind == "tsv" else cells[:1]:
        if "\t" in cell or "\n" in cell or (kind == "tsv" and cell.startswith('"')):
            return None
    if kind == "tsv":
        return cells
    return ['"' + c.replace('"', '""') + '"' if _NEEDS_QUOTES.search(c) else c for c in cells]


def format_record(kind: str, expiring: bool, key: bytes, value: bytes, expires: int) -> bytes:
    cells, encoding = _plain(kind, key, value), "utf8"
    if cells is None:
        # In base64, these bytes start with a plus, and so with a formula.
        plus = any(b"\xf8" <= data[:1] <= b"\xfb" for data in (key, value))
        encoding = "hex" if plus else "base64"
        cells = [encode(key, encoding), encode(value, encoding)]
    cells += [encoding, *[str(expiry_field(expires) or "")] * expiring]
    return SEPARATORS[kind].join(cells).encode() + b"\n"
