"""The client and a daemon that answers nothing, is only busy, or drops idle connections."""

import contextlib
import signal
import socket
import subprocess
import time


@contextlib.contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_a_stopped_daemon_is_named(shared):
    with stopped(shared):
        refusal = shared.cli("--timeout", "0.5", "get", "k", status=1).stderr
        assert b"has not answered within the timeout of 0.5 s" in refusal
        down = shared.cli("--timeout", "0.5", "stats", "--prometheus").stdout
        assert b'lwckv_up{store="default"} 0\n' in down


def test_a_full_backlog_is_named(shared):
    path = str(shared.dir / "full")
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as first:
        server.bind(path)
        server.listen(0)
        first.connect(path)
        refusal = shared.cli("-s", path, "--timeout", "0.5", "stats", status=1).stderr
    assert b"has not answered within the timeout of 0.5 s" in refusal


def test_a_write_may_wait_for_longer_than_the_timeout(daemon):
    daemon.add_bdev("base")
    kinds = ["avg_read", "p99_read", "avg_write", "p99_write"]
    delays = {f"{kind}_latency": 0 for kind in kinds}
    daemon.call("bdev_delay_create", name="disk", base_bdev_name="base", **delays)
    daemon.call("lwckv_create_store", **daemon.devices(), pm_size_mb=16)
    daemon.call("lwckv_set_options", name="default", durable_on_device=True)

    def delay_writes(microseconds):
        for kind in "p99_write", "avg_write":
            change = {"latency_type": kind, "latency_us": microseconds}
            daemon.call("bdev_delay_update_latency", delay_bdev_name="disk", **change)

    delay_writes(5_000_000)
    with subprocess.Popen(daemon.command("--timeout", "2", "put", "k", "v")) as put:
        time.sleep(4)
        assert put.poll() is None
        delay_writes(0)
    assert put.returncode == 0 and daemon.store().get(b"k") == b"v"


def test_an_import_outlives_the_loss_of_its_idle_connections(daemon):
    store, deadline = daemon.create(), time.monotonic() + 60
    with subprocess.Popen(daemon.command("import", "-"), stdin=subprocess.PIPE) as load:
        load.stdin.write(b'{"key": "before", "value": ""}\n')
        load.stdin.flush()
        while store.get(b"before") is None:
            assert time.monotonic() < deadline
        with contextlib.ExitStack() as crowd:
            while daemon.log().count("idle longest") < 4:
                assert time.monotonic() < deadline
                crowd.enter_context(socket.socket(socket.AF_UNIX)).connect(daemon.socket)
                time.sleep(0.005)
        load.stdin.write(b'{"key": "after", "value": ""}\n')
    assert load.returncode == 0 and store.get(b"after") == b""
