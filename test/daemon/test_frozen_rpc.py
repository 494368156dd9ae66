"""A caller of a release goes on working. Add calls here, and never change or remove one.

Each method is called with its required parameters alone, and with all the others. The results must
have the fields and types in test/frozen/rpc.json. LWCKV_RECORD=1 adds the new ones to that.
"""

import json
import os
import time
from errno import ECANCELED, ENODEV, ENOENT

from harness import TOP

FROZEN = TOP / "test" / "frozen" / "rpc.json"


def fields(value, path):
    if isinstance(value, dict):
        return {field for name, item in value.items() for field in fields(item, f"{path}.{name}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


class Caller:
    def __init__(self, daemon):
        self.daemon = daemon
        self.results = {}

    def bare(self, method, **params):
        result = self.daemon.call(f"lwckv_{method}", **params)
        self.results.setdefault(f"lwckv_{method}", set()).update(fields(result, ""))
        return result

    def __call__(self, method, **params):
        return self.bare(method, name="s", **params)


def write(call):
    flags = {"encoding": "hex", "nosync": True, "use_reserve": True}
    for more in {}, flags:
        version = call("put", key="aa", value="bb", **more)["version"]
        ops = [
            {"op": "check", "key": "aa", "version": version},
            {"op": "put", "key": "ab", "value": "cc"},
            {"op": "delete", "key": "ac"},
            {"op": "delete_range", "start": "ad", "end": "ae"},
        ]
        call("write_batch", ops=ops, **more)
        call("delete", key="af", **more)
        call("delete_range", start="b0", end="b1", **more)
    assert call.daemon.error("lwckv_write_batch", name="s", ops=ops)[0] == ECANCELED
    for add, commit in ({}, {}), ({"encoding": "utf8"}, {"nosync": True, "use_reserve": True}):
        batch = call("open_batch")["batch"]
        ops = [{"op": "put", "key": "k", "value": "ab"}, {"op": "append", "value": "cd"}]
        call("add_to_batch", batch=batch, ops=ops, **add)
        call("commit_batch", batch=batch, **commit)
    call("abort_batch", batch=call("open_batch")["batch"])
    call("sync")
    call("flush")
    call("advance_version", version=1000)


def read(call):
    call("release_snapshot", snapshot=call("create_snapshot")["snapshot"])
    snapshot = call("create_snapshot", lease_sec=60)["snapshot"]
    assert call("get", key="k")["value"] == "abcd"
    part = call("get", key="aw==", encoding="base64", offset=1, length=2, snapshot=snapshot)
    assert part["value"] == "YmM="
    assert call.daemon.error("lwckv_get", name="s", key="absent")[0] == ENOENT
    assert len(call("scan", encoding="hex")["items"]) == 5
    bounds = {"start": "a", "end": "b", "prefix": "a", "encoding": "utf8"}
    page = {**bounds, "limit": 1, "keys_only": True, "reverse": True, "snapshot": snapshot}
    assert call("scan", **page, cursor=call("scan", **page)["cursor"])["items"][0]["key"] == "aa"
    call("release_snapshot", snapshot=snapshot)
    for method in "verify", "compact":
        call(method)
        call(method, **bounds, background=True)
        while any(job["state"] == "running" for job in call("get_jobs")):
            time.sleep(0.01)
    call("set_options", background_mb_per_sec=1)
    call("put", key="large", value="x" * 20000)
    call("cancel_job", job=call("verify", background=True)["job"])


def policies(call):
    flags = {"encoding": "hex", "nosync": True, "use_reserve": True}
    lifetimes = {"ttl_ms": 10**6}, {"expires_at_ms": 10**13}, {"no_expiry": True}
    for more in {}, *(flags | lifetime for lifetime in lifetimes):
        call("put", key="c0", value="10", **more)
        call("add", key="c1", delta=-1, **more)
        call("expire", key="c0", **more)
    call("put", key="t/a/b", value="", ttl_ms=10**6)
    call("get", key="t/a/b")
    ops = [
        {"op": "check_exists", "key": "c0"},
        {"op": "check_empty", "start": "x", "end": "y", "prefix": "x"},
        {"op": "add", "key": "c1", "delta": 1, "ttl_ms": 5},
        {"op": "expire", "key": "c0", "expires_at_ms": 10**13},
        {"op": "delete_range", "prefix": "y"},
    ]
    call("write_batch", ops=ops)
    call("write_batch", ops=[{"op": "check", "key": "c0", "version": 0}], explain=True)
    call("multi_get", keys=["c0", "absent"])
    snapshot = call("create_snapshot")["snapshot"]
    call("multi_get", keys=["6330"], encoding="hex", snapshot=snapshot)
    call("get_snapshots")
    version = call("create_bookmark", snapshot=snapshot)["version"]
    call("release_snapshot", snapshot=snapshot)
    call("scan", prefix="t/", delimiter="/")
    call("delete", key="c1")
    call("delete_range", prefix="t/")
    call("put", key="c2", value="", ttl_ms=10**6)
    call("scan", since=version)
    call("get_deleted_ranges", since=version)
    call("get_deleted_ranges", since=version, encoding="hex")
    call("get_bookmarks")
    call("drop_bookmark", version=version)
    call("estimate")
    call("estimate", start="00", end="ff", prefix="63", encoding="hex")
    call("set_prefix", prefix="p")
    call("set_prefix", prefix="70", encoding="hex", quota_bytes=10**6, default_ttl_ms=10**6)
    call("get_prefixes")
    call("get_prefixes", encoding="hex")


def serve_redis(call):
    password, path = call.daemon.dir / "password", str(call.daemon.dir / "resp.sock")
    password.write_text("secret")
    call("resp_start", listen=path)
    call("resp_start", listen="127.0.0.1:0", password_file=str(password))
    call("resp_start", listen="127.0.0.1:0", no_auth=True)
    call.bare("resp_get_listeners")
    call.bare("resp_get_commands")
    call.bare("resp_stop", listen=path)


def observe(call):
    call.bare("get_stores")
    call("get_stores")
    call("get_stats")
    call("get_zones")
    call("get_zones", first=1, limit=1)
    call("give_up_zone", zone=5)
    call("give_up_zone", device=1, zone=5)
    call("set_options")
    call("set_options", durable_on_device=True, large_value_bytes=8192, value_path="direct")


def test_the_calls_of_a_release_work_and_give_its_fields(daemon):
    call = Caller(daemon)
    alone = {"pm_path": str(daemon.dir / "alone")}
    call("create_store", **alone, pm_size_mb=16)
    call("close_store")
    call("open_store", **alone)
    call("delete_store")
    assert daemon.error("lwckv_get", name="s", key="k")[0] == ENODEV

    daemon.add_bdev()
    daemon.add_bdev("second", daemon.dir / "second")
    both = {"bdev_name": "disk", "capacity_bdev_name": "second", "pm_path": str(daemon.pm)}
    both |= {"core_mask": "0x1", "memory_mb": 400, "pm_size_mb": 16}
    call("create_store", **both, dry_run=True)
    uuid = call("create_store", **both, zone_size_mb=2, compression="lz4", force=True)["uuid"]
    write(call)
    read(call)
    observe(call)
    policies(call)
    serve_redis(call)
    call("grow_store")
    call("close_store", flush=True)
    call.bare("probe", bdev_name="disk")
    daemon.pm.unlink()
    salvage = {"read_only": False, "rebuild_pm": True, "accept_data_loss": True}
    call("open_store", **both, uuid=uuid, wait=True, **salvage)
    daemon.call("bdev_zbd_create", name="z", filename=str(daemon.dir / "absent"), optional=True)
    daemon.call("bdev_zbd_delete", name="z")

    frozen = json.loads(FROZEN.read_text())
    if os.environ.get("LWCKV_RECORD"):
        frozen |= {
            name: sorted({*frozen.get(name, []), *now}) for name, now in call.results.items()
        }
        FROZEN.write_text(json.dumps(frozen, indent=1, sort_keys=True) + "\n")
    offered = {name for name in daemon.call("rpc_get_methods") if name.startswith("lwckv_")}
    assert offered == frozen.keys() == call.results.keys()
    for name, then in frozen.items():
        assert set(then) <= call.results[name], name
