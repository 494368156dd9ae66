"""Programs that were written for Redis, unchanged: its own tests, its tools, Django and ccache."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CACHE, TOP
from resp import client, listen

UNITS = "type/string", "type/incr", "keyspace", "expire", "scan", "multi", "protocol"
# Redis's own marks for tests of its internals.
TAGS = "-needs:debug -needs:repl -needs:config-maxmemory"
DJANGO = """
import sys
from django.conf import settings
from django.core.cache import cache

backend = "django.core.cache.backends.redis.RedisCache"
settings.configure(CACHES={"default": {"BACKEND": backend, "LOCATION": sys.argv[1]}})
cache.set("object", {"a": [1]}, 60)
cache.set_many({"n": 1, "gone": 2})
assert cache.get("object") == {"a": [1]} and cache.incr("n", 5) == 6 and not cache.add("n", 0)
assert cache.touch("n", None) and cache.delete("gone") and not cache.has_key("gone")
assert cache.get_many(["n", "gone"]) == {"n": 6} and cache.get_or_set("new", "x") == "x"
assert cache.clear() and cache.get("n") is None
"""


@pytest.fixture
def port(fast_daemon):
    fast_daemon.add_bdev(size=1 << 30)
    fast_daemon.call("lwckv_create_store", **fast_daemon.devices(), pm_size_mb=64)
    return listen(fast_daemon)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout + done.stderr


def test_the_tests_of_redis_pass(port, tmp_path):
    shutil.copytree(CACHE / "redis/tests", tmp_path / "tests")
    lines = Path(__file__).with_name("redis_skips.txt").read_text().splitlines()
    skips = [line for line in lines if line and not line.startswith("#")]
    (tmp_path / "skips").write_text("\n".join(skips) + "\n")
    options = (
        f"--host 127.0.0.1 --port {port} --singledb --ignore-encoding --ignore-digest --durable"
    )
    units = [word for unit in UNITS for word in ("--single", f"unit/{unit}")]
    command = (
        "tclsh",
        "tests/test_helper.tcl",
        *options.split(),
        "--skipfile",
        "skips",
        "--tags",
        TAGS,
    )
    output = run(*command, *units, cwd=tmp_path, env=os.environ | {"TERM": "dumb"})
    passed, skipped, ignored = (
        len(re.findall(rf"^\[{mark}\]", output, re.M)) for mark in ("ok", "skip", "ignore")
    )
    manual = " ".join((TOP / "docs/redis.md").read_text().split())
    assert f"{passed} pass. {skipped} are skipped" in manual and f"and {ignored} by" in manual, (
        passed,
        skipped,
        ignored,
    )


def test_redis_cli(port):
    def cli(*arguments, **options):
        return run("redis-cli", "-p", str(port), *arguments, **options)

    assert cli("-3", "set", "k", "v", "ex", "100") == "OK\n"
    assert cli(input="multi\nincr n\nget k\nexec\n").split() == ["OK", "QUEUED", "QUEUED", "1", "v"]
    assert "errors: 0, replies: 5000" in cli(
        "--pipe", input="".join(f"SET p{at} v\r\n" for at in range(5000))
    )
    assert len(cli("--scan", "--pattern", "p1*").split()) == 1111
    assert "5002 strings" in cli("--bigkeys")


@pytest.mark.parametrize("pipeline", ["1", "16"])
def test_redis_benchmark(port, pipeline):
    tests = "-t", "ping,set,get,incr,mset"
    output = run("redis-benchmark", "-p", str(port), "-q", "-n", "8000", "-P", pipeline, *tests)
    assert output.count("requests per second") == 6 and not re.search("WARNING|rror", output)
    assert int(client(port).get("counter:__rand_int__")) >= 8000


def test_djangos_cache(port):
    env = os.environ | {"PYTHONPATH": str(CACHE / "redis/python")}
    run(sys.executable, "-c", DJANGO, f"redis://127.0.0.1:{port}", env=env)
    assert client(port).info("stats")["total_commands_processed"] > 10


def test_ccaches_remote_storage(port, tmp_path):
    (tmp_path / "a.c").write_text("int f(void) { return 1; }\n")
    for name in "first", "second":
        env = {
            "CCACHE_DIR": str(tmp_path / name),
            "CCACHE_REMOTE_STORAGE": f"redis://127.0.0.1:{port}|connect-timeout=9000",
        }
        run("ccache", "cc", "-c", "a.c", cwd=tmp_path, env=os.environ | env)
    assert re.search(
        r"remote_storage_hit\s+[1-9]", run("ccache", "--print-stats", env=os.environ | env)
    )
