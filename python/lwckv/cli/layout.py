# SPDX-License-Identifier: BSD-3-Clause
"""Works out from its first lines how a table is laid out, or says why that is ambiguous."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lwckv.batching import VALUE_BYTES_MAX
from lwckv.encoding import ENCODINGS, quoted
from lwckv.store import EXPIRY

from .records import BadLine, Notify

SEPARATORS = ",\t;|"
TITLE_LINES_MAX = 50
SAMPLE_LINES = 1000
SAMPLE_CHARS = 1 << 20

_UNCLOSED = "a quote is never closed"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_COLUMN_NAME = re.compile(
    r"(.*[ _-])?(keys?|values?|val|k|v|id|name|code|data|text|content|description|label|title"
    r"|field|item|setting|property|parameter|col(umn)? ?\d|schlüssel|wert|clé|valeur|clave|valor)"
)
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")

csv.field_size_limit(4 * VALUE_BYTES_MAX)

# The line that it starts in, and its cells.
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Hints:
    """What the user has said. None leaves it to the file."""

    separator: str | None = None
    header: bool | None = None
    columns: tuple[str, str] | None = None
    quotes: bool | None = None
    trim: bool | None = None
    escapes: bool | None = None
    skip_lines: int = 0


@dataclass(frozen=True)
class Layout:
    separator: str
    quote: str | None = '"'
    quotes_in_doubt: bool = False
    # Whether a backslash starts an escape. None where the file does not tell.
    escapes: bool | None = False
    # Whether blanks after and before a separator are only there for the eye.
    pad_after: bool = False
    pad_before: bool = False
    # The lines before the first record.
    skip_lines: int = 0
    header: tuple[str, ...] = ()
    key: int = 0
    value: int = 1
    encoding: int | None = None
    expires: int | None = None
    width: int = 2

    def rows(self, lines: Iterable[str], strict: bool = True) -> Iterator[Row]:
        """Those that are not blank. The lines start after `skip_lines`."""
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.pad_after,
            strict=strict,
        )
        line = self.skip_lines + 1
        try:
            for cells in reader:
                if self.pad_before:
                    cells = [cell.rstrip(" ") for cell in cells]
                # With escapes, a key may be all blanks.
                kept = self.escapes and len(cells) > 1 and cells[0]
                if kept or any(cell.strip("\x1a\ufeff \t") for cell in cells):
                    yield line, cells
                line = self.skip_lines + reader.line_num + 1
        except csv.Error as error:
            if "limit" in str(error):
                cause = "a cell is past max_value_bytes, or its quote is never closed"
            elif "end of data" in str(error):
                cause = _UNCLOSED
            else:
                cause = 'text follows a closing quote, and a quote inside a cell is written ""'
            raise BadLine(line, f"{cause}; if quotes are data, pass --no-quotes") from None


def names_of(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(cell.strip("\ufeff\xa0 \t\"':*").casefold() for cell in cells)


def filled(cells: list[str] | tuple[str, ...]) -> int:
    """The count of cells, without the empty ones at the end."""
    return max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)


def _rows(sample: list[str], layout: Layout) -> list[Row]:
    return list(layout.rows(sample[layout.skip_lines :], strict=False))


def _find_header(sample: list[str], tried: list[Layout], hints: Hints) -> tuple[Layout, Row] | None:
    wanted = set(names_of(hints.columns or ("key", "value")))
    found = [
        (layout, row)
        for layout in tried
        for row in _rows(sample[: layout.skip_lines + TITLE_LINES_MAX], layout)
        if wanted <= set(names_of(row[1]))
    ]
    return min(found, key=lambda pair: pair[1][0], default=None)


def has_header(sample: list[str]) -> bool:
    return _find_header(sample, [Layout(each) for each in SEPARATORS], Hints()) is not None


def _skip_title(sample: list[str], layout: Layout, header: Row, notify: Notify) -> None:
    line, cells = header
    above = _rows(sample[: line - 1], layout)
    if not above:
        return
    if above[-1][0] == line - 1 and all(2 <= filled(row) <= filled(cells) for _, row in above):
        raise BadLine(
            line,
            "it looks like a header, but the lines above it look like records: pass "
            f"--skip-lines {line - 1} if they are a title, or --no-header if all are records",
        )
    notify(f"the header is in line {line}; what is above it is taken for a title")


def _under_header(layout: Layout, header: Row, hints: Hints, notify: Notify) -> Layout:
    line, cells = header
    names = names_of(cells)
    wanted = names_of(hints.columns or ("key", "value"))
    for name in (*wanted, "encoding", EXPIRY):
        if names.count(name) > 1:
            raise BadLine(line, f"two columns are called {quoted(name)}")
    key, value = map(names.index, wanted)
    encoding, expires = (
        names.index(name) if name in names and name not in wanted else None
        for name in ("encoding", EXPIRY)
    )
    for at, name in enumerate(names[: filled(names)]):
        if at not in (key, value, encoding, expires) and not hints.columns:
            if name.startswith("enc"):
                raise BadLine(line, f"if the column {quoted(name)} is the encoding, call it that")
            if name.startswith("expires") and "at" in name:
                raise BadLine(
                    line,
                    f"if the column {quoted(name)} is the time of expiry, call it {EXPIRY}; to "
                    "leave it out, pass --columns key,value",
                )
            notify(f"the column {quoted(name) if name else at + 1} is not imported")
    single = layout.quote and all(re.fullmatch(" *'.*'", cells[at]) for at in (key, value))
    return dataclasses.replace(
        layout,
        quote="'" if single else layout.quote,
        skip_lines=line + len(re.findall("\r\n?|\n", "".join(cells))),
        header=names,
        key=key,
        value=value,
        encoding=encoding,
        expires=expires,
        width=filled(names),
    )


def _is_record(cells: list[str]) -> bool:
    return len(cells) >= 2 and (
        filled(cells) <= 2 or (filled(cells) == 3 and cells[2].strip() in ENCODINGS)
    )


def _looks_like_header(rows: list[Row]) -> bool:
    """By its words, or because it has words above a column of numbers."""
    first, *rest = (cells[:2] for _, cells in rows if len(cells) >= 2)

    def named(cells: list[str]) -> bool:
        return all(_COLUMN_NAME.fullmatch(name) for name in names_of(cells))

    if {"key", "value"} & set(names_of(first)):
        return True
    if named(first) and not (rest and all(map(named, rest))):
        return True
    return not any(re.search(r"\d", cell) for cell in first) and any(
        len(rest) >= 2 and first[at].strip() and all(_NUMBER.fullmatch(row[at]) for row in rest)
        for at in (0, 1)
    )


def _without_names(sample: list[str], tried: list[Layout], hints: Hints, notify: Notify) -> Layout:
    """Keys are in the first column and values in the second."""
    scores = [sum(_is_record(cells) for _, cells in _rows(sample, each)) for each in tried]
    best = [each for each, score in zip(tried, scores, strict=True) if score == max(scores)]
    layout = dataclasses.replace(best[0], encoding=2, width=3)
    if not (rows := _rows(sample, layout)):
        return layout
    line, first = rows[0]
    if hints.columns:
        raise BadLine(line, f"no header has the columns {' and '.join(map(quoted, hints.columns))}")
    if sample[line - 1].lstrip().startswith('{"') and hints.header is None:
        raise BadLine(line, "it looks like JSON: pass --format jsonl, or else --no-header")
    if not max(scores):
        raise BadLine(
            line,
            "there is no header with 'key' and 'value', nor are there two columns: "
            "name them with --columns KEY,VALUE, or pass --separator",
        )
    if len(best) > 1 and layout.separator != "\t":
        choices = " or ".join(quoted(each.separator) for each in best)
        raise BadLine(line, f"the separator may be {choices}: pass --separator")
    if hints.header:
        end = rows[1][0] - 1 if len(rows) > 1 else len(sample)
        return dataclasses.replace(layout, skip_lines=end, header=names_of(first))
    if hints.header is None and _is_record(first):
        if _looks_like_header(rows):
            raise BadLine(line, "it may be a header or a record: pass --header or --no-header")
        if filled(first) == 1 and len(rows) > 1 and all(filled(row) > 1 for _, row in rows[1:]):
            raise BadLine(
                line, f"it may be a title or a record: pass --skip-lines {line} or --no-header"
            )
        notify(f"no header has 'key' and 'value', so line {line} is a record (see --header)")
    return layout


def _with_padding(sample: list[str], layout: Layout, first_line: int, notify: Notify) -> Layout:
    """Blanks are data, unless the first row and all the others have them beside the separator."""
    spaced = dataclasses.replace(layout, skip_lines=first_line - 1, pad_after=True)
    separator = re.escape(layout.separator)
    # A quoted or an empty cell after the first separator tells nothing.
    telling = re.compile(f'(?:"[^"]*")?[^{separator}]*?( ?){separator}(.?)', re.DOTALL)
    found = [
        (line, match.group(1) == " ", match.group(2) == " ")
        for line, _ in _rows(sample, spaced)
        if (match := telling.match(sample[line - 1])) and match.group(2) not in '"\r\n'
    ]
    padded = [line for line, _, after in found if after]
    if not padded or padded[0] != found[0][0]:
        return layout
    if len(padded) == len(found):
        notify("every line has blanks beside the separator, so they are left out (see --no-trim)")
        return dataclasses.replace(layout, pad_after=True, pad_before=all(row[1] for row in found))
    if layout.header and len(padded) > 1:
        raise BadLine(padded[1], "its blanks may be data or not: pass --no-trim or --trim")
    return layout


def take_sample(lines: Iterator[str]) -> list[str]:
    sample, chars = [], 0
    for line in itertools.islice(lines, SAMPLE_LINES):
        sample.append(line)
        if (chars := chars + len(line)) > SAMPLE_CHARS:
            break
    return sample


def _with_tab_quoting(sample: list[str], layout: Layout) -> Layout:
    """Spreadsheets quote the cells of TSV, and most other programs never do."""
    literal = dataclasses.replace(layout, quote=None)
    plain = list(literal.rows(sample))
    opened = [(line, cell) for line, cells in plain for cell in cells if cell.startswith('"')]
    try:
        list(layout.rows(sample))
    except BadLine as error:
        # The sample may have ended inside a cell.
        whole = all(len(cells) > max(layout.key, layout.value) for _, cells in plain)
        return layout if _UNCLOSED in str(error) and not whole else literal
    if (
        not opened
        or any(len(cells) < 2 or filled(cells) > layout.width for _, cells in plain)
        or any(re.search('.""|[,;]', cell) for _, cell in opened)
        or len(opened) >= 2 * len(plain)
    ):
        return layout
    raise BadLine(opened[0][0], "its quotes may be data or not: pass --no-quotes or --quotes")


def body_rows(layout: Layout, lines: Iterator[str]) -> Iterator[Row]:
    """Where the meaning of quotes is still open, the lines from the first quote on settle it."""
    if layout.quotes_in_doubt:
        sample: list[str] = []
        passed = layout.skip_lines

        def until_quoted() -> Iterator[str]:
            nonlocal passed
            for line in lines:
                if line.startswith('"') or '\t"' in line:
                    sample.extend([line, *take_sample(lines)])
                    return
                passed += 1
                yield line

        yield from layout.rows(until_quoted())
        layout = _with_tab_quoting(sample, dataclasses.replace(layout, skip_lines=passed))
        lines = itertools.chain(sample, lines)
    yield from layout.rows(lines)


def _with_escapes(sample: list[str], hints: Hints, notify: Notify) -> Layout:
    """A program wrote the file, so it has no title or padding, and any text may be a record."""
    layout = Layout(
        hints.separator or "\t",
        '"' if hints.quotes else None,
        escapes=True,
        pad_after=bool(hints.trim),
        pad_before=bool(hints.trim),
        skip_lines=hints.skip_lines,
    )
    if hints.header is False or not (rows := _rows(sample, layout)):
        return layout
    line, cells = rows[0]
    if set(names_of(hints.columns or ("key", "value"))) <= set(names_of(cells)):
        if not hints.header and not hints.columns:
            notify(f"line {line} is taken for the header (see --no-header)")
        return _under_header(layout, rows[0], hints, notify)
    if hints.columns:
        raise BadLine(line, f"no header has the columns {' and '.join(map(quoted, hints.columns))}")
    if hints.header:
        return dataclasses.replace(layout, skip_lines=line, header=names_of(cells))
    notify(f"no header has 'key' and 'value', so line {line} is a record (see --header)")
    return layout


def detect(sample: list[str], usual_separator: str, hints: Hints, notify: Notify) -> Layout:
    """`sample` is the first lines of the file. Raises BadLine where they are ambiguous."""
    if hints.escapes:
        return _with_escapes(sample, hints, notify)
    skip, separators = hints.skip_lines, hints.separator
    if hint := _EXCEL_HINT.fullmatch("".join(sample[skip : skip + 1])):
        skip, separators = skip + 1, separators or hint.group(1)
    tried = [
        Layout(separator, None if hints.quotes is False else '"', skip_lines=skip)
        for separator in dict.fromkeys(separators or usual_separator + SEPARATORS)
    ]
    if hints.header is not False and (found := _find_header(sample, tried, hints)):
        _skip_title(sample, *found, notify)
        layout, first_line = _under_header(*found, hints, notify), found[1][0]
    else:
        layout, first_line = _without_names(sample, tried, hints, notify), skip + 1
    if hints.trim is not None:
        layout = dataclasses.replace(layout, pad_after=hints.trim, pad_before=hints.trim)
    elif layout.separator not in "\t ":
        layout = _with_padding(sample, layout, first_line, notify)
    quoted_header = layout.header and '"' in sample[first_line - 1]
    if layout.separator == "\t" and hints.quotes is None and not quoted_header:
        layout = dataclasses.replace(layout, quotes_in_doubt=layout.quote == '"')
    if layout.separator == "\t":
        layout = dataclasses.replace(layout, escapes=hints.escapes)
    return layout
