"""import and export, through the daemon."""

import json
import os
import random
import signal
import subprocess
import time

import pytest
from harness import MIB


def stored(daemon, prefix):
    return dict(daemon.store().scan(prefix=prefix))


def snapshots(daemon):
    return daemon.store().info["snapshots"]


def files_in(root):
    found = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    return {os.fsencode(path.relative_to(root)): path.read_bytes() for path in found}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"key": "bad/1", "value": ""}\n\n{"key": "", "value": ""}\n', b"keys are 1 to"),
        (b"key;value\r\nbad/1;\r\nbad/2;a;b\r\nbad/3;c\r\n", b"3 cells"),
    ],
)
def test_a_bad_line_is_named_with_what_was_stored(shared, data, cause):
    shared.store().write(b"bad/1", None)
    message = shared.cli("import", "-", stdin=data, status=1).stderr
    assert b"line 3: " in message and cause in message
    assert b"1 records are stored, up to line " in message
    assert stored(shared, b"bad/") == {b"bad/1": b""}


def test_a_pipe_that_stalls_leaves_no_record_waiting(shared):
    value = b"v" * 500000
    with subprocess.Popen(shared.command("import", "-"), stdin=subprocess.PIPE) as process:
        process.stdin.write(b'{"key": "slow", "value": "%s"}\n' % value)
        process.stdin.flush()
        deadline = time.monotonic() + 30
        while shared.store().get(b"slow") != value:
            assert time.monotonic() < deadline
    assert process.returncode == 0


def test_options_settle_an_ambiguous_file(shared):
    path = shared.dir / "cities.TXT"
    path.write_bytes("Title\nid:size:name\ncity/1:9:Москва\n".encode("cp1251"))
    options = ["--charset", "cp1251", "--separator", ":", "--columns", "id,name"]
    assert b"title" in shared.cli("import", path, *options).stderr
    assert stored(shared, b"city/") == {b"city/1": "Москва".encode()}


def test_no_character_set_is_guessed(shared):
    data = "key,value\neast/1,Plzeň\n".encode("cp1250")
    refusal = shared.cli("import", "-", stdin=data, status=1).stderr
    assert b"line 2: " in refusal and b"--charset" in refusal and not stored(shared, b"east/")
    shared.cli("import", "-", "--charset=cp1250", stdin=data)
    assert stored(shared, b"east/") == {b"east/1": "Plzeň".encode()}


def test_the_output_of_scan_imports_once_a_flag_says_what_backslashes_are(shared):
    records = {b"esc/1": b"two\nlines", b"esc/2\t": b'"a,b"', b"esc/3": bytes(range(256))}
    for record in records.items():
        shared.store().write(*record)
    path = shared.dir / "listing.tsv"
    path.write_bytes(shared.cli("scan", "--prefix", "esc/").stdout)
    shared.store().delete_range(b"esc/", b"esc0")
    refusal = shared.cli("import", path, status=1).stderr
    assert b"line 1: its \\n" in refusal and b"--escapes" in refusal and not stored(shared, b"esc/")
    shared.cli("import", "-", "--escapes", stdin=path.read_bytes())
    assert stored(shared, b"esc/") == records


def test_a_large_array_on_one_line_imports_in_little_memory(shared):
    """Its 150 MB go to a few keys, so that the smallest store takes them."""
    limited = ["prlimit", f"--data={100 * MIB}", *shared.command("import", "-")]
    with subprocess.Popen(limited, stdin=subprocess.PIPE) as process:
        for number in range(15000):
            record = {"key": f"array/{number % 100}", "value": f"{number:05}" * 2000}
            process.stdin.write((b", " if number else b"[") + json.dumps(record).encode())
        process.stdin.write(b"]")
    assert process.returncode == 0
    found = stored(shared, b"array/")
    assert len(found) == 100 and found[b"array/99"] == b"14999" * 2000


def test_the_last_line_of_a_key_wins_and_export_comes_back_the_same(shared):
    rng = random.Random(1)
    expected, lines = {}, []
    for _ in range(1000):
        key = b"mix/" + rng.randbytes(1)
        expected[key] = rng.randbytes(rng.choice([0, 10, 2000] * 10 + [100000]))
        lines.append(
            json.dumps({"key": key.hex(), "value": expected[key].hex(), "encoding": "hex"})
        )
    shared.cli("import", "-", stdin="\n".join(lines).encode())
    for name in "mix.jsonl", "mix.csv", "mix.TSV":
        shared.cli("export", shared.dir / name, "--prefix", "mix/")
        shared.store().delete_range(b"mix/", b"mix0")
        shared.cli("import", shared.dir / name)
        assert stored(shared, b"mix/") == expected
    assert len(shared.cli("scan", "--prefix", "mix/", "--limit", "7").stdout.splitlines()) == 7


def test_a_failed_export_keeps_the_earlier_file(shared):
    path = shared.dir / "kept.jsonl"
    path.write_text("earlier")
    shared.cli("export", path, "--prefix", "k" * 5000, status=1)
    assert path.read_text() == "earlier" and not list(shared.dir.glob(".lwckv-export-*"))
    assert snapshots(shared) == 0


def stalled_export(daemon, *options):
    """Of more than a page, to a pipe that is not read."""
    store = daemon.store()
    records = {b"page/%05d" % number: b"old" for number in range(10500)}
    store.connection.result(store.send_staged(list(records.items())))
    command = daemon.command("export", "-", "--prefix", "page/", *options)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.peek(1)
    assert snapshots(daemon) == 1
    return process, records


def test_export_shows_one_moment_however_slow_its_reader(shared):
    for number in range(5):
        shared.store().write(b"page/z%d" % number, bytes(range(32, 96)) * 16000)
    process, _ = stalled_export(shared, "--lease", "2", "--backup")
    before = stored(shared, b"page/")
    shared.store().delete_range(b"page/", b"page0")
    shared.store().write(b"page/zz", b"new")
    time.sleep(3.5)
    with process:
        data = process.stdout.read()
    assert process.returncode == 0 and snapshots(shared) == 0
    shared.store().write(b"page/zz", None)
    shared.cli("import", "-", "--backup", stdin=data)
    assert stored(shared, b"page/") == before
    shared.store().delete_range(b"page/", b"page0")


@pytest.mark.parametrize("status", [130, 141])
def test_an_export_that_is_stopped_releases_its_snapshot(shared, status):
    process, _ = stalled_export(shared)
    with process:
        if status == 141:
            process.stdout.close()
        else:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == status
    assert snapshots(shared) == 0


@pytest.mark.parametrize("umask", [0, 0o277])
def test_what_an_export_makes_is_the_owners_alone(shared, tmp_path, umask):
    def export(*arguments, **streams):
        command = shared.command("export", *arguments, "--prefix", "mode/")
        subprocess.run(command, umask=umask, check=True, cwd=tmp_path, **streams)

    for key in b"mode/a/new", b"mode/open", b"mode/strict":
        shared.store().write(key, b"secret")
    (tmp_path / "old/mode").mkdir(parents=True)
    modes = {"open.csv": 0o666, "strict.csv": 0o400, "shell": 0o644}
    modes |= {"old/mode/open": 0o755, "old/mode/strict": 0o440}
    for name, mode in modes.items():
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    for name in "new.csv", "open.csv", "strict.csv":
        export(name, "--backup")
    for name in "new/deep/", "old/":
        export(name)
    with open(tmp_path / "shell", "wb") as redirected:
        export("-", stdout=redirected)
    modes |= dict.fromkeys(["new.csv", "new/deep/mode/a/new"], 0o600)
    modes |= dict.fromkeys(["new", "new/deep", "new/deep/mode/a", "old/mode/a"], 0o700)
    for name, mode in modes.items():
        assert (tmp_path / name).stat().st_mode & 0o777 == mode & 0o700, name


def test_a_tree_comes_back_and_what_is_no_regular_file_is_named(shared, tmp_path):
    rng, tree = random.Random(1), tmp_path / "in" / "tree"
    (tree / "deep" / "empty").mkdir(parents=True)
    for name in "plain", "deep/ünï code", "\x1b[2J\n", "-\udcff":
        (tree / name).write_bytes(rng.randbytes(rng.choice([0, 5000, 300000])))
    expected = files_in(tree.parent)
    (tree / "link\x1b").symlink_to("deep")
    os.mkfifo(tree / "fifo")
    message = shared.cli("import", tree.parent).stderr
    for named in b"link\\x1b': it is a symbolic", b"fifo': it is a named pipe", b"empty': it is an":
        assert named in message
    assert b"\x1b" not in message and b"Imported 4 records, and skipped 3" in message
    for _ in range(2):
        shared.cli("export", f"{tmp_path}/out/", "--prefix", "tree/")
        assert files_in(tmp_path / "out") == expected


def test_files_past_a_limit_are_named_and_the_rest_goes_on(shared, tmp_path):
    (tmp_path / "limit-a").touch()
    os.truncate(tmp_path / "limit-a", shared.store().info["max_value_bytes"] + 1)
    (tmp_path / "limit-z").write_text("z")
    at = os.open(tmp_path, os.O_RDONLY)
    for _ in range(17):
        os.mkdir("d" * 255, dir_fd=at)
        parent, at = at, os.open("d" * 255, os.O_RDONLY, dir_fd=at)
        os.close(parent)
    os.close(at)
    message = shared.cli("import", tmp_path, status=1).stderr
    assert b"'limit-a': the value has more than max_value_bytes" in message
    assert b"the path has 4351 bytes" in message
    assert stored(shared, b"limit-") == {b"limit-z": b"z"}


def test_no_key_writes_outside_the_directory(daemon, tmp_path):
    store, out, outside = daemon.create(), tmp_path / "out", tmp_path / "outside"
    out.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("kept")
    (out / "link").symlink_to(outside)
    (out / "file-link").symlink_to(outside / "kept")
    os.link(outside / "kept", out / "hard")
    bad = [b"../x", os.fsencode(outside / "x"), b"b/../../x", b"nul\0", b"a/b", b"c/", b"./d"]
    bad += [b"link/x", b"file-link", b"n" * 256]
    for key in *bad, b"a", b"hard":
        store.write(key, b"new")
    message = daemon.cli("export", out, status=1).stderr
    assert all(b"skipped '%s'" % key.replace(b"\0", b"\\x00") in message for key in bad)
    assert files_in(tmp_path) == {b"outside/kept": b"kept", b"out/a": b"new", b"out/hard": b"new"}
