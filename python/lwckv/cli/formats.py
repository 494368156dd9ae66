# SPDX-License-Identifier: BSD-3-Clause
"""Which format a path means, and the records of a file in it."""

import io
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import backup, jsonl, layout, ldb, table, text
from .records import BadLine, Item, Notify

EXPORTED = ("jsonl", "csv", "tsv", "dir")
IMPORTED = (*EXPORTED, "ldb")
_EXTENSIONS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
}


@dataclass(frozen=True)
class Reading:
    """How to read a file. None leaves it to the file."""

    format: str | None = None
    charset: str | None = None
    hints: layout.Hints = field(default_factory=layout.Hints)


def of_path(path: str) -> str | None:
    if path != "-" and (path.endswith("/") or os.path.isdir(path)):
        return "dir"
    return _EXTENSIONS.get(os.path.splitext(path)[1].lower())


def _of_content(source: Iterator[str], hints: layout.Hints) -> tuple[str, Iterator[str]]:
    """The format, and the text from its start again."""
    if hints != layout.Hints(skip_lines=hints.skip_lines):
        return "csv", source
    # Where one line tells, a slow pipe is not kept waiting for more.
    head = list(itertools.islice(source, hints.skip_lines + 1))
    if not "".join(head[hints.skip_lines :]).startswith(("{", "[{")):
        head += itertools.islice(source, layout.TITLE_LINES_MAX - 1)
    sample, source = head[hints.skip_lines :], itertools.chain(head, source)
    start = "".join(line[:100].lstrip("\ufeff") for line in sample).lstrip()
    if not start or start.startswith(("{", "[{")):
        return "jsonl", source
    if start.startswith(f"#{backup.BEGIN}") or layout.has_header(sample):
        return "csv", source
    if start.startswith("["):
        return "jsonl", source
    if any(line.lstrip("\ufeff").startswith("0x") and ldb.ARROW in line for line in sample):
        return "ldb", source
    raise BadLine(1, "it is not JSON, nor is there a header with 'key' and 'value': pass --format")


def read(file: io.BufferedReader, how: Reading, notify: Notify) -> Iterator[Item]:
    """Raises BadLine, after the items before that line."""
    source = text.blanked(text.pieces(file, how.charset), how.hints.skip_lines)
    kind, source = (how.format, source) if how.format else _of_content(source, how.hints)
    if kind == "jsonl":
        yield from jsonl.read(source)
    elif kind == "ldb":
        yield from ldb.read(text.lines(source), notify)
    else:
        yield from table.read(text.lines(source), kind, how.hints, notify)
