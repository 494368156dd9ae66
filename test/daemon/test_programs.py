"""make run, lwckv_bench, the library's exports and the check of the layers."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="lwckv-", dir="/var/tmp") as name:
        yield Path(name)


def test_the_readme_example_runs_and_a_second_run_finds_the_data(folder):
    example = re.search(r"```console\n(.*?)```", (TOP / "README.md").read_text(), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", example.group(1), re.MULTILINE)
    assert len(steps) >= 2
    env = {**os.environ, "LWCKV_DATA": str(folder / "my data"), "LWCKV_SOCKET": f"{folder}/socket"}
    for commands in steps, [("scripts/lwckv get greeting", "hello")]:
        with subprocess.Popen([TOP / "scripts/run.sh"], env=env, stdout=subprocess.PIPE) as server:
            try:
                assert b"Serving" in server.stdout.readline()
                for command, expected in commands:
                    output = subprocess.check_output(
                        command, shell=True, env=env, cwd=TOP, stderr=subprocess.STDOUT, text=True
                    )
                    assert output.split() == expected.split()
            finally:
                server.terminate()
                server.communicate()
        assert server.returncode == 0


def bench(folder, *arguments):
    command = [TOP / "build/sanitized/bin/lwckv_bench", f"--dir={folder}", "--pm-dir=/dev/shm"]
    command += ["--pm-size=16m", "--device-size=256m", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_benchmark_reports_each_workload(folder):
    workloads = "fillrandom,readrandom,readmissing,overwrite,readrandom"
    done = bench(
        folder, "--records=100000", "--runtime=1", f"--workload={workloads}", "--output-format=json"
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    fill, read, missing, overwrite, _ = report["jobs"]
    assert report["pm_kind"] == "volatile" and not list(folder.iterdir())
    assert [(job["name"], job["errors"]) for job in report["jobs"]] == [
        (name, 0) for name in workloads.split(",")
    ]
    assert fill["ops"] == 100000 and 1 < fill["write_amp"] < 1.3 and overwrite["write_amp"] > 0.5
    assert 1 <= read["reads_per_op"] + read["pm_hit_rate"] + 0.001 < 1.05
    assert 1 < fill["pm_write_amp"] < 1.3 and read["poll_us"]["p99.9"] > 0
    assert missing["reads_per_op"] < 0.02
    assert 0 < read["lat_us"]["p50"] <= read["lat_us"]["p99"] <= read["lat_us"]["p99.9"]


def test_the_benchmark_runs_in_pm_alone_with_a_worker(folder):
    options = "--device-size=0", "--core-mask=0x3", "--distribution=zipfian", "--records=8000"
    done = bench(folder, *options, "--runtime=1", "--workload=fillrandom,overwrite,readrandom")
    assert done.returncode == 0, done.stderr
    assert re.search(r"^readrandom +0.000 +1.000", done.stdout, re.MULTILINE), done.stdout


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("--recrods=5", "--recrods"), ("--pm-size=1x", "'1x'"), ("--records=900000", "is full")],
)
def test_the_benchmark_names_what_is_wrong(folder, argument, cause):
    done = bench(folder, argument)
    assert done.returncode != 0 and cause in done.stderr and not list(folder.iterdir())


@pytest.mark.parametrize("library", ["liblwckv.a", "liblwckv.so"])
def test_the_library_exports_the_header_and_nothing_else(library):
    table = subprocess.check_output(["nm", "-g", "--defined-only", TOP / "build/lib" / library])
    declared = re.findall(
        rb"(lwckv_\w+)\((?!\))|(lwckv_\w+)\(void", (TOP / "include/lwckv/lwckv.h").read_bytes()
    )
    assert set(re.findall(rb" [A-Z] (\w+)", table)) == {a or b for a, b in declared}


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("lib/pm/pm.c", '"store/store.h"'),
        ("lib/pm/pm.c", '"zone/zone.h"'),
        ("lib/rpc/read.c", '"../store/store.h"'),
        ("lib/buffer/run.c", "<libpmem.h>"),
    ],
)
def test_an_include_from_above_fails_the_build(folder, path, header):
    for name in "lib", "app":
        shutil.copytree(TOP / name, folder / name)
    assert subprocess.run([TOP / "mk/layers.sh", folder]).returncode == 0
    with open(folder / path, "a") as file:
        file.write(f"#include {header}\n")
    done = subprocess.run([TOP / "mk/layers.sh", folder], capture_output=True, text=True)
    assert done.returncode == 1 and path in done.stderr
