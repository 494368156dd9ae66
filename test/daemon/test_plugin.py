"""The plugin of scripts/rpc.py."""

import json
import random
import re
import sys

from harness import MIB, TOP

sys.path.append(str(TOP / "scripts"))

import lwckv_rpc  # noqa: E402


def call(daemon, method, *arguments, **settings):
    return json.loads(daemon.rpc_py(f"lwckv_{method}", *map(str, arguments), **settings))


def test_it_has_every_method_of_the_daemon(shared):
    offered = {name for name in shared.call("rpc_get_methods") if re.match("lwckv_|bdev_zbd", name)}
    assert offered == lwckv_rpc.METHODS.keys()


def test_the_largest_value_and_one_byte_more(daemon, tmp_path):
    daemon.add_bdev(size=512 * MIB)
    pm = ["-p", daemon.pm, "-s", 64]
    made = call(daemon, "create_store", "default", "-b", "disk", *pm, "--compression", "lz4")
    assert made["compression"] == "lz4"
    value, path = random.Random(1).randbytes(16 * MIB), tmp_path / "value"
    path.write_bytes(value)
    call(daemon, "put", "default", "k", "--file", path)
    path.write_bytes(value + b"!")
    assert "max_value_bytes" in daemon.rpc_py("lwckv_put", "default", "k", "-f", path, status=1)
    path.unlink()
    assert call(daemon, "get", "default", "k", "--file", path)["size"] == len(value)
    assert path.stat().st_mode & 0o077 == 0
    assert path.read_bytes() == value
    assert call(daemon, "get", "default", "6b", "-e", "hex")["value"] == value.hex()
    assert call(daemon, "delete_store", "default") is True
    assert call(daemon, "probe", "disk")["contents"] == "blank"


def test_a_staged_batch_takes_checks_and_ranges(shared):
    store = shared.store()
    version = store.write(b"staged/old", b"")
    puts = [{"op": "put", "key": f"staged/{number:03}", "value": "v"} for number in range(200)]
    erase = {"op": "delete_range", "start": "", "end": "staged/p"}

    def batch(expected):
        return json.dumps([{"op": "check", "key": "staged/old", "version": expected}, erase, *puts])

    command = ("lwckv_write_batch", "default", "-")
    assert "-125" in shared.rpc_py(*command, stdin=batch(version + 1), status=1)
    assert "entry 0: in a check, version must" in shared.rpc_py(
        *command, stdin=batch("1"), status=1
    )
    shared.rpc_py(*command, stdin=batch(version))
    assert store.get(b"staged/old") is None and len(list(store.scan(prefix=b"staged/"))) == 200


def test_a_script_of_snapshots_ranges_and_jobs(shared):
    for key in b"s/1", b"s/2":
        shared.store().write(key, b"then")
    snapshot = call(shared, "create_snapshot", "default", "--lease-sec", 60)["snapshot"]
    script = f"""
        lwckv_delete_range default s/ s0 --nosync
        lwckv_get default s/1 --snapshot {snapshot}
        lwckv_scan default --prefix s/ --reverse --snapshot {snapshot}
        lwckv_release_snapshot default {snapshot}
        lwckv_scan default --prefix s/
        lwckv_set_options default --value-path direct --no-durable-on-device
        lwckv_get_zones default --first 1 --limit 2
        lwckv_compact default --start s
        lwckv_verify default --background
        lwckv_get_jobs default
    """
    shown = re.sub(r"\n(?=[\[{t])", ",", shared.rpc_py(stdin=script))
    _, got, page, _, later, options, zones, _, started, jobs = json.loads(f"[{shown}]")
    assert got["value"] == "then" and [item["key"] for item in page["items"]] == ["s/2", "s/1"]
    assert later == {"items": []} and options["value_path"] == "direct" and zones["next"] == 3
    assert started["job"] in [job["job"] for job in jobs]
