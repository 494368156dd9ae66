"""The Python package: one suite, on a folder and on the daemon."""

import gc
import math
import os
import pickle
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import lwckv
import pytest
from harness import MIB, TOP


@pytest.fixture(scope="module", params=["folder", "daemon"])
def opened(request, tmp_path_factory):
    if request.param == "folder":
        with lwckv.open(tmp_path_factory.mktemp("python") / "störe") as db:
            yield db
    else:
        with lwckv.connect(request.getfixturevalue("shared").socket) as db:
            yield db


@pytest.fixture
def db(opened):
    opened.clear()
    return opened


def fill(db, count):
    records = {b"%05d" % at: b"%d" % at for at in range(count)}
    with db.batch() as batch:
        for key, value in records.items():
            batch[key] = value
    return records


def test_it_is_a_mapping(db):
    assert not db and db.get(b"k") is None and db.get(b"k", 5) == 5
    db[b"k"], db["é"], db[bytearray(b"\0")] = b"", "ü", memoryview(b"\0\xff")
    assert db and dict(db.items()) == {b"\0": b"\0\xff", b"k": b"", "é".encode(): "ü".encode()}
    assert b"k" in db and b"" not in db and len(db) == 3 and list(reversed(db)) == list(db)[::-1]
    assert list(db.values())[1] == b"" == db.pop(b"k") and db.pop(b"k", None) is None
    assert db.setdefault(b"k", b"1") == db.setdefault(b"k", b"2") == b"1"
    assert db.popitem() == (b"\0", b"\0\xff")
    del db[b"k"]
    db.delete(b"k")
    for absent in db.__getitem__, db.__delitem__, db.pop, db.expire:
        with pytest.raises(KeyError):
            absent(b"k")


def test_random_calls_match_a_dict(db):
    rng, model = random.Random(int(os.environ.get("LWCKV_SEED", "1"))), {}

    def key():
        return bytes(rng.choice(b"\0a\xff") for _ in range(rng.randint(1, 4)))

    for _ in range(400):
        start, end, dice = *sorted((key(), key())), rng.random()
        if dice < 0.6:
            db[start] = model[start] = rng.randbytes(rng.choice([0, 10, 5000, 200000]))
        elif dice < 0.65:
            db.delete_range(prefix=end)
            model = {name: value for name, value in model.items() if not name.startswith(end)}
        elif dice < 0.8:
            assert db.get_many([start, end]) == [model.get(start), model.get(end)]
        else:
            reverse, limit = rng.random() < 0.5, rng.choice([None, 0, 3])
            wanted = sorted(
                (each for each in model.items() if start <= each[0] < end), reverse=reverse
            )
            assert list(db.scan(start, end, reverse=reverse, limit=limit)) == wanted[:limit]


def test_a_scan_is_lazy_and_of_one_moment(db):
    records = fill(db, 3000)
    scan = db.scan(prefix=b"0")
    assert next(scan) == (b"00000", b"0")
    with db.snapshot() as before:
        db.clear()
        assert list(scan) == list(records.items())[1:] and not db
        assert before.get_many(records) == list(records.values()) and len(before) == 3000
    with pytest.raises(lwckv.SnapshotExpired):
        before.get(b"k")
    fill(db, 300)
    for _ in range(100):
        next(db.scan())
        db.snapshot()
        gc.collect(0)
    assert db.estimate(prefix=b"0").records == pytest.approx(300, rel=0.1)


def test_a_batch_is_all_or_nothing(db):
    version = db.put(b"k", b"1")
    with pytest.raises(ZeroDivisionError), db.batch() as batch:
        batch.put(b"k", b"%d" % (len(batch.put(b"l", b"").versions) / 0))
    with pytest.raises(lwckv.CheckFailed) as caught, db.batch() as batch:
        batch.put(b"l", b"x" * 100000).check_exists(b"k").check_empty(prefix=b"k")
    failed = pickle.loads(pickle.dumps(caught.value))
    assert (failed.entry, failed.version, dict(db)) == (2, None, {b"k": b"1"})
    with pytest.raises(lwckv.CheckFailed):
        batch.commit()
    with pytest.raises(lwckv.InvalidArgument, match="above the end"):
        db.batch().check_empty(b"z", b"a")
    with db.batch(sync=False) as batch:
        batch.check(b"k", version).add(b"k", -3).put(b"l", b"x" * 100000)
    db.sync()
    assert batch.sums == [None, -2, None] and batch.versions[2] == db.record(b"l").version
    with pytest.raises(lwckv.CheckFailed, match=f"version {batch.versions[1]}"):
        db.put(b"k", b"", if_version=version)


def test_lifetimes(db):
    far = datetime(2100, 1, 1, tzinfo=UTC)
    db.put(b"a", b"", ttl=90)
    db.put(b"b", b"", expires_at=far)
    db.add(b"c", ttl=timedelta(milliseconds=1))
    db.put(b"d", b"", ttl=math.inf)
    time.sleep(0.01)
    assert [each.expires_at for each in db.records()] == [
        pytest.approx(time.time() + 90, abs=30),
        far.timestamp(),
        None,
    ]
    db.expire(b"a")
    assert db.record(b"a").expires_at is None


def test_each_error_has_its_exception(db):
    db[b"text"], db[b"most"] = b"x", b"%d" % ((1 << 63) - 1)
    for kind, call in (
        (lwckv.InvalidArgument, lambda: db.put(b"", b"")),
        (lwckv.InvalidArgument, lambda: db.add(b"text")),
        (lwckv.InvalidArgument, lambda: db.add(b"k", 1 << 63)),
        (lwckv.InvalidArgument, lambda: db.put(b"k", b"", ttl=0)),
        (lwckv.InvalidArgument, lambda: db.put(b"k", b"", ttl=math.nan)),
        (lwckv.InvalidArgument, lambda: db.put(b"text", b"", expires_at=90)),
        (lwckv.InvalidArgument, lambda: db.expire(b"text", expires_at=365 * 86400)),
        (lwckv.InvalidArgument, lambda: db.delete_range(prefix=b"")),
        (lwckv.TooLarge, lambda: db.get(b"k" * 4097)),
        (lwckv.TooLarge, lambda: db.put(b"k", bytes(16 * MIB + 1))),
        (lwckv.Overflow, lambda: db.add(b"most")),
        (TypeError, lambda: db.put(b"k", 5)),
    ):
        with pytest.raises(kind):
            call()
    assert len(db) == 2


def test_threads_count_exactly_and_pop_once(db):
    records = fill(db, 200)
    with ThreadPoolExecutor(8) as pool:
        popped = list(pool.map(lambda _: db.popitem(), range(200)))
        sums = list(pool.map(lambda _: db.add(b"n"), range(400)))
    assert sorted(popped) == list(records.items()) and sorted(sums) == list(range(1, 401))


def test_a_close_waits_for_other_threads_and_a_folder_opens_once(folder):
    db, stopped = lwckv.open(folder), []

    def count():
        with pytest.raises(lwckv.Closed):
            while True:
                stopped.append(db.add(b"n"))

    with pytest.raises(lwckv.Busy):
        lwckv.open(folder)
    thread = threading.Thread(target=count)
    thread.start()
    while len(stopped) < 10:
        time.sleep(0.001)
    db.close()
    thread.join()
    with lwckv.open(folder, read_only=True) as db, pytest.raises(lwckv.ReadOnly):
        db[b"n"] = b"%d" % (1 // (int(db[b"n"]) == stopped[-1]))
    with pytest.raises(lwckv.NoStore):
        lwckv.open(folder / "absent", create=False)


def test_a_child_is_told_of_the_fork_and_nothing_is_printed(folder):
    script = f"""
import os, sys, lwckv
db = lwckv.open({str(folder)!r})
if os.fork() == 0:
    try:
        db[b"k"] = b"child"
    except lwckv.Forked:
        sys.exit(7)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
db.put(b"k", b"parent", sync=False)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=TOP / "python", capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")
    with lwckv.open(folder) as db:
        assert db[b"k"] == b"parent"


def test_a_connection_outlives_its_daemon(daemon):
    with pytest.raises(lwckv.NoStore):
        lwckv.connect(daemon.socket)
    daemon.create()
    with lwckv.connect(daemon.socket) as db:
        db[b"k"] = b"v"
        daemon.kill()
        with pytest.raises(lwckv.Unavailable):
            db.get(b"k")
        daemon.restart()
        assert db[b"k"] == b"v"


def test_the_daemon_serves_the_same_folder(folder):
    with lwckv.open(folder / "data") as db:
        db[b"from"] = b"python"
    env = os.environ | {"LWCKV_DATA": str(folder / "data"), "LWCKV_SOCKET": str(folder / "socket")}
    with subprocess.Popen([TOP / "scripts/run.sh"], env=env, stdout=subprocess.PIPE) as served:
        try:
            assert b"Serving" in served.stdout.readline()
            with pytest.raises(lwckv.Busy):
                lwckv.open(folder / "data")
            command = ["redis-cli", "-s", folder / "data/resp.sock", "append", "from", " and redis"]
            assert subprocess.check_output(command) == b"16\n"
        finally:
            served.terminate()
            served.communicate()
    with lwckv.open(folder / "data") as db:
        assert db[b"from"] == b"python and redis"
