"""The readers and writers of import and export, on bytes."""

import csv
import gzip
import io
import json
import re

import pytest
from harness import TOP
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lwckv.cli import backup, exporting, formats
from lwckv.cli.layout import Hints
from lwckv.cli.text import PIECE_CHARS
from lwckv.encoding import printable
from lwckv.store import Row

KINDS = ["jsonl", "csv", "tsv"]
PLAIN = [("café", "Zürich – 5 €"), ("b", "2")]
CSV = "key,value\ncafé,Zürich – 5 €\nb,2\n"
JSONL = '{"key": "café", "value": "Zürich – 5 €"}\n{"key": "b", "value": "2"}\n'
STORE = {"name": "default", "uuid": "4f1d", "compression": "none"}
HEADER = backup.header(STORE, {"durable_on_device": False}, 7, [b"", b"z", b""])


def opened(data):
    return io.BufferedReader(io.BytesIO(data.encode() if isinstance(data, str) else data))


def read(data, kind=None, charset=None, notes=None, required=False, **hints):
    how = formats.Reading(kind, charset, Hints(**hints))
    items = formats.read(opened(data), how, ([] if notes is None else notes).append)
    return [(record.key, record.value) for record in backup.checked(items, required)]


def written(kind, records, header=None):
    file = io.BytesIO()
    rows = [Row(*record) for record in records]
    exporting.write(file, kind, exporting.Export(rows, [header] if header else []))
    return file.getvalue()


def as_bytes(records):
    return [(key.encode(), value.encode()) for key, value in records]


@pytest.mark.parametrize("text", [CSV, CSV.replace(",", "\t"), JSONL])
def test_character_sets_and_line_ends(text):
    for end in "\n", "\r\n", "\r", "\r\r\n":
        lines = text.replace("\n", end)
        for saved in lines, "\ufeff" + lines, lines.rstrip():
            assert read(saved) == as_bytes(PLAIN)
            for charset in "utf-16", "utf-16-le", "utf-16-be", "utf-32-be":
                assert read(saved.encode(charset), charset=charset) == as_bytes(PLAIN)
        assert read(lines.encode("cp1252"), charset="cp1252") == as_bytes(PLAIN)


@pytest.mark.parametrize("kind", [None, "csv"])
@pytest.mark.parametrize(
    ("charset", "word", "line"),
    [
        ("cp1252", "café", 3),
        ("cp1250", "Plzeň", 3),
        ("cp1254", "Muğla", 3),
        ("cp1257", "Rīga", 3),
        ("cp1251", "Москва", 3),
        ("shift_jis", "東京", 3),
        ("utf-16", "plain", 1),
        ("utf-16-le", "plain", 1),
        ("utf-32-be", "plain", 1),
    ],
)
def test_a_character_set_other_than_utf_8_must_be_named(kind, charset, word, line):
    data = f"key,value\na,1\nb,{word}\n".encode(charset)
    with pytest.raises(ValueError, match=f"line {line}: .*--charset"):
        read(data, kind)
    assert read(data, kind, charset)[1] == (b"b", word.encode())


def test_bytes_that_the_named_character_set_lacks_are_refused():
    with pytest.raises(ValueError, match="line 3: it is not UTF-16"):
        read("key,value\na,1\nb,2".encode("utf-16")[:-1], charset="utf-16")
    with pytest.raises(ValueError, match="line 1: .*utf-16-le"):
        read(CSV.encode("utf-16-le"), charset="utf-16")
    for marked in "utf-8-sig", "utf-16":
        with pytest.raises(ValueError, match="byte order mark says"):
            read("é,1\n".encode(marked), "csv", charset="cp1252")
    assert read("key,value\na,\0\n", charset="utf-8") == [(b"a", b"\0")]


def test_a_line_end_at_the_end_of_a_piece_is_one_line_end():
    for length in range(PIECE_CHARS - 5, PIECE_CHARS + 1):
        for end in "\r\n", "\r":
            with pytest.raises(ValueError, match="line 4: it has no cell"):
                read(end.join(["key,value", "a," + "v" * length, "b,2", "c", ""]))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_record_of_an_array_may_be_cut_anywhere_by_a_piece(indent):
    last = {"key": "😀\n", "value": '"', "version": 12345, "size": None}
    for length in range(PIECE_CHARS - 150, PIECE_CHARS - 20):
        text = json.dumps([{"key": "a", "value": "v" * length}, last], indent=indent)
        assert read(text) == [(b"a", b"v" * length), ("😀\n".encode(), b'"')]


def test_an_error_in_a_long_line_gives_its_column():
    text = json.dumps([{"key": "a", "value": "v" * 1000}] * 300)[:-1] + ', {"key" "b"}]'
    with pytest.raises(ValueError, match=f"line 1: .*column {len(text) - 4}\\)"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";"),
        CSV.replace(",", "|"),
        "sep=:\n" + CSV.replace(",", ":"),
        CSV.replace(",", ", "),
        CSV.replace(",", "   | "),
        CSV.replace("\n", ",,\n,,,\n  \n") + "\x1a",
        "Prices, March\n\n" + CSV,
        "Prices,\n# as of today\n" + CSV,
        " Value ,KEY\nZürich – 5 €,café\n2,b\n",
        ",key,value,notes\n0,café,Zürich – 5 €,x\n1,b,2\n",
        '"key"\t"value"\n"café"\t"Zürich – 5 €"\n"b"\t2\n',
        "'key','value'\n'café','Zürich – 5 €'\n'b','2'\n",
        "key,value\ncafé,Zürich – 5 €\n\ufeffkey,value\nb,2\n",
        "key,value,encoding\ncafé,Zürich – 5 €,UTF-8\n62,32,Hex\n",
        "café,Zürich – 5 €\nb,2\n",
        "café;Zürich – 5 €;;\nb;2;;\n",
        "café\tZürich – 5 €\nb\t2\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert read(text, "csv") == read(text, "tsv") == as_bytes(PLAIN)


@pytest.mark.parametrize(
    "text",
    [
        JSONL.replace("key", "Key"),
        f"\n\ufeff{JSONL}\n  \n",
        "[" + JSONL.replace("}\n{", "}, {") + "]",
        JSONL.replace("{", "{\n  ").replace('", ', '",\n  '),
    ],
)
def test_json_as_people_save_it(text):
    assert read(text) == as_bytes(PLAIN)


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ('key,value\n a ," b\r\n""c"", "\nd, e\n', [(" a ", ' b\r\n"c", '), ("d", " e")]),
        ('key, value\na, 1\nb,"2, 3"\nc, " 4"\n', [("a", "1"), ("b", "2, 3"), ("c", " 4")]),
        ("key;value\na;1,5\n#b;=2\nc;\n", [("a", "1,5"), ("#b", "=2"), ("c", "")]),
        ('key,value\na,5" disk\nb,C:\\new\n', [("a", '5" disk'), ("b", "C:\\new")]),
        ('a,"x\nkey,value\ny"\nb,z\n', [("a", "x\nkey,value\ny"), ("b", "z")]),
        ('key\tvalue\na\t"Hi" she said\nb\t"x"\n', [("a", '"Hi" she said'), ("b", '"x"')]),
        ('key\tvalue\na\t"open\nb\t2\n', [("a", '"open'), ("b", "2")]),
        ('key\tvalue\na\t"1\n2"\nb\t"5"" disk"\n', [("a", "1\n2"), ("b", '5" disk')]),
        ("a\tC:\\Users\nb\t\\d+\n", [("a", "C:\\Users"), ("b", "\\d+")]),
        ("key\tvalue\tencoding\na\tC:\\new\\\\\tutf8\n", [("a", "C:\\new\\\\")]),
        ("a\t1,5\nb\t2,5\n", [("a", "1,5"), ("b", "2,5")]),
        ("key1,value1\nkey2,value2\n", [("key1", "value1"), ("key2", "value2")]),
        ("key,value\n", []),
        ("", []),
    ],
)
def test_cells_are_data(text, records):
    assert read(text, "tsv" if "\t" in text else "csv") == as_bytes(records)


@pytest.mark.parametrize(
    ("text", "cause", "hints", "last"),
    [
        ("id,name\na,b\n", "line 1: .*--header", {"header": True}, ("a", "b")),
        ("city,people\na,1\nb,2\n", "line 1: .*--header", {"header": True}, ("b", "2")),
        ("Report,\na,b\nc,d\n", "line 1: .*--skip-lines 1", {"skip_lines": 1}, ("c", "d")),
        ("a,b\nkey,value\n", "line 2: .*--no-header", {"header": False}, ("key", "value")),
        ("a;1,5\nb;2,5\n", "line 1: .*--separator", {"separator": ";"}, ("b", "2,5")),
        ("x,y,z\n1,2,3\n", "line 1: .*--columns", {"columns": ("Z", "x")}, ("3", "1")),
        ('key\tvalue\na\t"b"\n', "line 2: .*--no-quotes", {"quotes": False}, ("a", '"b"')),
        ('key,value\na,"b" c\n', "line 2: .*--no-quotes", {"quotes": False}, ("a", '"b" c')),
        ("key\tvalue\na\t1\\n2\n", "line 2: .*--escapes", {"escapes": True}, ("a", "1\n2")),
        ("a\tC:\\new\n", "line 1: .*--no-escapes", {"escapes": False}, ("a", "C:\\new")),
        ("key, value\na,1\nb, 2\n", "line 3: .*--trim", {"trim": True}, ("b", "2")),
        pytest.param(
            "key\tvalue\n" + "a\tb\n" * 2000 + 'c\t"d"\n',
            "line 2002: .*--quotes",
            {"quotes": True},
            ("c", "d"),
            id="late-quote",
        ),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(text, cause, hints, last):
    with pytest.raises(ValueError, match=cause):
        read(text, "csv")
    assert read(text, "csv", **hints)[-1:] == as_bytes([last])


@pytest.mark.parametrize(
    ("kind", "data", "cause"),
    [
        ("csv", 'key,value\na,"1\n2"\nb,c,d\n', "line 4: it has 3 cells"),
        ("csv", "key,value\na,1\nb\n", "line 3: it has no cell for the value"),
        ("csv", 'key,value\na,1\nb,"open\nc,2\n', "line 3: a quote is never closed"),
        ("csv", "key,value,Key\n", "line 1: two columns"),
        ("csv", "key,value,encodng\n", "line 1: .*'encodng'"),
        ("csv", "key,value\na,1\nkey,value\n", "line 3: it repeats the header"),
        ("csv", "key,value,encoding\na,!,base64\n", "line 2: the key is not valid base64"),
        ("csv", "key,value\né,1\n".encode() + b"\xe9,2\n", "line 3: it is not UTF-8"),
        ("csv", JSONL, "line 1: it looks like JSON"),
        ("csv", gzip.compress(b"key,value\n", mtime=0), "compressed"),
        (None, "a,b\n", "--format"),
        (None, '[\n{"key": "a", "value": "b"},\n', "line 2: .*cut short"),
        (None, '[\n{"key": "a",\n"value" "b"}]', "line 3: it is not one JSON object"),
        (None, '{"key": "a", "value": "b"} x', "line 1: .*more at column 27"),
        (None, '{"key": "a"}', 'no "value"'),
        (None, '{"key": "a", "value": 5}', '"value" is not a string'),
        (None, b'{"key": "a", "value": "\xe9"}', "not UTF-8"),
        (None, '{"key": "a", "value": "\\ud800"}', "value is not valid utf8"),
        (None, '{"key": "a", "value": "", "ttl": 5}', '"ttl"'),
        (None, '{"key": "a", "key": "b", "value": ""}', "twice"),
        (None, '{"key": "a", "val', "not one JSON object"),
        (None, JSONL + "[]", "line 3: it is not an object"),
    ],
)
def test_a_bad_file_gives_the_line_and_the_cause(kind, data, cause):
    with pytest.raises(ValueError, match=cause):
        read(data, kind)


AWKWARD = st.lists(
    st.sampled_from([*"\t\n\r \",;|=+-@#\\'\0\x1a\x1b\x85\ufeff1é", "key", "value", "sep="])
).map(lambda pieces: "".join(pieces).encode())
CELLS = AWKWARD | st.binary(max_size=8)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(records=st.lists(st.tuples(CELLS.filter(bool), CELLS), max_size=4))
@example(records=[(b" ", b" "), (b"key", b"value"), (b"#lwckv_backup_end=1", b"")])
@example(records=[(b"\xf8", b"\xfb"), (b"a", b"=1+1"), (b"b", b"x;@y"), (b"c", b"-1+2")])
def test_any_bytes_come_back_and_none_acts_on_a_terminal_or_a_spreadsheet(records):
    for kind in KINDS:
        for header in None, HEADER:
            data = written(kind, records, header)
            assert read(data, kind) == read(data) == records
            assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", data.decode())
    for kind, separator in ("csv", ","), ("csv", ";"), ("tsv", "\t"):
        for row in csv.reader(io.StringIO(written(kind, records).decode()), delimiter=separator):
            assert not any(re.match(r" *([=@]|[-+]\d*[-+=@a-z])", cell) for cell in row)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(records=st.lists(st.tuples(CELLS.filter(bool), CELLS), max_size=4))
@example(records=[(b"id", b"name"), (b" ", b""), (b"key", b"value"), (b'"a,b"', b'"')])
@example(records=[(b"#lwckv_backup=1", b""), (b"#lwckv_backup_end=1", b"")])
@example(records=[(b"sep=", b""), (b'{"a', b"\\n")])
def test_a_listing_of_any_bytes_comes_back_with_escapes(records):
    listing = "".join(f"{printable(key)}\t{printable(value)}\n" for key, value in records)
    assert read(listing, escapes=True, header=False) == records
    notes = []
    assert read(listing, escapes=True, notes=notes) == records or "--no-header" in notes[0]


def test_a_backslash_that_starts_no_escape_is_named():
    for cell in "C:\\Users", "a\\", "\\xZZ":
        with pytest.raises(ValueError, match="line 2: .* is no escape.*--no-escapes"):
            read(f"a\t1\nb\t{cell}\n", escapes=True)


def test_plain_text_and_numbers_stay_readable():
    records = as_bytes([("a", "-1.5"), ("b c", 'x, "y"')])
    assert written("csv", records) == b'key,value,encoding\na,-1.5,utf8\nb c,"x, ""y""",utf8\n'
    assert written("tsv", records).endswith(b'b c\tx, "y"\tutf8\n')
    assert read((TOP / "conf" / "sample.csv").read_bytes())[2][1] == b'named for "fear"'


@pytest.mark.parametrize("kind", KINDS)
def test_a_cell_of_megabytes(kind):
    records = [(b"lines", b'a "line"\n' * 150000), (b"binary", bytes(range(256)) * 5000)]
    assert read(written(kind, records), kind) == records


@pytest.mark.parametrize("kind", KINDS)
def test_a_backup_that_is_cut_or_altered_is_refused(kind):
    records = as_bytes([("a", "first"), ("b", "second\nline"), ("c", "third")])
    data = written(kind, records, HEADER)
    assert read(data.replace(b"\n", b"\r\n").replace(b"d\r\nl", b"d\nl")) == records
    assert read(data + data, kind) == records * 2
    for length in range(1, len(data) - 1):
        with pytest.raises(ValueError, match="cut short" if length > 20 else "line 1"):
            read(data[:length], kind)
    lines = data.splitlines(keepends=True)
    for altered in (
        data.replace(b"first", b"First"),
        b"".join(lines[1:]),
        b"".join(lines[:-2] + lines[-1:]),
        data + lines[-2],
        data.replace(b"4f1d", b"4f1e"),
        data.replace(b"false", b"true"),
        re.sub(rb'end=7a |"end": "7a", ', b"", data),
        re.sub(rb'(backup=|backup": )2', rb"\g<1>1", data),
    ):
        with pytest.raises(ValueError, match="altered"):
            read(altered, kind)
    for plain in b"", written(kind, records):
        with pytest.raises(ValueError, match="no header"):
            read(plain, kind, required=True)
