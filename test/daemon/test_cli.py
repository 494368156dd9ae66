"""scripts/lwckv."""

import json
import os
import pty
import random
import subprocess

import pytest

RECORDS = [{"key": "f/a", "value": "é\u2028\n"}, {"key": "f/b", "value": ""}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


def exported(daemon, prefix):
    lines = daemon.cli("export", "-", "--prefix", prefix).stdout.splitlines()
    return [json.loads(line) for line in lines]


def on_terminal(daemon, *arguments):
    master, slave = pty.openpty()
    subprocess.run(["stty", "cols", "80", "rows", "24"], stdin=slave, check=True)
    subprocess.run(daemon.command(*arguments), stdout=slave, stderr=slave, check=True)
    shown = os.read(master, 65536)
    os.close(master)
    os.close(slave)
    return shown


def test_put_get_delete(shared):
    value = random.Random(1).randbytes(128 * 1024)
    shared.cli("put", b"bytes\xff", "--file", "-", stdin=value)
    assert shared.cli("get", b"bytes\xff").stdout == value
    assert (
        b"max_value_bytes" in shared.cli("put", "k", "-f", "-", stdin=value + b"!", status=1).stderr
    )
    shared.cli("delete", "-e", "hex", b"bytes\xff".hex())
    assert b"no key 'bytes\\xff'" in shared.cli("get", b"bytes\xff", status=1).stderr
    assert b"keys are 1 to 4096" in shared.cli("put", "k" * 40000, "v", status=1).stderr
    assert b"no store 'none'" in shared.cli("--store", "none", "stats", status=1).stderr
    assert b"cannot reach" in shared.cli("-s", shared.dir / "none", "stats", status=1).stderr


def test_control_bytes_never_reach_the_terminal(shared):
    shared.store().write(b"tty/\x1b[2J\t", b"\x07\\\xc2\x9b\xff\xc3\xa9")
    value = b"\\x07\\\\\\xc2\\x9b\\xff\xc3\xa9\r\n"
    assert on_terminal(shared, "scan", "--prefix", "tty/") == b"tty/\\x1b[2J\\t\t" + value
    assert on_terminal(shared, "get", "tty/\x1b[2J\t") == value


def test_import_shows_progress_on_a_terminal(shared):
    shown = on_terminal(shared, "import", shared.top / "conf" / "sample.jsonl")
    assert b"%|" in shown and b"Imported 5 records" in shown


@pytest.mark.parametrize(
    "data",
    [
        "\n".join(LINES).encode(),
        "\r\n\r\n".join([*LINES, "  "]).encode("utf-8-sig"),
        "\r".join(LINES).encode(),
        "\r\n".join(LINES).encode("utf-16"),
    ],
)
def test_files_import_however_they_were_saved(shared, data):
    for record in RECORDS:
        shared.store().write(record["key"].encode(), None)
    shared.cli("import", "-", stdin=data)
    assert exported(shared, "f/") == RECORDS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"key": "bad/2", "value": 5}', b'"value" is not a string'),
        (b'{"key": "bad/2"}', b'no "value"'),
        (b'{"key": "", "value": ""}', b"keys are 1 to"),
        (b'{"key": "bad/2", "value": "\xe9"}', b"not UTF-8"),
        (b'{"key": "bad/2", "value": "\\ud800"}', b"value is not valid utf8"),
        (b'{"key": "bad/2", "value": "", "ttl": 5}', b'"ttl"'),
        (b'{"key": "bad/2", "key": "bad/4", "value": ""}', b"twice"),
        (b'{"key": "!", "value": "", "encoding": "base64"}', b"key is not valid base64"),
        (b'{"key": "bad/2", "val', b"not one JSON object"),
        (b"[]", b"not an object"),
    ],
)
def test_a_bad_line_is_named_with_what_was_stored(shared, line, cause):
    data = b'{"key": "bad/1", "value": ""}\n\n' + line + b'\n{"key": "bad/3", "value": ""}\n'
    message = shared.cli("import", "-", stdin=data, status=1).stderr
    assert b"line 3: " in message and cause in message and b"up to line 1." in message
    assert exported(shared, "bad/") == [{"key": "bad/1", "value": ""}]


def test_the_last_line_of_a_key_wins_and_export_comes_back_the_same(shared):
    rng = random.Random(1)
    expected, lines = {}, []
    for _ in range(3000):
        key = b"mix/" + rng.randbytes(1)
        expected[key] = rng.randbytes(rng.choice([0, 10, 2000] * 10 + [100000]))
        lines.append(
            json.dumps({"key": key.hex(), "value": expected[key].hex(), "encoding": "hex"})
        )
    shared.cli("import", "-", stdin="\n".join(lines).encode())
    path = shared.dir / "mix.jsonl"
    shared.cli("export", path, "--prefix", "mix/")
    for key in expected:
        shared.store().write(key, None)
    shared.cli("import", path)
    assert list(shared.store().scan(prefix=b"mix/")) == sorted(expected.items())
    assert len(shared.cli("scan", "--prefix", "mix/", "--limit", "7").stdout.splitlines()) == 7


def test_a_failed_export_keeps_the_earlier_file(shared):
    path = shared.dir / "kept.jsonl"
    path.write_text("earlier")
    shared.cli("export", path, "--prefix", "k" * 5000, status=1)
    assert path.read_text() == "earlier" and not list(shared.dir.glob(".lwckv-export-*"))
