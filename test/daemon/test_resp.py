"""The Redis protocol: order, transactions, ranges, who is let in, and what a client can cost."""

import contextlib
import os
import random
import socket
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from errno import EBUSY, EINVAL, ENODEV

import pytest
from harness import MIB
from resp import client, exchange, listen, raw, redis


@pytest.fixture(scope="module")
def port(shared):
    return listen(shared)


@pytest.fixture(params=[2, 3])
def r(request, port):
    with client(port, protocol=request.param) as connection:
        connection.flushall()
        yield connection


def test_a_string_is_a_record(shared, r):
    r.set(b"\0k", b"\xff", px=10**6)
    assert shared.store().get(b"\0k") == b"\xff"
    assert shared.store().find(b"\0k")["expires_at_ms"] == r.pexpiretime(b"\0k")
    r.set("large", value := os.urandom(16 * MIB))
    assert r.mget("large", "none", b"\0k") == [value, None, b"\xff"]
    for words, call in (
        ("keys are 1 to", lambda: r.set("", "")),
        ("unknown command", lambda: r.lpush("list", 1)),
        ("unknown command", lambda: r.eval("return 1", 0)),
        ("maximum allowed size", lambda: r.append("large", "x")),
    ):
        with pytest.raises(redis.ResponseError, match=words):
            call()


def outcome(call):
    try:
        return call()
    except redis.ResponseError as error:
        return str(error)


def test_a_pipeline_and_a_transaction_do_what_single_commands_do(r):
    rng = random.Random(int(os.environ.get("LWCKV_SEED", "1")))
    forms = [
        "GET a",
        "SET a 7",
        "SET a x",
        "INCR a",
        "DECRBY a 3",
        "APPEND a 1",
        "DEL a b",
        "MGET a b",
    ]
    forms += ["SETNX a 1", "RENAME a b", "COPY a b REPLACE", "GETSET a 2", "EXISTS a", "STRLEN a"]
    forms += [
        "EXPIREAT a 4000000000",
        "EXPIRETIME a",
        "PERSIST a",
        "SET a 1 KEEPTTL",
        "KDELRANGE a k5",
    ]
    for _ in range(8):
        commands = [
            [f"k{rng.randrange(8)}" if word in "ab" else word for word in rng.choice(forms).split()]
            for _ in range(150)
        ]
        results = []
        for transaction in None, False, True:
            r.flushall()
            if transaction is None:
                replies = [outcome(lambda each=each: r.execute_command(*each)) for each in commands]
            else:
                pipe = r.pipeline(transaction)
                for each in commands:
                    pipe.execute_command(*each)
                replies = pipe.execute(raise_on_error=False)
            replies = [str(each) if isinstance(each, Exception) else each for each in replies]
            results.append((replies, r.execute_command("KRANGE", "", "")))
        assert results[0] == results[1] == results[2]


def test_a_pipeline_shares_commits_and_fails_only_where_it_must(shared, r):
    store = shared.store()
    store.set_prefix(b"poor/", {"quota_bytes": 1})
    commands = b"".join(b"SET %s%d v\r\n" % (b"poor/" * (at == 77), at) for at in range(200))
    replies = exchange(r.connection_pool.connection_kwargs["port"], commands).splitlines()
    assert replies.pop(77).startswith(b"-OOM") and replies == [b"+OK"] * 199
    assert r.dbsize() == 199
    store.set_prefix(b"poor/", {})


def test_transfers_keep_their_sum_under_contention(shared, port, r):
    r.mset({"a": 0, "b": 0})

    def transfer(_):
        with client(port) as own:
            for _ in range(20):

                def move(pipe):
                    a = int(pipe.get("a"))
                    pipe.multi()
                    pipe.set("a", a - 1).incr("b").append("log", "x")

                own.transaction(move, "a")
                own.append("log", "y")
                assert sum(map(int, own.mget("a", "b"))) == 0

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(transfer, range(8)))
    assert r.mget("a", "b") == [b"-160", b"160"] and r.strlen("log") == 320
    with r.pipeline() as pipe, pytest.raises(redis.WatchError):
        pipe.watch("a")
        shared.store().write(b"a", b"from JSON-RPC")
        pipe.multi()
        pipe.set("a", 1).execute()


def test_ranges(shared, r):
    keys = [b"%s%04d" % (prefix, at) for prefix in (b"a", b"b*", b"c") for at in range(1500)]
    for half in keys[::2], keys[1::2]:
        r.mset(dict.fromkeys(half, b"x" * 300))
    assert r.execute_command("KRANGE", "a0001", "a0003") == [
        keys[1],
        b"x" * 300,
        keys[2],
        b"x" * 300,
    ]
    assert (
        r.execute_command("KRANGE", "", "c", "REV", "KEYSONLY", "LIMIT", 1200) == keys[2999:1799:-1]
    )
    assert r.keys() == keys == list(r.scan_iter(count=700)) and r.dbsize() == 4500
    assert r.scan(0, match=r"b\*001?", count=10) == (0, keys[1510:1520])
    cursor, _ = r.scan(0)
    assert r.scan(cursor)[1] == r.scan(cursor)[1] == keys[10:20]
    with pytest.raises(redis.ResponseError, match="invalid cursor"):
        r.scan(cursor + 4096 * 1000)
    with pytest.raises(redis.ResponseError, match="empty"):
        r.execute_command("KDELRANGE", "b", "")
    assert r.pipeline().keys("c000?").execute_command("KDELRANGE", "b", "d").get("c0001").execute()[
        ::2
    ] == [keys[3000:3010], None]
    assert r.dbsize() == 1500 and r.info()["db0"]["keys"] == pytest.approx(1500, rel=0.1)
    assert shared.store().call("lwckv_get_snapshots") == []


def test_who_may_listen_and_connect(daemon):
    daemon.create()
    secret, path = daemon.dir / "password", str(daemon.dir / "resp.sock")
    secret.write_text("\ufeffsesame 1\r\n\r\n")
    (daemon.dir / "empty").write_text("\n")
    for params in (
        {"listen": "127.0.0.1:0"},
        {"listen": "0.0.0.0:0", "no_auth": True},
        {"listen": "127.0.0.1:70000", "no_auth": True},
        {"listen": "6379", "no_auth": True},
        {"listen": "127.0.0.1:0", "password_file": str(daemon.dir / "empty")},
    ):
        assert daemon.error("lwckv_resp_start", name="default", **params)[0] == EINVAL
    assert daemon.error("lwckv_resp_start", name="default", listen=str(secret))[0] == EBUSY
    port = listen(daemon, password_file=str(secret))
    replies = exchange(port, b'SET k v\r\nAUTH sesame\r\nHELLO 3\r\nAUTH "sesame 1"\r\nGET k\r\n')
    assert [line.split()[0] for line in replies.splitlines()] == [
        b"-NOAUTH",
        b"-WRONGPASS",
        b"-NOAUTH",
        b"+OK",
        b"$-1",
    ]
    assert b"Protocol error" in exchange(port, b"*1\r\n$100000\r\n")
    assert client(port, password="sesame 1", protocol=3).set("k", "v")
    daemon.rpc_py("lwckv_resp_start", "default", path)
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    saved = daemon.rpc_py("save_config")
    assert "sesame" not in saved
    (daemon.dir / "saved.json").write_text(saved)
    daemon.kill()
    daemon.start("-c", daemon.dir / "saved.json")
    while daemon.store().info["state"] != "online":
        time.sleep(0.01)
    local = redis.Redis(unix_socket_path=path, retry=None)
    assert local.get("k") == client(port, password="sesame 1").get("k") == b"v"
    daemon.call("lwckv_close_store", name="default")
    with pytest.raises(redis.RedisError):
        local.get("k")
    daemon.call("lwckv_open_store", **daemon.devices())
    assert local.get("k") == b"v"
    daemon.call("lwckv_resp_stop", listen=path)
    assert not os.path.exists(path) and daemon.error("lwckv_resp_stop", listen=path)[0] == ENODEV


def test_a_web_page_cannot_write(port, r):
    assert exchange(port, b"POST / HTTP/1.1\r\nHost: x\r\n\r\nSET k v\r\n") == b""
    assert r.get("k") is None


def resident_mib(daemon):
    with open(f"/proc/{daemon.process.pid}/statm") as file:
        return int(file.read().split()[1]) * 4096 // MIB


def test_clients_that_do_not_read_or_vanish_cost_the_others_nothing(fast_daemon):
    fast_daemon.create()
    port = listen(fast_daemon)
    r = client(port)
    r.set("large", b"x" * MIB)
    before, stalled = resident_mib(fast_daemon), [raw(port) for _ in range(4)]
    for each in stalled:
        each.sendall(b"GET large\r\n" * 3000)
    for _ in range(200):
        with raw(port) as gone:
            gone.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
            gone.sendall(b"INCR n\r\nMULTI\r\nSET half done\r\n*3\r\n$3\r\nSET\r\n$9")
    with raw(port) as flood, pytest.raises(OSError, match="reset|pipe"):
        for _ in range(2000):
            flood.sendall(b"GET large\r\n" * 10000)
    assert r.get("half") is None and resident_mib(fast_daemon) - before < 600
    assert len(stalled[0].makefile("rb").read(300 * MIB)) == 300 * MIB
    pipe = r.pipeline(transaction=False)
    for _ in range(20000):
        pipe.echo(b"x" * 1000)
    assert len(pipe.execute()) == 20000
    with pytest.raises(redis.ResponseError, match="64 MiB"):
        r.mget(["large"] * 300)
    for each in stalled:
        each.close()
    deadline = time.monotonic() + 60
    while r.info("clients")["connected_clients"] > 1:
        assert time.monotonic() < deadline


def test_more_clients_than_the_store_queues(port, r):
    connections = [raw(port) for _ in range(100)]
    for at, each in enumerate(connections):
        each.sendall(b"".join(b"GET %d-%d\r\n" % (at, key) for key in range(200)) + b"INCR n\r\n")
    sums = []
    for each in connections:
        with each, each.makefile("rb") as replies:
            assert replies.read(1000) == b"$-1\r\n" * 200
            sums.append(int(replies.readline()[1:]))
    assert sorted(sums) == list(range(1, 101))


def test_a_kill_loses_no_write_that_was_acknowledged(fast_daemon):
    daemon, acknowledged = fast_daemon, [0] * 20
    daemon.pm = None
    daemon.create()

    def load(port, at):
        with contextlib.suppress(redis.RedisError), client(port) as r:
            while True:
                pipe, turn = r.pipeline(transaction=False), acknowledged[at] + 1
                for key in range(1 + at % 2 * 15):
                    pipe.set(f"{at}/{key}", b"%09d" % turn * 20)
                pipe.execute()
                acknowledged[at] = turn

    for _ in range(3):
        port, goal = listen(daemon), min(acknowledged) + 20
        threads = [threading.Thread(target=load, args=(port, at)) for at in range(20)]
        for thread in threads:
            thread.start()
        while min(acknowledged) < goal and all(thread.is_alive() for thread in threads):
            time.sleep(0.01)
        daemon.kill()
        for thread in threads:
            thread.join()
        found = dict(daemon.restart().scan())
        assert len(found) == 170 and min(acknowledged) >= goal
        for key, value in found.items():
            assert int(value[:9]) - acknowledged[int(key.split(b"/")[0])] in (0, 1)
