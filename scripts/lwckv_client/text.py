# SPDX-License-Identifier: BSD-3-Clause
"""The lines of a file or a pipe, whatever its character set and line ends."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

from .batching import VALUE_BYTES_MAX
from .records import BadLine, Notify

HEAD_BYTES = 4096
# JSON takes up to six characters for a byte.
LINE_CHARS_MAX = 7 * VALUE_BYTES_MAX

# UTF-32's little-endian mark starts like UTF-16's, so it comes first.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_NOT_TEXT = {
    (
        b"\x1f\x8b",
        b"\x28\xb5\x2f\xfd",
        b"\xfd7zXZ",
    ): "compressed: pipe it, unpacked, into an import of '-'",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook or an archive: save it as CSV, or unpack it",
}
_UNDECODED = re.compile("[\udc00-\udcff]")
_DECODED = re.compile("[^\0-\x7f\udc00-\udcff]")
# What other code pages give, and Western text in Windows-1252 does not: bytes that it lacks, words
# with no plain letter, and signs or capitals inside a word.
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]|[\x80-\xff]{4}|[\xc0-\xff]{3}|[a-z][\x82\x83\x88\x8e\x9f]"
    rb"|[A-Za-z][\x84\x86\x87\x89\x8a\xa1-\xac\xb1\xb3\xb6\xb9\xbc-\xde][a-z]"
)


def _keep_undecoded(error: UnicodeError) -> tuple[str, int]:
    """As surrogateescape, but for any byte, so that the line can be named."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("lwckv", _keep_undecoded)


class _Rejoined(io.RawIOBase):
    """A stream with the head that was read from it, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase, advance: Callable[[int], object]):
        self._head = io.BytesIO(head)
        self._rest = rest
        self._advance = advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read1(len(buffer))
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)


def _unicode_form(head: bytes) -> str | None:
    """From the byte order mark, or else from the zero bytes that wide ASCII has."""
    for name in ("utf-8", *_WIDE):
        if head.startswith("\ufeff".encode(name)):
            return name
    shares = {}
    for name in _WIDE if b"\0" in head else ():
        text = head.decode(name, "replace")
        if "\0" not in text and re.search("[,;\t|{]", text):
            shares[name] = len(re.findall("[\t-~]", text)) / len(text)
    return max(shares, key=lambda name: shares[name]) if sum(shares.values()) > 0.1 else None


def _refusal(number: int, charset: str) -> BadLine:
    return BadLine(
        number,
        f"it is not {charset.upper()}: save the file as UTF-8, or name its character set, "
        "as in --charset cp1252",
    )


class Text:
    """Lines keep their ends. `advance` takes the count of bytes of each read."""

    def __init__(
        self,
        file: io.BufferedIOBase,
        charset: str | None = None,
        advance: Callable[[int], object] = lambda _: None,
    ) -> None:
        head = file.read(HEAD_BYTES)
        for magic, cause in _NOT_TEXT.items():
            if head.startswith(magic):
                raise BadLine(1, f"the file is {cause}")
        self._charset = charset or _unicode_form(head)
        stream = io.BufferedReader(_Rejoined(head, file, advance), 1 << 16)
        self._text = io.TextIOWrapper(stream, self._charset or "utf-8", "lwckv", newline="")
        self._ahead: list[str] = []

    def _read_line(self) -> str:
        return self._text.readline(LINE_CHARS_MAX)

    def peek(self, count: int) -> list[str]:
        """Up to so many of the first lines, unchecked, and fewer if they are long."""
        while len(self._ahead) < count and sum(map(len, self._ahead)) < 1 << 20:
            if not (line := self._read_line()):
                break
            self._ahead.append(line)
        return [line.lstrip("\ufeff") for line in self._ahead]

    def lines(self, notify: Notify | None = None) -> Iterator[str]:
        """With `notify`, a file that is not UTF-8 may be Windows-1252, as spreadsheets save it."""
        charset = self._charset or (None if notify else "utf-8")
        western = False
        number = 0
        while line := self._ahead.pop(0) if self._ahead else self._read_line():
            number += 1
            if len(line) == LINE_CHARS_MAX:
                raise BadLine(number, "it is longer than any record within max_value_bytes")
            if not line.isascii():
                undecoded = _UNDECODED.search(line)
                if charset is None and undecoded and notify:
                    western = True
                    notify(f"line {number} is not UTF-8, so the file is read as Windows-1252")
                charset = charset or "utf-8"
                if western:
                    data = line.encode(errors="surrogateescape")
                    if _DECODED.search(line) or _NOT_WESTERN.search(data):
                        raise _refusal(number, charset if undecoded else "cp1252")
                    line = data.decode("cp1252")
                elif undecoded:
                    raise _refusal(number, charset)
            yield line.lstrip("\ufeff") if number == 1 else line
