"""`make run-cluster`, with clients that were written for Redis Cluster. Faults are in cluster/."""

import os
import random
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest
from harness import TOP
from resp import redis


def run(*command, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = random.Random(os.getpid()).randrange(7100, 9900)
        self.env = {**os.environ, "LWCKV_DATA": folder, "LWCKV_PORT": str(self.port)}

    def start(self):
        script = TOP / "scripts/run-cluster.sh"
        self.process = subprocess.Popen([script], env=self.env, stdout=subprocess.PIPE)
        assert b"Serving" in self.process.stdout.readline()
        self.password = (self.folder / "password").read_text().strip()

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def cli(self, node, *words):
        env = {**os.environ, "REDISCLI_AUTH": self.password}
        return run("redis-cli", "-c", "-p", self.port + node, *words, env=env).strip()


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="lwckv-", dir="/var/tmp") as folder:
        cluster = Cluster(folder)
        cluster.start()
        yield cluster
        cluster.stop()


def test_redis_cli_finds_the_node_and_needs_the_password(cluster):
    assert cluster.cli(0, "set", "greeting", "hello") == "OK"
    assert [cluster.cli(node, "get", "greeting") for node in range(3)] == ["hello"] * 3
    assert cluster.cli(0, "mget", "a", "b").startswith("CROSSSLOT")
    assert len(cluster.cli(1, "cluster", "nodes").splitlines()) == 3
    assert run("redis-cli", "-p", cluster.port, "get", "greeting").startswith("NOAUTH")
    assert (cluster.folder / "password").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("protocol", [2, 3])
def test_the_cluster_client_of_redis_py_works(cluster, protocol):
    client = redis.RedisCluster(
        "127.0.0.1", cluster.port, password=cluster.password, protocol=protocol
    )
    client.flushall()
    records = {f"key{i}\r\n".encode(): bytes([i]) * i for i in range(200)}
    client.mset_nonatomic(records)
    assert client.mget_nonatomic([*records, "absent"]) == [*records.values(), None]
    assert set(client.scan_iter(count=7)) == set(records)
    assert client.dbsize(target_nodes=client.PRIMARIES) == len(records)
    assert client.set("lease", 1, px=60_000) and 0 < client.pttl("lease") <= 60_000
    with client.pipeline(transaction=True) as transaction:
        assert transaction.incr("{a}n").append("{a}x", "yz").get("{a}n").execute() == [1, 2, b"1"]
    with client.pipeline(transaction=True) as transaction:
        transaction.watch("{a}n")
        client.incr("{a}n")
        transaction.multi()
        with pytest.raises(redis.WatchError):
            transaction.set("{a}n", 0).execute()
    assert client.get("{a}n") == b"2" and len(client.cluster_shards()) == 3
    client.close()


def test_redis_benchmark_runs_and_the_metrics_count_it(cluster):
    load = "--cluster", "-t", "set,get,incr,mset", "-n", 3000, "-r", 1000, "--csv"
    output = run("redis-benchmark", "-p", cluster.port, "-a", cluster.password, *load)
    assert len(re.findall(r'^"(SET|GET|INCR|MSET)', output, re.MULTILINE)) == 4
    counted = 0
    for node in range(3):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{cluster.port + 20000 + node}/metrics") as page:
            text = page.read().decode()
        assert len(re.findall(r"^lwckv_node_shard_leads\S+ 1$", text, re.MULTILINE)) == 1
        counted += int(re.search(r"^lwckv_node_commands_total (\d+)", text, re.MULTILINE).group(1))
    assert counted >= 12_000


def test_it_serves_without_a_node_and_a_second_run_finds_the_data(cluster):
    os.kill(int((cluster.folder / "node1.pid").read_text()), signal.SIGKILL)
    # Until then the others may still send clients to it.
    time.sleep(3)
    assert [cluster.cli(1, "set", key, key) for key in "abc"] == ["OK"] * 3
    cluster.stop()
    cluster.start()
    assert [cluster.cli(0, "get", key) for key in "abc"] == list("abc")
