# SPDX-License-Identifier: BSD-3-Clause
"""Which format a path means, and the records of a file in it."""

import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from . import backup, jsonl, layout, table
from .records import BadLine, Item, Notify
from .text import Text

FORMATS = ("jsonl", "csv", "tsv", "dir")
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


def _of_content(text: Text, hints: layout.Hints) -> str:
    if hints != layout.Hints(skip_lines=hints.skip_lines):
        return "csv"
    # Where one line tells, a slow pipe is not kept waiting for more.
    if "".join(text.peek(hints.skip_lines + 1)[hints.skip_lines :]).startswith("{"):
        return "jsonl"
    sample = text.peek(hints.skip_lines + layout.TITLE_LINES_MAX)[hints.skip_lines :]
    start = "".join(line[:100] for line in sample).lstrip()
    if not start or start.startswith("{"):
        return "jsonl"
    if start.startswith(f"#{backup.BEGIN}") or layout.has_header(sample):
        return "csv"
    if start.startswith("["):
        return "jsonl"
    raise BadLine(1, "it is not JSON, nor is there a header with 'key' and 'value': pass --format")


def read(
    file: io.BufferedIOBase,
    how: Reading,
    notify: Notify,
    advance: Callable[[int], object] = lambda _: None,
) -> Iterator[Item]:
    """Raises BadLine, after the items before that line."""
    text = Text(file, how.charset, advance)
    kind = how.format or _of_content(text, how.hints)
    if kind == "jsonl":
        skip = how.hints.skip_lines
        yield from jsonl.read("" if at < skip else line for at, line in enumerate(text.lines()))
    else:
        yield from table.read(text.lines(notify), kind, how.hints, notify)
