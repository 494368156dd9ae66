"""Incremental backups, times of expiry in files, and RocksDB's dumps."""

import random
import subprocess

import pytest
from lwckv.store import Store

KINDS = ["jsonl", "csv", "tsv"]
FAR = 4_102_444_800_000


def new_store(daemon, name):
    medium = {"pm_path": str(daemon.tmpfs / name), "pm_size_mb": 32, "emulate_pm": True}
    daemon.call("lwckv_create_store", name=name, **medium)
    return Store(daemon.connection, name)


def change(store, rng, count):
    for _ in range(count):
        key, dice = f"k{rng.randrange(3000):04}", rng.random()
        if dice < 0.02:
            store.call("lwckv_delete_range", prefix=key[:-1])
        elif dice < 0.3:
            store.write(key.encode(), None)
        elif dice < 0.5:
            store.call("lwckv_put", key=key, value="v", expires_at_ms=rng.choice([5, FAR]))
        else:
            store.write(key.encode(), rng.randbytes(rng.randrange(300)))


def fill(store, count, size):
    for first in range(0, count, 500):
        writes = [(b"k%04d" % at, b"%d" % at + b"x" * size) for at in range(first, first + 500)]
        store.connection.result(store.send_staged(writes))


@pytest.mark.parametrize("kind", KINDS)
def test_a_chain_equals_the_store_across_compactions_and_kills(daemon, tmp_path, kind):
    store, rng = daemon.create(), random.Random(kind)
    paths = [tmp_path / f"{at}.{kind}" for at in range(5)]
    daemon.cli("export", "--backup", paths[0])
    fill(store, 3000, 100)
    daemon.cli("prefixes", "set", "k1", "--ttl", "9d", "--quota", "1G")
    for at in range(1, 5):
        change(store, rng, 150)
        if at % 2 == 0:
            store.call("lwckv_compact")
            daemon.kill()
            store = daemon.restart()
        daemon.cli("export", "--backup", "--since", paths[at - 1], paths[at])
    assert b"The chain is whole" in daemon.cli("check-backup", *paths).stdout
    copy, piped = new_store(daemon, "copy"), new_store(daemon, "piped")
    daemon.cli("--store", "copy", "import", "--backup", *paths)
    assert list(copy.rows()) == list(store.rows()) and copy.prefixes() == store.prefixes()
    if kind == "jsonl":
        joined = b"".join(path.read_bytes() for path in paths)
        daemon.cli("--store", "piped", "import", "-", stdin=joined)
        assert list(piped.rows()) == list(store.rows())
    change(store, rng, 50)
    daemon.cli("import", "--replace", *paths)
    assert list(store.rows()) == list(copy.rows()) and copy.prefixes() == store.prefixes()


def test_an_increment_is_small_and_reads_little(fast_daemon, tmp_path):
    store = fast_daemon.create()
    fill(fast_daemon.store(), 60000, 1000)
    store.call("lwckv_compact")
    full, later = tmp_path / "full.jsonl", tmp_path / "later.jsonl"

    def read_by(*arguments):
        before = store.call("lwckv_get_stats")["device_read_bytes"]
        fast_daemon.cli("export", "--backup", *arguments)
        return store.call("lwckv_get_stats")["device_read_bytes"] - before

    whole = read_by(full)
    for at in random.Random(1).sample(range(60000), 600):
        store.write(b"k%04d" % at, None if at % 10 == 0 else b"y" * 1000)
    store.call("lwckv_flush")
    assert read_by("--since", full, later) < whole / 10
    assert later.stat().st_size < full.stat().st_size / 50


def test_a_broken_chain_is_named_and_changes_nothing(daemon, tmp_path):
    store, other = daemon.create(), new_store(daemon, "other")
    full, first, second, foreign, after = (tmp_path / f"{name}.jsonl" for name in "abcde")
    for each in store, other:
        each.write(b"k", b"")
    daemon.cli("export", "--backup", full)
    daemon.cli("--store", "other", "export", "--backup", foreign)
    daemon.cli("--store", "other", "export", "--since", foreign, after)
    for before, path in (full, first), (first, second):
        store.write(b"k", path.name.encode())
        daemon.cli("export", "--since", before, path)
    cut = tmp_path / "cut.jsonl"
    cut.write_bytes(b"".join(first.read_bytes().splitlines(True)[:-1]))
    for paths, words in (
        ([first], b"is an increment"),
        ([full, second], b"a link is missing before"),
        ([full, first, second, first], b"out of order"),
        ([full, after], b"e.jsonl' is foreign"),
        ([full, full], b"is a full backup"),
        ([full, cut], b"cut.jsonl': line"),
    ):
        said = daemon.cli("--store", "other", "import", "--replace", *paths, status=1).stderr
        assert words in said and b"unchanged" in said
    assert dict(other.scan()) == {b"k": b""}
    for before, words in (
        (foreign, b"foreign"),
        (cut, b"cut short"),
        (after.parent / "new", b"No such"),
    ):
        assert words in daemon.cli("export", "--since", before, "-", status=1).stderr
    for before, path in (full, full), (second, full), (second, first), (second, second):
        assert b"would replace" in daemon.cli("export", "--since", before, path, status=1).stderr
    daemon.cli("check-backup", full, first, second)
    # A later link, and one of another chain, may be replaced.
    daemon.cli("export", "--since", first, second)
    daemon.cli("export", "--since", second, after)
    daemon.cli("check-backup", full, first, second, after)
    for version in daemon.cli("bookmarks").stdout.split():
        daemon.cli("bookmarks", "drop", version)
    assert b"full backup" in daemon.cli("export", "--since", second, "-", status=1).stderr
    assert daemon.cli("bookmarks").stdout == b""


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_keeps_the_time_of_expiry(shared, tmp_path, kind):
    source, target = new_store(shared, f"from-{kind}"), new_store(shared, f"to-{kind}")
    source.write(b"lasting", b"\xff")
    source.call("lwckv_put", key="brief", value="a,b", expires_at_ms=FAR)
    path = tmp_path / f"records.{kind}"
    shared.cli("--store", source.name, "export", path)
    shared.cli("--store", target.name, "import", path)
    assert list(target.rows()) == [(b"brief", b"a,b", FAR), (b"lasting", b"\xff", 0)]
    for spoilt in "4.10244E+12", "4102444800":
        text = f"key,value,Expires_At_Ms\nk,v,{spoilt}\n".encode()
        assert b"expires_at_ms" in shared.cli("import", "-", stdin=text, status=1).stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_lasting_record_stays_so_through_an_export(shared, tmp_path, kind):
    store = new_store(shared, f"lasting-{kind}")
    store.write(b"t/older", b"v")
    store.set_prefix(b"t/", {"default_ttl_ms": 60_000})
    path = tmp_path / f"records.{kind}"
    for key in "t/exempt", "t/more":
        shared.cli("--store", store.name, "export", path)
        shared.cli("--store", store.name, "import", path)
        store.call("lwckv_put", key=key, value="v", no_expiry=True)
    assert [row.expires for row in store.rows()] == [0, 0, 0]


def test_an_increment_counts_its_deletes(daemon, tmp_path):
    store = daemon.create()
    for key in b"a", b"b", b"c":
        store.write(key, b"v")
    daemon.cli("export", "--backup", tmp_path / "full.jsonl")
    store.write(b"a", None)
    store.delete_range(b"b", b"c")
    said = daemon.cli("export", "--since", tmp_path / "full.jsonl", "-").stderr
    assert said == b"Exported 0 records and 2 deletes\n"


def test_a_database_of_db_bench_is_imported_whole(fast_daemon, tmp_path):
    def run(*command):
        return subprocess.run(command, check=True, capture_output=True).stdout

    store, database = fast_daemon.create(), f"--db={tmp_path}/db"
    run("db_bench", database, "--benchmarks=fillrandom,deleterandom", "--num=30000")
    dump = run("ldb", database, "dump", "--hex")
    fast_daemon.cli("import", "--format", "ldb", "-", stdin=dump)
    listed = (
        line.split(" : ") for line in run("ldb", database, "scan", "--hex").decode().splitlines()
    )
    wanted = [(bytes.fromhex(key[2:]), bytes.fromhex(value[2:])) for key, value in listed]
    assert list(store.scan()) == wanted and len(wanted) > 1000
    lines = dump.splitlines(True)
    for spoilt in b"".join(lines[:9]), b"".join(lines[:9])[:-5], b"".join(lines[:9] + lines[-1:]):
        fast_daemon.cli("import", "-", stdin=spoilt, status=1)
    assert list(store.scan()) == wanted
    plain = run("ldb", database, "dump", "--max_keys=0") + b"key ==> value\n"
    assert (
        b"--hex" in fast_daemon.cli("import", "--format", "ldb", "-", stdin=plain, status=1).stderr
    )
