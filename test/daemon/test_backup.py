"""Backups: what they say of themselves, and what a restore checks, erases and keeps."""

import os
import random
import re
import resource
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from errno import ECANCELED, ENOSPC

import pytest
from harness import MIB, TOP
from lwckv.cli import backup, exporting
from lwckv.connection import RpcError
from lwckv.store import Row, Store

KINDS = ["jsonl", "csv", "tsv"]
FROZEN = TOP / "test/frozen/backup-1"
FROZEN_RECORDS = {
    b"a/plain": b"one, two",
    b"b/path": b"C:\\new\\\\table",
    b"c/lines": b'two\nlines\t"q"',
    "d/é".encode(): "東京".encode(),
    b"e/\xff": b"\0\1\2",
    b"f/empty": b"",
}
RECORDS = {b"a": b"1", b"p/1": b"one, two", b"p/\xff": b"\0\n", b"z": b"26"}


def put(store, records):
    for record in records.items():
        store.write(*record)


@pytest.fixture
def store(shared):
    store = shared.store()
    store.delete_range(b"", b"")
    put(store, RECORDS)
    return store


def new_store(daemon, name):
    """In PM alone."""
    medium = {"pm_path": str(daemon.tmpfs / name), "pm_size_mb": 16, "emulate_pm": True}
    daemon.call("lwckv_create_store", name=name, **medium)
    return Store(daemon.connection, name)


def saved(daemon, *options):
    return daemon.cli("export", "-", "--backup", *options).stdout


def made_up(path, records, **fields):
    info = {"name": "lost", "uuid": "4f1d", "compression": "none"}
    with open(path, "wb") as file:
        header = backup.header(info, {}, 1, [b""] * 3) | fields
        exporting.write(file, "jsonl", exporting.Export((Row(*each) for each in records), [header]))
    return path


def check(daemon, *arguments, **options):
    return daemon.cli("-s", daemon.dir / "nobody", "check-backup", *arguments, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_check_backup_shows_the_store_the_time_and_the_bounds(shared, store, tmp_path, kind):
    path = tmp_path / f"backup.{kind}"
    shared.cli("export", path, "--backup")
    shown = check(shared, path).stdout.decode()
    assert shown.startswith("The backup is whole, with 4 records\n")
    assert f"'default' ({store.info['uuid']})" in shown and "Bounds   none" in shown
    time = datetime.fromisoformat(re.search(r"Time +(\S+)", shown).group(1))
    assert timedelta(0) <= datetime.now(UTC) - time < timedelta(minutes=5)

    for bounds, text in (
        (["--prefix", "p/"], b"prefix 'p/'"),
        (["--start", "b, \x1b", "--end", b"q\xff"], rb"start 'b, \x1b', end 'q\xff'"),
    ):
        shown = check(shared, "-", stdin=saved(shared, "--format", kind, *bounds)).stdout
        assert b"only a part of the store, with 2 records" in shown
        assert text in shown and b"whole" not in shown


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_backup_fails_the_check_and_changes_nothing(shared, store, tmp_path, kind):
    whole, path = saved(shared, "--format", kind, "--prefix", "p/"), tmp_path / "backup"
    store.write(b"p/1", b"newer")
    before = dict(store.scan())
    for damaged, cause in (
        (whole[: whole.rindex(b"\n", 0, -1) + 1], b"no trailer follows"),
        (whole.replace(b"one,", b"owe,"), b"checksum"),
        (re.sub(rb'prefix=702f |"prefix": "702f", ', b"", whole), b"checksum"),
        (shared.cli("export", "-", "--format", kind).stdout, b"no backup"),
        (b"", b"no header"),
    ):
        done = check(shared, "-", stdin=damaged, status=1)
        assert cause in done.stderr and not done.stdout
        refusal = shared.cli("import", "-", "--replace", stdin=damaged, status=1).stderr
        assert cause in refusal and b"The store is unchanged" in refusal
    for damaged in whole[:-40], whole.partition(b"\n")[2]:
        path.write_bytes(damaged)
        assert b"the backup is" in shared.cli("import", path, "--merge", status=1).stderr
    assert dict(store.scan()) == before
    assert b"Is a directory" in check(shared, tmp_path, status=1).stderr


def test_a_cut_backup_from_a_pipe_stores_nothing_even_without_the_flag(shared, store):
    cut = saved(shared)[:-40]
    store.delete_range(b"", b"")
    assert b"cut short" in shared.cli("import", "-", stdin=cut, status=1).stderr
    assert not list(store.scan())


def test_keys_within_the_bounds_need_replace_or_merge(shared, store):
    part = saved(shared, "--prefix", "p/")
    newer = {b"a": b"newer", b"p/1": b"newer", b"p/2": b"newer", b"p0": b"newer"}
    put(store, newer)
    for flags in ["--backup"], []:
        refusal = shared.cli("import", "-", *flags, stdin=part, status=1).stderr
        assert b"--replace" in refusal and b"--merge" in refusal
    assert dict(store.scan()) == RECORDS | newer
    assert b"prefix 'p/'" in shared.cli("import", "-", "--merge", stdin=part).stderr
    assert dict(store.scan()) == RECORDS | newer | {b"p/1": RECORDS[b"p/1"]}
    shared.cli("import", "-", "--replace", stdin=part)
    restored = RECORDS | {b"a": b"newer", b"p0": b"newer"}
    assert dict(store.scan()) == restored
    store.delete_range(b"p/", b"p0")
    shared.cli("import", "-", "--backup", stdin=part)
    assert dict(store.scan()) == restored


def test_the_manuals_restore_in_place_keeps_the_uuid_and_the_options(shared, store, tmp_path):
    manual = (TOP / "docs/operations.md").read_text()
    env = {"PATH": f"{TOP}/scripts:{os.defpath}", "LWCKV_SOCKET": shared.socket}

    def follow(pattern):
        line = re.search(f"^.*{pattern}.*", manual, re.MULTILINE).group()
        subprocess.run(line, shell=True, cwd=tmp_path, env=env, umask=0, check=True)

    follow(r"export --backup .* gzip")
    env["LWCKV_SOCKET"] += ".nobody"
    with pytest.raises(subprocess.CalledProcessError):
        follow(r"export --backup .* gzip")
    env["LWCKV_SOCKET"] = shared.socket
    assert (tmp_path / "store.jsonl.gz").stat().st_mode & 0o077 == 0
    put(store, {b"\0": b"newer", b"a": b"newer", b"\xff" * 4096: b"newer"})
    options = store.call("lwckv_set_options", value_path="staged")
    follow(r"\| lwckv import --backup --replace")
    assert dict(store.scan()) == RECORDS and shared.store().info["uuid"] == store.info["uuid"]
    assert store.call("lwckv_set_options") == options
    store.call("lwckv_set_options", value_path="auto")


def test_a_new_store_gets_the_options_that_it_has_not_been_given(daemon):
    chosen = {"background_mb_per_sec": 70, "large_value_bytes": 8192, "value_path": "staged"}
    daemon.create().call("lwckv_set_options", durable_on_device=True, **chosen)
    for kind in KINDS:
        target = new_store(daemon, kind)
        target.call("lwckv_set_options", background_mb_per_sec=5)
        data = saved(daemon, "--format", kind)
        told = daemon.cli("--store", kind, "import", "-", "--backup", stdin=data).stderr
        assert b"large_value_bytes is set to 8192" in told and b"mb_per_sec stays" in told
        assert b"durable_on_device cannot be true" in told
        expected = chosen | {"background_mb_per_sec": 5, "durable_on_device": False}
        assert target.call("lwckv_set_options") == expected
    daemon.call("lwckv_delete_store", name="default")
    daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=16)
    daemon.cli("import", "-", stdin=data)
    assert daemon.store().call("lwckv_set_options") == chosen | {"durable_on_device": True}


def test_no_version_is_issued_twice_across_restores(daemon):
    issued = [daemon.create().write(b"k", b"saved")]
    data = saved(daemon)
    issued.append(daemon.store().write(b"k", b"after the backup"))
    for name in "first", "second", "of-a-restored-store":
        data = (
            daemon.cli("--store", "second", "export", "-", "--backup").stdout
            if "-" in name
            else data
        )
        target = new_store(daemon, name)
        daemon.cli("--store", name, "import", "-", "--backup", stdin=data)
        assert max(issued) < target.call("lwckv_get", key="k")["version"] < 1 << 53
        stale = [{"op": "check", "key": "k", "version": issued[0]}, {"op": "delete", "key": "k"}]
        assert daemon.error("lwckv_write_batch", name=name, ops=stale)[0] == ECANCELED
        issued.append(target.write(b"k", b"after the restore"))


@pytest.mark.parametrize("time", ["2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"])
def test_versions_jump_past_a_backup_that_is_ahead_of_the_clock(shared, tmp_path, time):
    target = new_store(shared, f"y{time[:4]}")
    path = made_up(tmp_path / "backup", [(b"k", b"v")], version=1 << 55, time=time)
    shared.cli("--store", target.name, "import", path)
    age = max(datetime.now(UTC) - datetime.fromisoformat(time), timedelta(0))
    assert target.write(b"k", b"") > (1 << 55) + (1 << 40) + age.total_seconds() * 3.9e6


def test_a_backup_that_does_not_fit_erases_nothing(shared, tmp_path):
    target = new_store(shared, "small")
    count = target.info["capacity_bytes"] * 6 // 10 // 100000

    def restore(letter, size, flag, status, **fields):
        records = [(b"%s%03d" % (letter, number), b"v" * size) for number in range(count)]
        path = made_up(tmp_path / "backup", records, **fields)
        return shared.cli("--store", "small", "import", path, flag, status=status).stderr

    restore(b"a", 100000, "--backup", 0)
    before = dict(target.scan())
    assert b"max_value_bytes" in restore(b"b", 140000, "--replace", 1)
    assert b"that the store would keep" in restore(b"b", 100000, "--merge", 1)
    assert b"does not fit" in restore(b"b", 100000, "--replace", 1, prefix=b"b".hex())
    count *= 2
    assert b"does not fit" in restore(b"a", 100000, "--replace", 1)
    assert dict(target.scan()) == before
    count //= 2
    restore(b"a", 100000, "--merge", 0)
    restore(b"b", 100000, "--replace", 0)
    assert {key[:1] for key, _ in target.scan(keys_only=True)} == {b"b"}


@pytest.mark.parametrize(
    ("on_device", "value_bytes"), [(False, 1000), (False, 100000), (True, MIB)]
)
def test_a_full_store_takes_its_own_backup_in_place(fast_daemon, on_device, value_bytes):
    store = fast_daemon.create() if on_device else new_store(fast_daemon, "default")
    keys, rng = [], random.Random(1)

    def fill():
        while True:
            batch = [rng.randbytes(8) for _ in range(max(100000 // value_bytes, 1))]
            writes = [(key, key * (value_bytes // 8)) for key in batch]
            store.connection.result(store.send_staged(writes))
            keys.extend(batch)

    with pytest.raises(RpcError) as caught:
        fill()
    assert caught.value.code == -ENOSPC
    assert len(keys) * (8 + value_bytes + 48) > store.info["capacity_bytes"]
    path = fast_daemon.dir / "backup.jsonl"
    fast_daemon.cli("export", path, "--backup")
    store.write(keys[0], None)
    fast_daemon.cli("import", path, "--replace")
    found = [key for key, value in store.scan() if value == key * (value_bytes // 8)]
    assert found == sorted(keys)


@pytest.mark.parametrize("passing", [True, False])
def test_a_restore_outlasts_a_full_disk_or_says_what_it_has_erased(daemon, tmp_path, passing):
    records = [(b"%05d" % number, b"v" * 3000) for number in range(8000)]
    path = made_up(tmp_path / "backup", records)
    store = daemon.create()
    store.write(b"00001", b"old")
    command = [TOP / "scripts/lwckv", "-s", daemon.socket, "import", "--replace", path]
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as client:
        next(line for line in client.stderr if "restoring" in line)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        next(line for line in client.stderr if "The restore waits" in line)
        if not passing:
            client.send_signal(signal.SIGINT)
            assert "INCOMPLETE" in client.stderr.read()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
        client.stderr.read()
    assert (client.returncode == 0) == passing == (list(store.scan()) == records)


def test_a_pipe_that_cannot_be_kept_changes_nothing(shared, store):
    store.write(b"large", b"v" * 100000)
    data = saved(shared)
    store.write(b"a", b"newer")
    limited = ["prlimit", "--fsize=4096", *shared.command("import", "-", "--replace")]
    done = subprocess.run(limited, input=data, capture_output=True)
    assert done.returncode == 1 and b"TMPDIR" in done.stderr and store.get(b"a") == b"newer"


@pytest.mark.parametrize("kind", KINDS)
def test_a_backup_of_the_first_release(shared, store, kind):
    path = FROZEN / f"backup.{kind}"
    shown = check(shared, path).stdout
    assert b"intact, with 6 records" in shown and b"Bounds   unknown" in shown
    check(shared, "-", stdin=path.read_bytes().replace(b"one,", b"owe,"), status=1)
    store.write(b"c/newer", b"")
    assert b"--replace" in shared.cli("import", path, status=1).stderr
    assert b"first to its last" in shared.cli("import", path, "--replace").stderr
    assert dict(store.scan()) == RECORDS | FROZEN_RECORDS


def test_a_tsv_export_of_the_first_release_needs_no_flag(shared, store):
    shared.cli("import", FROZEN / "export.tsv")
    assert dict(store.scan()) == RECORDS | FROZEN_RECORDS
