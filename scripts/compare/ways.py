# SPDX-License-Identifier: BSD-3-Clause
"""Compares db.h with RocksDB, the Redis protocol with Kvrocks and Valkey, a cluster with etcd."""

import argparse
import contextlib
import csv
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
PEERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lwckv/servers/bin"

BUFFER_MIB = 128
THREADS = 1, 16
SECONDS = 3
# By row: the records, their size, and the workload. Every store is filled without syncs first.
LIBRARY_ROWS = {
    "synced puts": (100_000, 1024, "overwrite"),
    "cached gets": (300_000, 100, "readrandom"),
    "uncached gets": (1_500_000, 1024, "readrandom"),
}
CLIENTS = 50
KEYS = 200_000
VALUE_BYTES = 100
# By pipeline.
REQUESTS = {1: 100_000, 16: 800_000}
CLUSTER_CLIENTS = 1, 50, 500

# By row, and then by engine: the rate of each round.
Rates = dict[str, dict[str, list[float]]]


def _output(*command: object, **env: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | env)
    if done.returncode != 0:
        sys.exit(f"ways: {command[0]} has failed: {done.stderr or done.stdout}")
    return done.stdout


def _library(title: str, engine: str, folder: Path, rates: Rates) -> None:
    records, size, workload = LIBRARY_ROWS[title]
    syncs = workload == "overwrite"
    job = f"[global]\nrecords={records}\nvalue-size={size}\nnosync={int(not syncs)}\n"
    if not syncs:
        job += "[fillrandom]\niodepth=1\n"
    if title == "cached gets":
        job += "[warm]\nworkload=readrandom\niodepth=2\ndistribution=sequential\n"
        job += f"ops={3 * records}\nsettle=0\n"
    for threads in THREADS:
        job += (
            f"[t{threads}]\nworkload={workload}\niodepth={threads}\nruntime={SECONDS}\nsettle=0\n"
        )
    (folder / "job").write_text(job)
    flags = f"--engine={engine}", f"--dir={folder}", f"--pm-size={BUFFER_MIB}m", "--memory=128m"
    bench = TOP / "build/bin/lwckv_bench"
    report = json.loads(_output(bench, folder / "job", *flags, "--no-pm", "--output-format=json"))
    for result in report["jobs"][-len(THREADS) :]:
        threads = f"{result['iodepth']} thread" + "s" * (result["iodepth"] > 1)
        rates[f"`db.h`: {title}, {threads}"][engine].append(result["ops_per_sec"])


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _command(engine: str, folder: Path, port: int) -> list[object]:
    """Each syncs every write before its reply."""
    if engine == "valkey":
        log = "--appendonly", "yes", "--appendfsync", "always", "--save", ""
        return [
            PEERS / "valkey-server",
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--dir",
            folder,
            *log,
        ]
    if engine == "kvrocks":
        text = f"bind 127.0.0.1\nport {port}\ndir {folder}\nrocksdb.write_options.sync yes\n"
        (folder / "conf").write_text(text)
        return [PEERS / "kvrocks", "-c", folder / "conf"]
    with open(folder / "device", "wb") as device:
        os.posix_fallocate(device.fileno(), 0, 2 << 30)
    calls = {
        "bdev_aio_create": {"name": "disk", "filename": device.name, "block_size": 4096},
        "lwckv_create_store": {"name": "default", "bdev_name": "disk", "buffer_mb": BUFFER_MIB},
        "lwckv_resp_start": {"name": "default", "listen": f"127.0.0.1:{port}", "no_auth": True},
    }
    config = [{"method": method, "params": params} for method, params in calls.items()]
    (folder / "conf").write_text(
        json.dumps({"subsystems": [{"subsystem": "lwckv", "config": config}]})
    )
    flags = "--no-huge -s 512 --no-pci --disable-cpumask-locks"
    return [
        TOP / "build/bin/lwckv_tgt",
        *flags.split(),
        "-r",
        folder / "rpc",
        "-c",
        folder / "conf",
    ]


@contextlib.contextmanager
def _serving(engine: str, folder: Path) -> Iterator[int]:
    port = _free_port()
    command = [str(word) for word in _command(engine, folder, port)]
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            while True:
                if server.poll() is not None:
                    sys.exit(f"ways: {engine} did not start: {(folder / 'log').read_text()}")
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port
        finally:
            server.terminate()


def _protocol(engine: str, folder: Path, rates: Rates) -> None:
    with _serving(engine, folder) as port:
        load = "redis-benchmark", "-p", port, "-c", CLIENTS, "-r", KEYS, "-d", VALUE_BYTES, "--csv"
        # The deep pipeline comes first, and writes nearly every key.
        for depth, requests in reversed(REQUESTS.items()):
            lines = _output(*load, "-t", "set,get", "-P", depth, "-n", requests).splitlines()
            for row in csv.DictReader(line for line in lines if line.startswith('"')):
                rates[f"`{row['test']}`, pipeline {depth}"][engine].append(float(row["rps"]))


@contextlib.contextmanager
def _running(*command: object, **env: str) -> Iterator[subprocess.Popen[bytes]]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | env) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


def _cluster(shards: int, engine: str, folder: Path, rates: Rates) -> None:
    """Three members on loopback. Both sync a majority's logs before a reply."""
    puts, password = TOP / "build/bin/puts", ""
    with contextlib.ExitStack() as running:
        if engine == "etcd":
            addresses = [f"http://127.0.0.1:{_free_port()}" for _ in range(3)]
            peers = [f"http://127.0.0.1:{_free_port()}" for _ in range(3)]
            members = ",".join(f"m{i}={peer}" for i, peer in enumerate(peers))
            for i, (address, peer) in enumerate(zip(addresses, peers, strict=True)):
                flags = (
                    f"--name=m{i} --initial-cluster={members} --listen-peer-urls={peer} "
                    f"--initial-advertise-peer-urls={peer} --listen-client-urls={address} "
                    f"--advertise-client-urls={address} --log-level=fatal"
                )
                member = puts, "member", f"--data-dir={folder}/m{i}", *flags.split()
                running.enter_context(_running(*member))
        else:
            settings = {
                "LWCKV_DATA": str(folder),
                "LWCKV_PORT": "7301",
                "LWCKV_SHARDS": str(shards),
            }
            script = running.enter_context(_running(TOP / "scripts/run-cluster.sh", **settings))
            if script.stdout is None or not script.stdout.readline():
                sys.exit("ways: the cluster did not start")
            addresses, password = ["127.0.0.1:7301"], (folder / "password").read_text().strip()
        for clients in CLUSTER_CLIENTS:
            rate = _output(puts, engine, clients, 2 * SECONDS, *addresses, REDISCLI_AUTH=password)
            rates[f"Puts on three nodes; shards: {shards}, clients: {clients}"][engine].append(
                float(rate)
            )


# Each run's engines, lwckv first.
WAYS: dict[str, list[tuple[Callable[[str, Path, Rates], None], list[str]]]] = {
    "library": [(partial(_library, title), ["lwckv-db", "rocksdb"]) for title in LIBRARY_ROWS],
    "protocol": [(_protocol, ["lwckv", "kvrocks", "valkey"])],
    "cluster": [(partial(_cluster, shards), ["lwckv", "etcd"]) for shards in (1, 3)],
}


def _table(rates: Rates) -> Iterator[str]:
    yield "| Row | lwckv, a second | Times the peer's rate |"
    yield "|---|---|---|"
    for title, engines in rates.items():
        own, *peers = ((name, statistics.median(each)) for name, each in engines.items())
        ratios = "; ".join(f"{own[1] / rate:.2f} ({name}, {rate:,.0f})" for name, rate in peers)
        yield f"| {title} | {own[1]:,.0f} | {ratios} |"


def main() -> None:
    parser = argparse.ArgumentParser("ways", description=__doc__)
    parser.add_argument("--out", type=Path, default=TOP / "build/bench", help="gets ways.md")
    parser.add_argument("--rounds", type=int, default=3, help="the table has their medians")
    parser.add_argument("--dir", default="/var/tmp", help="on the disk to measure")
    parser.add_argument("--ways", choices=WAYS, help="only this one")
    args = parser.parse_args()
    rates: Rates = defaultdict(lambda: defaultdict(list))
    runs = [(way, *run) for way in WAYS if args.ways in (None, way) for run in WAYS[way]]
    for number in range(1, args.rounds + 1):
        for way, measure, engines in runs:
            for engine in engines:
                print(f"Round {number}: {way}, {engine}", flush=True)
                with tempfile.TemporaryDirectory(prefix="lwckv-bench-", dir=args.dir) as name:
                    measure(engine, Path(name), rates)
                os.sync()
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "ways.md").write_text(text := "\n".join(_table(rates)) + "\n")
    print(f"\n{text}\nThe table is in {args.out / 'ways.md'}")


if __name__ == "__main__":
    main()
