"""make run, the library's exports and the check of the layers."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]


def test_the_readme_example_runs_and_a_second_run_finds_the_data(folder):
    example = re.search(r"```console\n(.*?)```", (TOP / "README.md").read_text(), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", example.group(1), re.MULTILINE)
    assert len(steps) >= 2
    env = {**os.environ, "LWCKV_DATA": str(folder / "my data"), "LWCKV_SOCKET": f"{folder}/socket"}
    for commands in steps, [("scripts/lwckv get greeting", "hello")]:
        with subprocess.Popen([TOP / "scripts/run.sh"], env=env, stdout=subprocess.PIPE) as server:
            try:
                assert b"Serving" in server.stdout.readline()
                for text, expected in commands:
                    command = text.replace("data/", '"$LWCKV_DATA"/')
                    output = subprocess.check_output(
                        command, shell=True, env=env, cwd=TOP, stderr=subprocess.STDOUT, text=True
                    )
                    assert output.split() == expected.split()
            finally:
                server.terminate()
                server.communicate()
        assert server.returncode == 0


@pytest.mark.parametrize("library", ["liblwckv.a", "liblwckv.so"])
def test_the_library_exports_the_header_and_nothing_else(library):
    table = subprocess.check_output(["nm", "-g", "--defined-only", TOP / "build/lib" / library])
    declared = re.findall(
        rb"(lwckv_\w+)\((?!\))|(lwckv_\w+)\(void", (TOP / "include/lwckv/lwckv.h").read_bytes()
    )
    inline = {b"lwckv_ttl", b"lwckv_until"}
    assert set(re.findall(rb" [A-Z] (\w+)", table)) == {a or b for a, b in declared} - inline


def test_the_library_uses_only_the_stable_api_of_zstd():
    table = subprocess.check_output(["nm", "-Du", TOP / "build/lib/liblwckv.so"], text=True)
    header = subprocess.check_output(["cc", "-E", "-"], input="#include <zstd.h>", text=True)
    used = set(re.findall(r"ZSTD_\w+", table))
    assert used and used <= set(re.findall(r"ZSTD_\w+", header))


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
