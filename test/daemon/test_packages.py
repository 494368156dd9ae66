"""The main job on real input: Debian's package index, ten times over into the smallest store."""

import json
import re
import subprocess
import time

import pytest

PASSES = 10
KILLED_PASS = 6


@pytest.fixture
def packages():
    index = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, check=True).stdout
    records = {}
    for stanza in index.decode(errors="replace").strip().split("\n\n"):
        fields = dict(re.findall(r"^(Package|Version): (.*)$", stanza, re.MULTILINE))
        records[f"{fields.get('Package')}_{fields.get('Version')}"] = stanza
    assert len(records) > 50000, "apt has no package index: run 'apt-get update' as root"
    return records


def write_pass(path, packages, number):
    records = [{"key": key, "value": f"pass {number}\n{text}"} for key, text in packages.items()]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return records


def export(daemon):
    path = daemon.dir / "export.jsonl"
    daemon.cli("export", path)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def import_and_kill(daemon, path, records):
    """Returns the line up to which the client saw every record acknowledged."""
    halfway = daemon.store().call("lwckv_get_stats")["puts"] + records // 2
    with subprocess.Popen(daemon.command("import", path), stderr=subprocess.PIPE) as client:
        while daemon.call("lwckv_get_stats", name="default")["puts"] < halfway:
            assert client.poll() is None
            time.sleep(0.01)
        daemon.kill()
        message = client.communicate()[1].decode()
    assert client.returncode == 1
    return int(re.search(r"up to line (\d+)", message).group(1))


def test_ten_imports_with_a_kill(fast_daemon, packages):
    daemon = fast_daemon
    path = daemon.dir / "packages.jsonl"
    daemon.create()
    for number in range(1, PASSES + 1):
        records = write_pass(path, packages, number)
        if number == KILLED_PASS:
            line = import_and_kill(daemon, path, len(records))
            assert len(records) // 3 < line < len(records)
            daemon.restart()
            found = {record["key"]: record["value"] for record in export(daemon)}
            assert found.keys() == packages.keys()
            for at, record in enumerate(records):
                older = f"pass {number - 1}\n{packages[record['key']]}"
                allowed = [record["value"]] if at < line else [record["value"], older]
                assert found[record["key"]] in allowed
        assert b"Imported %d records" % len(records) in daemon.cli("import", path).stderr

    assert export(daemon) == sorted(records, key=lambda record: record["key"].encode())
    bash = next(key for key in packages if key.startswith("bash_"))
    value = json.loads(daemon.rpc_py("lwckv_get", "default", bash))["value"]
    assert value == f"pass {PASSES}\n{packages[bash]}"
    listed = daemon.cli("scan", "--prefix", "python3-", "--keys-only").stdout.decode().split()
    assert len(listed) > 1000
    assert listed == sorted(key for key in packages if key.startswith("python3-"))
