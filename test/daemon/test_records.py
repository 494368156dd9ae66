"""Lifetimes, counters, checks, folders, prefixes and growth, through JSON-RPC and both clients."""

import json
import os
import time
from errno import E2BIG, ECANCELED, EDQUOT, EINVAL, ENOENT, ERANGE

import pytest
from harness import MIB
from lwckv.cli import units
from lwckv.connection import RpcError

FAR = 4_102_444_800_000


@pytest.fixture
def store(shared):
    store = shared.store()
    store.delete_range(b"", b"")
    for prefix in store.prefixes():
        store.set_prefix(prefix, {})
    return store


def refusal(daemon, method, **params):
    return daemon.error(f"lwckv_{method}", name="default", **params)


def test_a_record_ends_at_its_time_and_uncovers_nothing(shared, store):
    store.write(b"k", b"old")
    store.call("lwckv_flush")
    shared.cli("put", "k", "new", "--ttl", "1h")
    assert abs(store.find(b"k")["expires_at_ms"] / 1000 - time.time() - 3600) < 60
    shared.cli("expire", "k", "--no-expiry")
    assert b"Expires  never" in shared.cli("stat", "k").stdout
    shared.rpc_py("lwckv_expire", "default", "k", "--expires-at-ms", str(FAR))
    assert store.call("lwckv_scan")["items"][0]["expires_at_ms"] == FAR
    assert b"2100-01-01T00:00:00.000Z" in shared.cli("stat", "k").stdout
    store.call("lwckv_expire", key="k", ttl_ms=1)
    time.sleep(0.01)
    assert store.get(b"k") is None and not list(store.scan())
    assert refusal(shared, "expire", key="k", ttl_ms=5)[0] == ENOENT


def test_a_mistyped_time_of_expiry_deletes_nothing(shared, store):
    store.write(b"k", b"v")
    assert b"has passed" in shared.cli("expire", "k", "--expires-at", "2020-01-01", status=2).stderr
    assert "in seconds" in refusal(shared, "put", key="k", value="", expires_at_ms=FAR // 1000)[1]
    assert store.get(b"k") == b"v"


@pytest.mark.parametrize(
    ("lifetime", "code"),
    [
        ({"ttl_ms": 0}, EINVAL),
        ({"ttl_ms": -1}, EINVAL),
        ({"ttl_ms": "5"}, EINVAL),
        ({"ttl_ms": 1, "expires_at_ms": FAR}, EINVAL),
        ({"ttl_ms": 1 << 63}, E2BIG),
        ({"expires_at_ms": (1 << 64) - 1}, E2BIG),
    ],
)
def test_a_bad_lifetime_is_refused(shared, store, lifetime, code):
    assert refusal(shared, "put", key="k", value="", **lifetime)[0] == code
    assert store.get(b"k") is None


def test_a_staged_put_keeps_its_lifetime(shared, store):
    shared.rpc_py("lwckv_put", "default", "a", "x" * 50000, "--expires-at-ms", str(FAR))
    shared.cli("put", "b", "x" * 50000, "--expires-at", "2100-01-01T00:00Z")
    assert [(len(row.value), row.expires) for row in store.rows()] == [(50000, FAR)] * 2


def test_counters(shared, store):
    assert shared.cli("add", "n", "-5").stdout == b"-5\n"
    assert json.loads(shared.rpc_py("lwckv_add", "default", "n", "7"))["value"] == 2
    least = -(1 << 63)
    assert store.call("lwckv_add", key="least", delta=least)["value"] == least
    assert refusal(shared, "add", key="least", delta=-1)[0] == ERANGE
    for delta in 1 << 63, least - 1, 1.5, "1":
        assert refusal(shared, "add", key="n", delta=delta)[0] == EINVAL
    ops = [{"op": "put", "key": "n", "value": "10"}, *[{"op": "add", "key": "n", "delta": 1}] * 2]
    result = store.call("lwckv_write_batch", ops=ops)
    assert result["values"] == [None, 11, 12] and store.get(b"n") == b"12"
    assert result["versions"] == [result["version"] - back for back in (2, 1, 0)]
    store.write(b"text", b"ten")
    assert refusal(shared, "add", key="text", delta=1)[0] == EINVAL
    replies = [
        shared.connection.send("lwckv_add", {"name": "default", "key": "hot", "delta": 1}, at % 8)
        for at in range(500)
    ]
    assert sorted(shared.connection.result(each)["value"] for each in replies) == [*range(1, 501)]


def test_a_failed_check_is_data_on_request(shared, store):
    version = store.write(b"bucket/a", b"")
    store.write(b"bucket", b"")
    ops = [
        {"op": "check_exists", "key": "bucket"},
        {"op": "check_empty", "prefix": "bucket/"},
        {"op": "delete", "key": "bucket"},
    ]
    assert refusal(shared, "write_batch", ops=ops)[0] == ECANCELED
    stale = [{"op": "check", "key": "bucket/a", "version": 0}]
    found = store.call("lwckv_write_batch", ops=stale, explain=True)
    assert found == {"failed_check": {"entry": 0, "version": version}}
    failed = {"failed_check": {"entry": 1}}
    assert store.call("lwckv_write_batch", ops=ops, explain=True) == failed
    staged = json.dumps(ops + [{"op": "delete", "key": "x"}] * 200)
    assert json.loads(shared.rpc_py("lwckv_write_batch", "default", staged, "--explain")) == failed
    shared.rpc_py("lwckv_delete_range", "default", "--prefix", "bucket/")
    assert store.call("lwckv_write_batch", ops=ops)["versions"][:2] == [0, 0]
    assert store.call("lwckv_write_batch", ops=ops, explain=True) == {"failed_check": {"entry": 0}}


def test_a_prefix_deletes_exactly_its_keys(shared, store):
    keys = [b"a\xfe", b"a\xff", b"a\xff\xff", b"b", b"\xfe", b"\xff", b"\xff" * 4096]
    for key in keys:
        store.write(key, b"")
    assert refusal(shared, "delete_range", prefix="")[0] == EINVAL
    assert refusal(shared, "delete_range", start="a")[0] == EINVAL
    store.call("lwckv_delete_range", prefix="b", start="c")
    for prefix in "61ff", "ff":
        store.call("lwckv_delete_range", prefix=prefix, encoding="hex")
    assert [key for key, _ in store.scan()] == [b"a\xfe", b"b", b"\xfe"]


def test_conditional_puts(shared, store):
    assert b"is absent" in shared.cli("put", "k", "0", "--if-exists", status=1).stderr
    shared.cli("put", "k", "1", "--if-absent")
    version = json.loads(shared.cli("stat", "k", "--json").stdout)["version"]
    assert b"version %d" % version in shared.cli("put", "k", "2", "--if-absent", status=1).stderr
    shared.cli("put", "k", "3" * 50000, "--if-version", str(version))
    shared.cli("put", "k", "4", "--if-version", str(version), status=1)
    assert store.get(b"k") == b"3" * 50000


def test_folders_come_once_on_any_pages(shared, store):
    for key in b"d/a/1", b"d/a/2/x", b"d/b", b"d/c/", b"d/c/1", b"d/d", b"e/1":
        store.write(key, b"v")
    listing = b"d/a/\nd/b\tv\nd/c/\nd/d\tv\n"
    assert shared.cli("scan", "--prefix", "d/", "--delimiter", "/").stdout == listing
    for reverse in False, True:
        names, page = [], {"cursor": None}
        while "cursor" in page:
            options = {"cursor": page["cursor"], "reverse": reverse, "limit": 1}
            page = store.call("lwckv_scan", prefix="d/", delimiter="/", **options)
            names += page["prefixes"] + [item["key"] for item in page["items"]]
        assert names == sorted(["d/a/", "d/b", "d/c/", "d/d"], reverse=reverse)


def test_multi_get_and_the_list_of_snapshots(shared, store):
    store.write(b"large", b"x" * 2 * MIB)
    store.write(b"small", b"1")
    view = store.call("lwckv_create_snapshot")
    store.write(b"small", b"2")
    found = store.call("lwckv_multi_get", keys=["small", "no", "large"], snapshot=view["snapshot"])
    assert [each and each["value"] for each in found] == ["1", None, "x" * 2 * MIB]
    assert store.call("lwckv_multi_get", keys=[]) == []
    assert refusal(shared, "multi_get", keys=["large"] * 10)[0] == E2BIG
    assert refusal(shared, "multi_get", keys=["k"] * 257)[0] == E2BIG
    assert refusal(shared, "multi_get", keys=[["k"]])[0] == EINVAL
    (held,) = json.loads(shared.cli("snapshots", "--json").stdout)
    assert (held["snapshot"], held["version"]) == (view["snapshot"], view["version"])
    store.call("lwckv_release_snapshot", snapshot=view["snapshot"])


def test_a_prefix_has_a_quota_and_a_lifetime(shared, store):
    shared.cli("prefixes", "set", "t/", "--quota", "1M")
    assert b"none" in shared.cli("prefixes", "set", "t/", "--quota", "0", status=2).stderr
    shared.cli("prefixes", "set", "t/", "--ttl", "1d")
    assert store.prefixes() == {b"t/": {"quota_bytes": MIB, "default_ttl_ms": 86_400_000}}
    lines = "".join(f'{{"key": "t/{at:04}", "value": "{"x" * 970}"}}\n' for at in range(2000))
    assert b"quota" in shared.cli("import", "-", stdin=lines.encode(), status=1).stderr
    rows = list(store.rows())
    assert 0.85 * 1024 <= len(rows) <= 1.1 * 1024 and all(row.expires for row in rows)
    used = json.loads(shared.cli("du", "--prefix", "t/", "--json").stdout)
    assert used["bytes"] == pytest.approx(len(rows) * 1024, rel=0.1)
    with pytest.raises(RpcError) as caught:
        store.write(b"t/more", b"x" * 300 * 1024)
    assert caught.value.code == -EDQUOT
    store.write(b"other", b"x" * 2 * MIB)
    shared.cli("delete", "--prefix", "t/")
    store.write(b"t/again", b"x" * 300 * 1024)
    assert b"1.0 MiB" in shared.cli("prefixes").stdout
    shared.cli("prefixes", "remove", "t/")
    assert store.prefixes() == {}
    assert b"has no quota" in shared.cli("prefixes", "remove", "t/", status=1).stderr


def test_a_store_grows_while_it_serves(daemon):
    daemon.pm = None
    store = daemon.create()
    assert b"stays" in daemon.cli("grow").stdout
    os.truncate(daemon.device, 1024 * MIB)
    daemon.call("bdev_aio_rescan", name="disk")
    growth = daemon.connection.send("lwckv_grow_store", {"name": "default"}, 1)
    count = 0
    while not growth.done:
        count = store.call("lwckv_add", key="n", delta=1)["value"]
    capacity = daemon.connection.result(growth)["capacity_bytes"]
    assert capacity > 3.5 * store.info["capacity_bytes"]
    daemon.kill()
    store = daemon.restart()
    assert store.info["capacity_bytes"] == capacity and store.get(b"n") == b"%d" % count


def test_units_as_people_type_them():
    for text in "90", "90s", "1m30s", "1.5m", "1M30S", " 1 min 30 secs ", "90000ms", "90 Seconds":
        assert units.duration_ms(text) == 90_000
    for text in "", "0", "-5", "1,5h", "5 months", "6M", "1M 15D", "s", "0.1ms":
        with pytest.raises(ValueError):
            units.duration_ms(text)
    assert [units.size_bytes(text) for text in ("2k", "2 KiB", "2kB", "2")] == [2048, 2048, 2000, 2]
    for text in "2100-01-01t01:00+01:00", "2100-01-01 00:00Z", str(FAR), str(FAR // 1000):
        assert units.time_ms(text) == FAR
