# SPDX-License-Identifier: BSD-3-Clause
"""The text of a file or a pipe: UTF-8, or the character set that the user names."""

import codecs
import io
from collections.abc import Iterable, Iterator

from lwckv.batching import VALUE_BYTES_MAX

from .records import BadLine

PIECE_CHARS = 1 << 16
# JSON takes up to six characters for a byte.
RECORD_CHARS_MAX = 7 * VALUE_BYTES_MAX
TOO_LONG = "it is longer than any record within max_value_bytes"
LINE_ENDS = ("\n", "\r")

_NOT_TEXT = {
    (
        b"\x1f\x8b",
        b"\x28\xb5\x2f\xfd",
        b"\xfd7zXZ",
    ): "compressed: pipe it in unpacked, and name '-' in its place",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook or an archive: save it as CSV, or unpack it",
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}

# The decoder works ahead of the line that is being read. So that the right line is named, it leaves
# a lone surrogate, which no valid text has, in place of bad bytes.
_UNDECODED = "\udcff"
codecs.register_error("lwckv-mark", lambda error: (_UNDECODED, getattr(error, "end", 0)))


def _check(number: int, piece: str, charset: str | None) -> None:
    if _UNDECODED in piece:
        raise BadLine(
            number,
            f"it is not {(charset or 'utf-8').upper()}: save the file as UTF-8, or name its "
            "character set, as in --charset cp1252 or --charset utf-16",
        )
    if charset is None and "\0" in piece:
        raise BadLine(
            number,
            "it has NUL bytes: name the character set, as in --charset utf-16-le, or pass "
            "--charset utf-8 if they are data",
        )


def _split(text: io.TextIOWrapper) -> Iterator[str]:
    """As readline() with a limit, which alone would part a CR from its LF."""
    piece = text.readline(PIECE_CHARS)
    while piece:
        ahead = text.readline(PIECE_CHARS) if piece[PIECE_CHARS - 1 :] == "\r" else ""
        if ahead == "\n":
            piece, ahead = piece + ahead, ""
        yield piece
        piece = ahead or text.readline(PIECE_CHARS)


def pieces(file: io.BufferedReader, charset: str | None) -> Iterator[str]:
    """Each line with its end. A long one comes in several pieces, so none need fit in memory."""
    for magic, cause in _NOT_TEXT.items():
        if file.peek().startswith(magic):
            raise BadLine(1, f"the file is {cause}")
    for mark, marked in _BYTE_ORDER_MARKS.items():
        if file.peek().startswith(mark) and not codecs.lookup(charset or "utf-8").name.startswith(
            "utf"
        ):
            raise BadLine(1, f"its byte order mark says {marked}, and --charset says {charset}")
    text = io.TextIOWrapper(file, charset or "utf-8", "lwckv-mark", newline="")
    number = 1
    try:
        for count, piece in enumerate(_split(text)):
            _check(number, piece, charset)
            yield piece if count else piece.lstrip("\ufeff")
            number += piece.endswith(LINE_ENDS)
    except UnicodeError as error:
        raise BadLine(number, f"{error}: give --charset the byte order, as in utf-16-le") from None


def blanked(source: Iterator[str], count: int) -> Iterator[str]:
    """With the first so many lines made empty, so that the others keep their numbers."""
    while count and (piece := next(source, None)) is not None:
        if piece.endswith(LINE_ENDS):
            count -= 1
            yield "\n"
    yield from source


def lines(source: Iterable[str]) -> Iterator[str]:
    """Joins the pieces of each line."""
    number, chars = 1, 0
    parts: list[str] = []
    for piece in source:
        parts.append(piece)
        if (chars := chars + len(piece)) > RECORD_CHARS_MAX:
            raise BadLine(number, TOO_LONG)
        if piece.endswith(LINE_ENDS):
            yield "".join(parts)
            number, chars, parts = number + 1, 0, []
    if chars:
        yield "".join(parts)
