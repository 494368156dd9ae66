# SPDX-License-Identifier: BSD-3-Clause
"""Messages, progress, and figures as people read them."""

import codecs
import contextlib
import io
import sys
from collections.abc import Callable, Iterator, Sequence

from lwckv.encoding import harmless, quoted

_bars: list[object] = []


def _escape_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    data = error.object[error.start : error.end].encode(errors="surrogateescape")
    return "".join(rf"\x{byte:02x}" for byte in data), error.end


def set_up_streams() -> None:
    """A file or a pipe gets UTF-8 in any locale. A terminal gets \\xNN for what it cannot show."""
    codecs.register_error("lwckv-escape", _escape_bytes)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="lwckv-escape")


def say(message: str) -> None:
    """On standard error, in place of a progress bar, which its next step draws again."""
    clear = "\r\x1b[K" if _bars else ""
    print(f"{clear}lwckv: {harmless(message)}", file=sys.stderr)


class Skipped:
    """Names each file or key that is left out."""

    def __init__(self) -> None:
        self.count = 0
        self.with_data = 0

    def __call__(self, key: bytes, cause: str, has_data: bool) -> None:
        self.count += 1
        self.with_data += has_data
        say(f"skipped {quoted(key)}: {cause}")


@contextlib.contextmanager
def progress(total_bytes: int | None, shown: bool) -> Iterator[Callable[[int], object]]:
    """Gives a function that takes the bytes done since the last call."""
    if shown:
        try:
            from tqdm import tqdm
        except ImportError:
            shown = False
    if not shown:
        yield lambda _: None
        return
    with tqdm(total=total_bytes, unit="B", unit_scale=True, leave=False) as bar:
        _bars.append(bar)
        try:
            yield bar.update
        finally:
            _bars.pop()


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"


def duration(nanoseconds: float) -> str:
    for unit, scale in ("s", 1e9), ("ms", 1e6), ("us", 1e3):
        if nanoseconds >= scale:
            return f"{nanoseconds / scale:.1f} {unit}"
    return f"{nanoseconds:.0f} ns"


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def columns(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` columns are set to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
