"""What an operator looks at: stats, zones, jobs and options."""

import json
import os
import random
import re
import signal
import subprocess
import time

import pytest
from harness import TOP
from lwckv.cli import prometheus, stats, zones

LABEL = r'[a-z_]+="(?:[^"\\\n]|\\["\\n])*"'
SAMPLE = re.compile(rf"(lwckv_\w+)(\{{{LABEL}(?:,{LABEL})*\}}) (\S+)")


def metrics(text):
    """Checks the text format. Returns the type of each family, and the value of each series."""
    helped, types, values, family = set(), {}, {}, None
    for line in text.removesuffix("\n").split("\n"):
        if line.startswith("# HELP "):
            helped.add(line.split()[2])
        elif line.startswith("# TYPE "):
            _, _, family, kind = line.split()
            assert family in helped and family not in types
            assert (kind == "counter") == family.endswith("_total")
            types[family] = kind
        else:
            name, labels, value = SAMPLE.fullmatch(line).groups()
            assert name in (family, f"{family}_count") and name + labels not in values
            values[name + labels] = float(value)
    return types, values


def fill(daemon):
    store, rng = daemon.store(), random.Random(1)
    for _ in range(6):
        writes = [(rng.randbytes(8), rng.randbytes(1000)) for _ in range(800)]
        store.connection.result(store.send_staged(writes))
        store.call("lwckv_flush")
    assert store.get(writes[0][0]) == writes[0][1]


@pytest.fixture(scope="module")
def filled(shared):
    fill(shared)
    return shared


def test_stats_in_each_form(filled):
    figures = json.loads(filled.cli("stats", "--json").stdout)
    assert figures["puts"] == 4800 and figures["write_amp"] > 1
    assert stats.WRITE_CAUSES.keys() <= figures.keys()

    table = filled.cli("stats").stdout.decode()
    for row in "Capacity", "Hit rates", "Throttling", "Errors", "Latency", "Levels", "  manifest":
        assert f"\n{row} " in table
    assert "default: online" in table and "4,800 puts" in table

    types, values = metrics(filled.cli("stats", "--prometheus").stdout.decode())
    assert values['lwckv_puts_total{store="default"}'] == 4800
    assert values['lwckv_latency_seconds{store="default",operation="get",quantile="0.99"}'] > 0
    assert types["lwckv_write_wait_seconds_total"] == types["lwckv_purges_total"] == "counter"
    for gauge in "used_bytes", "jobs_running", "value_tables", "range_tombstones", "level_bytes":
        assert types[f"lwckv_{gauge}"] == "gauge"


def test_prometheus_carries_new_fields_and_any_path(filled):
    info, counters = stats.sample(filled.store())
    lines = prometheus.render(info | {"pm_path": 'a"\\\n\x1b'}, {"new": 1} | counters | {"x.y": 2})
    types, values = metrics("\n".join(lines))
    assert types["lwckv_new_total"] == "counter" and types["lwckv_x_y"] == "gauge"
    assert any(r'pm_path="a\"\\\n?"' in series for series in values)


def test_stats_of_a_store_that_is_not_serving(filled):
    for name, bdev in ("waiting", {"bdev_name": "absent"}), ("failed", {}):
        filled.call(
            "lwckv_open_store", name=name, pm_path=f"{filled.pm}-{name}", wait=False, **bdev
        )
        while filled.call("lwckv_get_stores", name=name)[0]["state"] == "recovering":
            time.sleep(0.01)
        assert f"{name}: {name}".encode() in filled.cli("--store", name, "stats").stdout
        _, values = metrics(filled.cli("--store", name, "stats", "--prometheus").stdout.decode())
        assert values[f'lwckv_up{{store="{name}"}}'] == 0
        assert values[f'lwckv_state{{store="{name}",state="{name}"}}'] == 1


def test_the_manuals_recipe_says_down_whenever_the_store_cannot_be_asked(daemon, tmp_path):
    manual = (TOP / "docs/operations.md").read_text()
    recipe = re.search(r"^lwckv stats --prometheus.*", manual, re.MULTILINE).group()
    env = {"PATH": f"{TOP}/scripts:{os.defpath}", "LWCKV_SOCKET": daemon.socket}

    def up():
        subprocess.run(recipe, shell=True, cwd=tmp_path, env=env)
        return metrics((tmp_path / "lwckv.prom").read_text())[1]['lwckv_up{store="default"}']

    daemon.create()
    assert up() == 1
    daemon.call("lwckv_close_store", name="default")
    assert up() == 0
    daemon.call("lwckv_open_store", **daemon.devices())
    assert up() == 1
    daemon.kill()
    assert up() == 0
    assert b"cannot reach" in daemon.cli("stats", "--prometheus").stderr
    daemon.cli("stats", "--json", status=1)


def test_stats_refresh_with_rates(filled):
    with subprocess.Popen(
        filled.command("stats", "--watch", "0.05"), stdout=subprocess.PIPE
    ) as run:
        assert any(line.startswith(b"Per second") for line in run.stdout)
        run.terminate()
    assert run.returncode in (130, 141)


def test_the_map_has_a_cell_for_each_zone(filled):
    listed = json.loads(filled.cli("zones", "--json").stdout)["zones"]
    cells = "".join(re.findall(r"^ +\d+ (\S+)$", filled.cli("zones").stdout.decode(), re.M))
    assert len(cells) == len(listed) and set(cells) > {"M", "."}
    assert cells.count("M") == sum(zone["state"] == "manifest" for zone in listed)


def test_the_map_of_a_large_drive_fits_a_screen_and_hides_no_broken_zone():
    sizes = {"capacity_bytes": 100, "written_bytes": 100, "live_bytes": 50, "value_bytes": 0}
    drive = [{"device": 0, "index": at, "state": "full", **sizes} for at in range(75000)]
    drive[40000]["state"] = "broken"
    lines = zones.render({"bdev_name": "smr"}, drive)
    assert lines[0] == "smr: 75,000 zones, 74 to a cell"
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert "".join(line[8:] for line in lines[1:17]) == "5" * 540 + "X" + "5" * 473


def test_options(filled):
    changes = ["--large-value-bytes", "8192", "--value-path", "staged", "--durable-on-device"]
    assert re.search(b"durable_on_device +true", filled.cli("options", *changes).stdout)
    assert json.loads(filled.cli("options", "--no-durable-on-device", "--json").stdout) == {
        "background_mb_per_sec": 0,
        "durable_on_device": False,
        "large_value_bytes": 8192,
        "value_path": "staged",
    }
    assert b"1024" in filled.cli("options", "--large-value-bytes", "1", status=1).stderr


def await_job(daemon, state):
    deadline = time.monotonic() + 30
    while True:
        jobs = daemon.call("lwckv_get_jobs", name="default")
        if jobs and (newest := max(jobs, key=lambda job: job["job"]))["state"] == state:
            return newest["job"]
        assert time.monotonic() < deadline, jobs
        time.sleep(0.01)


def test_jobs_run_are_listed_and_are_cancelled(filled):
    filled.cli("options", "--background-mb-per-sec", "1")
    with subprocess.Popen(filled.command("compact"), stderr=subprocess.PIPE) as run:
        await_job(filled, "running")
        run.terminate()
        assert b"is cancelled" in run.stderr.read() and run.wait() == 128 + signal.SIGINT
    await_job(filled, "cancelled")

    number = filled.cli("verify", "--background").stdout.strip()
    filled.cli("jobs", "cancel", number)
    await_job(filled, "cancelled")
    assert re.search(rb"\n%s +verify +cancelled" % number, filled.cli("jobs").stdout)

    filled.cli("options", "--background-mb-per-sec", "0")
    assert filled.cli("compact", "--start", b"\x80").stdout == b"Compacted\n"
    assert filled.cli("verify", "--prefix", "a").stdout == b"No damage found\n"
    assert b"no damage found" in filled.cli("jobs").stdout
