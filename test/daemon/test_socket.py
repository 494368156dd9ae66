"""The RPC socket, and clients that die, idle, or do not read."""

import json
import os
import re
import socket
import stat
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import MIB, Connection

CONNECTIONS_MAX = 256
SCAN = ("lwckv_scan", {"name": "default"})
VERSION = ("spdk_get_version", None)


def text(method, params, number=1):
    request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    return json.dumps(request).encode()


def get(key):
    return "lwckv_get", {"name": "default", "key": key}


class Client:
    """A bare socket, which blocks."""

    def __init__(self, daemon):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(daemon.socket)
        self.socket.settimeout(30)
        self.lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()

    def send(self, *requests):
        self.socket.sendall(b"".join(text(*call, number) for number, call in enumerate(requests)))
        return self

    def reply(self):
        return json.loads(self.lines.readline())

    def await_first_byte(self):
        assert self.socket.recv(1, socket.MSG_PEEK)


def memory_mib(daemon, field="VmRSS"):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status).group(1)) >> 10


def settled_memory_mib(daemon):
    """A store makes its jobs' memory resident in the background, after its first writes."""
    earlier = None
    while earlier != (earlier := memory_mib(daemon)):
        time.sleep(2)
    return earlier


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def fill(daemon):
    """A scan's page is then 4 MiB."""
    store = daemon.create()
    for number in range(160):
        store.write(b"%03d" % number, b"v" * 30000)
    daemon.call("lwckv_flush", name="default")
    return store


def test_a_thousand_killed_clients_cost_no_connection_and_no_memory(fast_daemon):
    daemon = fast_daemon
    store = fill(daemon)
    store.write(b"large", b"v" * MIB)
    # Large values may all pass the buffer by, and then do not count as its first use.
    for _ in range(1000):
        store.write(b"small", b"v" * 1000)
    put = ("lwckv_put", {"name": "default", "key": "k", "value": "v"})
    work = [get("001"), get("large"), put, ("lwckv_scan", {"name": "default", "limit": 8})]
    before = descriptors(daemon), settled_memory_mib(daemon)

    for number in range(1000):
        requests = [work[number % 4]] * 8 + ([SCAN] * 50 if number % 100 == 0 else [])
        # The kernel does no more to the socket of a killed process than close it.
        with Client(daemon) as client:
            client.send(*requests).socket.sendall(text(*put)[:30])
            if number % 3 == 0:
                client.await_first_byte()

    with ExitStack() as stack:
        clients = [stack.enter_context(Client(daemon)) for _ in range(CONNECTIONS_MAX - 1)]
        for _ in range(2):
            assert all("result" in client.send(get("k")).reply() for client in clients)
    eventually(lambda: descriptors(daemon) == before[0])
    eventually(lambda: memory_mib(daemon) <= before[1] + 4)
    assert "the client has gone" in daemon.log()


def test_idle_connections_make_way_before_a_slow_reader(daemon):
    fill(daemon)
    with ExitStack() as stack:
        slow = stack.enter_context(Client(daemon))
        slow.send(SCAN).await_first_byte()
        idle = [stack.enter_context(Client(daemon)) for _ in range(CONNECTIONS_MAX + 20)]
        with Client(daemon) as late:
            assert "result" in late.send(VERSION).reply()
        assert idle[0].lines.read() == b"" and "result" in idle[-1].send(VERSION).reply()
        assert slow.reply()["result"]["items"]
    assert f"connection of process {os.getpid()}: it was idle longest" in daemon.log()


def test_the_verifies_of_dead_clients_leave_room_for_other_jobs(daemon):
    fill(daemon)
    daemon.call("lwckv_close_store", name="default")
    slow = dict.fromkeys(["avg_read_latency", "p99_read_latency"], 200000)
    slow |= {"avg_write_latency": 0, "p99_write_latency": 0}
    daemon.call("bdev_delay_create", name="slow", base_bdev_name="disk", **slow)
    daemon.call("lwckv_open_store", **daemon.devices() | {"bdev_name": "slow"})
    for _ in range(100):
        with Client(daemon) as client:
            client.send(("lwckv_verify", {"name": "default"}), VERSION).reply()
        time.sleep(0.01)
    assert len(daemon.call("lwckv_get_jobs", name="default")) < 32


@pytest.mark.parametrize("call", [SCAN, get("large")], ids=["scans", "gets"])
def test_a_client_that_does_not_read_is_held_back_and_loses_nothing(fast_daemon, call):
    daemon = fast_daemon
    store = fill(daemon)
    store.write(b"large", b"v" * 4 * MIB)
    before = memory_mib(daemon)
    with Client(daemon) as slow:
        slow.send(*[call] * 60).await_first_byte()
        assert store.get(b"large") == b"v" * 4 * MIB and len(list(store.scan())) == 161
        assert memory_mib(daemon, "VmHWM") - before < 100
        eventually(lambda: "its requests wait until it reads them" in daemon.log())
        replies = (slow.reply() for _ in range(60))
        assert sorted(reply["id"] for reply in replies if "result" in reply) == list(range(60))


def test_clients_that_do_not_read_cannot_take_all_the_room(fast_daemon):
    daemon = fast_daemon
    store = fill(daemon)
    before = memory_mib(daemon)
    with ExitStack() as stack:
        for _ in range(60):
            stack.enter_context(Client(daemon)).send(*[SCAN] * 3).await_first_byte()
        assert len(list(store.scan())) == 160
        assert memory_mib(daemon, "VmHWM") - before < 320
    assert "it does not read its replies" in daemon.log()


def test_a_get_of_a_large_value_does_not_see_a_later_request(shared):
    shared.store().write(b"taken", b"v" * 300000)
    with Client(shared) as client:
        client.send(get("taken"), get("taken"), ("lwckv_delete", get("taken")[1]), VERSION)
        replies = sorted((client.reply() for _ in range(4)), key=lambda reply: reply["id"])
    assert [reply["result"].get("value") for reply in replies] == [*["v" * 300000] * 2, None, None]


def test_a_client_may_send_all_before_it_reads(shared):
    shared.store().write(b"small", b"v")
    with Client(shared) as client:
        client.send(*[get("small")] * 10000).socket.shutdown(socket.SHUT_WR)
        assert sum(b'"value":"v"' in line for line in client.lines) == 10000


def test_requests_do_not_wait_for_the_timer_of_spdk(shared):
    def turns():
        pollers = shared.call("thread_get_pollers")["threads"][0]["timed_pollers"]
        return next(p["run_count"] for p in pollers if p["name"] == "rpc_subsystem_poll_servers")

    # SPDK's own server takes two turns of it for each of these.
    def some_request_takes_no_turn():
        return turns() == turns()

    eventually(some_request_takes_no_turn)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"{]", "not valid JSON"),
        (text("lwckv_put", {"value": "v" * 33000}), "over 32 KiB"),
        (text("lwckv_put", [0] * 1024), "over 1024 JSON values"),
    ],
    ids=["syntax", "bytes", "values"],
)
def test_what_cannot_be_parsed_is_answered_and_logged(shared, bad, cause):
    with Client(shared) as client:
        client.send(VERSION).socket.sendall(bad)
        first, error = sorted((client.reply(), client.reply()), key=lambda reply: "error" in reply)
    assert "result" in first and error["error"]["code"] == -32700
    assert cause in error["error"]["message"] and cause in shared.log()


def test_the_protocol(shared):
    with Client(shared) as client:
        for bad in b"[]", b"7 ", b'{"id":1}', b'{"method":"a","jsonrpc":"1"}', b'{"method":1}':
            client.socket.sendall(bad)
            assert client.reply()["error"]["code"] == -32600
        assert client.send(("none", None)).reply()["error"]["code"] == -32601

        silent = b'{"method":"spdk_get_version"}'
        client.socket.sendall(silent + b"[%b]" % silent + text(*VERSION, "é"))
        assert client.reply()["id"] == "é"
        client.socket.sendall(b"[%b, %b,\n3, %b ]" % (text(*get("no"), 5), silent, text(*VERSION)))
        client.send(VERSION)
        assert {reply["id"]: "error" in reply for reply in client.reply()} == {
            5: True,
            None: True,
            1: False,
        }
        assert client.reply()["id"] == 0


@pytest.mark.parametrize("flag", ["--wait-for-rpc", "--interrupt-mode"])
def test_the_options_of_spdk_hold(daemon, flag):
    daemon.stop()
    daemon.launch(flag)
    if flag == "--wait-for-rpc":
        assert "framework_start_init" in daemon.error("bdev_get_bdevs")[1]
        other = Connection(daemon.socket)
        ready = other.send("framework_wait_init", {})
        daemon.rpc_py("framework_start_init")
        assert other.result(ready) is True
    daemon.call("framework_wait_init")
    assert daemon.create().write(b"k", b"v") > 0

    assert stat.S_IMODE(os.stat(daemon.socket).st_mode) & 0o077 == 0
    second = subprocess.run(daemon.process.args, capture_output=True, text=True)
    assert second.returncode == 1 and "in use" in second.stderr
    assert daemon.call("spdk_kill_instance", sig_name="SIGTERM") and daemon.process.wait(60) == 0
    assert list(daemon.dir.glob("socket*")) == []
