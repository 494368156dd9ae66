"""scripts/lwckv: its commands for keys and values, and what it shows on a terminal."""

import os
import pty
import random
import subprocess
import termios

from harness import MIB


def on_terminal(daemon, *arguments):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, 80))
    subprocess.run(daemon.command(*arguments), stdout=slave, stderr=slave, check=True)
    shown = os.read(master, 65536)
    os.close(master)
    os.close(slave)
    return shown


def keys(daemon, prefix):
    return [key for key, _ in daemon.store().scan(prefix=prefix, keys_only=True)]


def test_put_get_delete(shared):
    shared.cli("put", b"bytes\xff", "0123456789")
    assert shared.cli("get", b"bytes\xff", "--offset", "7", "--length", "2").stdout == b"78"
    assert shared.cli("get", "-e", "hex", "--raw", b"bytes\xff".hex()).stdout == b"0123456789"
    shared.cli("delete", "-e", "hex", b"bytes\xff".hex())
    assert b"no key 'bytes\\xff'" in shared.cli("get", b"bytes\xff", status=1).stderr
    assert b"keys are 1 to 4096" in shared.cli("put", "k" * 40000, "v", status=1).stderr
    assert b"no store 'none'" in shared.cli("--store", "none", "stats", status=1).stderr
    assert b"goes before the command" in shared.cli("get", "k", "--store=x", status=2).stderr
    assert b"cannot reach" in shared.cli("-s", shared.dir / "none", "stats", status=1).stderr


def test_control_bytes_never_reach_the_terminal(shared):
    shared.store().write(b"tty/\x1b[2J\t", b"\x07\\\xc2\x9b\xff\xc3\xa9")
    value = b"\\x07\\\\\\xc2\\x9b\\xff\xc3\xa9\r\n"
    assert on_terminal(shared, "scan", "--prefix", "tty/") == b"tty/\\x1b[2J\\t\t" + value
    assert on_terminal(shared, "get", "tty/\x1b[2J\t") == value
    for kind in "jsonl", "csv", "tsv":
        shown = on_terminal(shared, "export", "-", "--format", kind, "--prefix", "tty/")
        assert b"base64" in shown and b"\x1b" not in shown and b"\x07" not in shown


def test_import_shows_progress_on_a_terminal(shared):
    shown = on_terminal(shared, "import", shared.top / "conf" / "sample.jsonl")
    assert b"%|" in shown and b"Imported 5 records" in shown


def test_the_largest_value_and_one_byte_more(daemon):
    daemon.add_bdev(size=512 * MIB)
    daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=64)
    value = random.Random(1).randbytes(16 * MIB)
    daemon.cli("put", "k", "--file", "-", stdin=value)
    refusal = daemon.cli("put", "k", "-f", "-", stdin=value + b"!", status=1).stderr
    assert b"max_value_bytes" in refusal and b"E2BIG" in refusal
    assert daemon.cli("get", "k").stdout == value
    assert daemon.cli("get", "k", "--offset", str(len(value) - 3)).stdout == value[-3:]


def test_scan_in_reverse(shared):
    for key in b"r/1", b"r/2", b"r/3", b"r0":
        shared.store().write(key, b"v")
    listed = shared.cli("scan", "--prefix", "r/", "--reverse", "--limit", "2").stdout
    assert listed == b"r/3\tv\nr/2\tv\n"
    listed = shared.cli("scan", "--start=r/1", "--end=r/3", "--reverse", "--keys-only").stdout
    assert listed == b"r/2\nr/1\n"


def test_a_start_above_the_end_is_refused(shared):
    for command in "scan", "scan --reverse", "export -", "delete", "verify", "compact":
        done = shared.cli(*command.split(), "--start=e", "--end=d", status=1)
        assert b"--start is the lower bound, in reverse too" in done.stderr and not done.stdout
    # The bytes are compared, which base64 does not keep in order.
    shared.cli("scan", "-e", "base64", "--start=/w==", "--end=AA==", status=1)
    assert shared.cli("scan", "--start=e", "--end=e").stdout == b""


def test_delete_a_range(shared):
    for key in b"d", b"d/1", b"d/2", b"d/3", b"d/\xff", b"d0", b"\xff\1", b"\xff" * 4096:
        shared.store().write(key, b"")
    for wrong in [], ["d", "--prefix", "d"], ["--prefix", ""], ["--start", "d", "--end", ""]:
        shared.cli("delete", *wrong, status=1)
    shared.cli("delete", "--start", "d/1", "--end", "d/3")
    assert keys(shared, b"d") == [b"d", b"d/3", b"d/\xff", b"d0"]
    shared.cli("delete", "--prefix", "d/")
    shared.cli("delete", "-e", "hex", "--prefix", "ff")
    assert keys(shared, b"d") == [b"d", b"d0"] and keys(shared, b"\xff") == []


def test_no_command_needs_a_utf_8_locale(shared, monkeypatch):
    for name, value in ("LC_ALL", "C"), ("PYTHONUTF8", "0"), ("PYTHONCOERCECLOCALE", "0"):
        monkeypatch.setenv(name, value)
    shared.cli("put", "ç/é", "東京")
    assert shared.cli("scan", "--prefix", "ç/").stdout == "ç/é\t東京\n".encode()
    assert on_terminal(shared, "get", "ç/é") == rb"\xe6\x9d\xb1\xe4\xba\xac" + b"\r\n"
    assert "no key 'ç/ü'".encode() in shared.cli("get", "ç/ü", status=1).stderr

    table = "clé§größe§Ω\nç/ü§ß§\n".encode()
    shared.cli("import", "-", "--columns=clé,größe", "--separator=§", stdin=table)
    told = shared.cli("import", "-", stdin="key,value,Ω\nç/ö,ß,\n".encode()).stderr
    assert "the column 'ω' is not imported".encode() in told
    shared.cli("export", f"{shared.dir}/ñ/", "--prefix", "ç/")
    assert (shared.dir / "ñ/ç/ü").read_text() == "ß"

    shared.rpc_py("lwckv_put", "default", "ç/rpc", "é")
    assert shared.store().get("ç/rpc".encode()) == "é".encode()
