"""lwckv_bench: its workloads, job files and peers."""

import json
import os
import re
import signal
import subprocess

import pytest
from harness import TOP, needs_rocksdb

VARIANT = os.environ.get("LWCKV_VARIANT", "sanitized")
WORKLOADS = "fillseq,fillrandom,overwrite,readrandom,readmissing,scan,readwhilewriting,"
WORKLOADS += "ycsb-a,ycsb-b,ycsb-c,ycsb-f,ycsb-d,ycsb-e,deleterandom,readrandom,scan"


def command(folder, *arguments):
    # The sanitizers load the system's C++ library, which is older than RocksDB's own.
    variant = "" if any("--engine=rocksdb" in str(word) for word in arguments) else VARIANT
    words = [TOP / "build" / variant / "bin/lwckv_bench", f"--dir={folder}", "--pm-dir=/dev/shm"]
    return [*words, "--pm-size=16m", "--device-size=256m", *arguments]


def bench(folder, *arguments):
    return subprocess.run(command(folder, *arguments), capture_output=True, text=True)


def jobs(folder, *arguments):
    done = bench(folder, "--output-format=json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["jobs"]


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


@pytest.mark.parametrize(("flags", "survives"), [([], "power loss"), (["--nosync"], "close")])
def test_the_benchmark_runs_without_pm(folder, flags, survives):
    done = bench(folder, "--no-pm", *flags, "--records=30000", "--ops=999", "--output-format=json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["pm_kind"], report["durability"]) == ("none", survives)
    assert 2 < report["jobs"][0]["write_amp"] < 2.4 and not list(folder.iterdir())


def test_the_benchmark_runs_in_pm_alone_with_a_worker(folder):
    options = "--device-size=0", "--core-mask=0x3", "--distribution=zipfian", "--records=8000"
    done = bench(folder, *options, "--runtime=1", "--workload=fillrandom,overwrite,readrandom")
    assert done.returncode == 0, done.stderr
    assert re.search(r"^readrandom +0.000 +1.000", done.stdout, re.MULTILINE), done.stdout


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--recrods=5", "--recrods"),
        ("--pm-size=1x", "'1x'"),
        ("--records=900000", "is full"),
        ("--reactors=2", "more than --core-mask"),
    ],
)
def test_the_benchmark_names_what_is_wrong(folder, argument, cause):
    done = bench(folder, argument)
    assert done.returncode != 0 and cause in done.stderr and not list(folder.iterdir())


@pytest.mark.parametrize(
    "engine",
    [
        "lwckv",
        "leveldb",
        "lmdb",
        pytest.param("rocksdb --multiget=4", marks=needs_rocksdb),
        pytest.param("rocksdb-universal", marks=needs_rocksdb),
        pytest.param("rocksdb-blob", marks=needs_rocksdb),
    ],
)
def test_each_engine_passes_the_checks_of_each_workload(folder, engine):
    options = f"--engine={engine} --records=2000 --value-size=0-6k --iodepth=8 --scan-length=20"
    found = jobs(folder, *options.split(), "--ops=1000", "--seed=3", f"--workload={WORKLOADS}")
    assert [job["ops"] for job in found] == [2000] * 2 + [1000] * 14 and not list(folder.iterdir())
    first = {job["name"]: job for job in reversed(found)}
    assert 2900 < first["fillseq"]["bytes"] / 2000 < 3300 and first["fillseq"]["write_amp"] > 0.9
    assert (first["readrandom"]["found"], first["readmissing"]["found"]) == (1000, 0)
    assert 19000 < first["scan"]["found"] <= 20000 and 8000 < first["ycsb-e"]["found"] < 12000
    for letter, share in zip("abcdef", (0.5, 0.05, 0, 0.05, 0.05, 0.5), strict=True):
        assert first[f"ycsb-{letter}"]["writes"] == pytest.approx(1000 * share, rel=0.4)
    assert 400 < found[-2]["found"] < 650


ENGINES = ["lwckv", "leveldb", "lmdb", pytest.param("rocksdb", marks=needs_rocksdb)]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_first_record_is_found_after_keys_in_order_are_written_and_deleted(folder, engine):
    (folder / "job").write_text(
        "ops=100\nsettle=0\n[fillreverse]\n[scan]\n[deleteseq]\nshare=90\n[scanfirst]\nsettle=1\n"
        "[scanfirst]\n[deleteseq]\n[scanfirst]\n[fillseries]\nseries=7\n"
        "[scan]\nops=1003\nscan-length=1\ndistribution=sequential\n"
        "[readrandom]\nops=1003\ndistribution=sequential\n"
    )
    found = jobs(folder, folder / "job", f"--engine={engine}", "--records=1003", "--iodepth=4")
    assert [job["ops"] for job in found] == [1003, 100, 902, 100, 100, 1003, 100, *[1003] * 3]
    assert [job["found"] for job in found[3:]] == [100, 100, 0, 0, 0, 1003, 1003]


@pytest.mark.parametrize("engine", ENGINES)
def test_queues_and_time_series_share_a_store_with_other_keys(folder, engine):
    # The peers' threads each take several series.
    flags = [] if engine == "lwckv" else ["--series=5", "--iodepth=2"]
    options = f"--engine={engine}", "--records=400", "--value-size=100", "--ops=1500", *flags
    options += (f"--settle={int(engine != 'leveldb')}",)
    workloads = "--workload=fillseq,fillqueue,queue,timeseries,timeseries,queue,scanfirst"
    _, fill, queue, _, series, *_ = jobs(folder, *options, workloads)
    assert (fill["ops"], queue["iodepth"], series["iodepth"]) == (
        400,
        *([2, 2] if flags else [1, 20]),
    )
    # A round moves a put, the record that it finds, and the key of a delete.
    assert (queue["ops"], queue["found"], queue["bytes"]) == (1500, 1500, 1500 * (116 + 116 + 16))
    assert 1350 < series["writes"] < 1480
    # Range deletes are the writes of two keys. They keep each series, and so each scan, short.
    written = series["bytes"] - 116 * series["found"]
    assert written < 116 * (series["writes"] - 50) and 0 < series["found"] < 6000


@pytest.mark.parametrize("engine", ENGINES)
def test_mixgraph_has_the_shape_of_db_bench(folder, engine):
    options = f"--engine={engine}", "--records=5000", "--ops=8000", "--iodepth=8"
    fill, mix = jobs(folder, *options, "--workload=fillrandom,mixgraph")
    assert fill["bytes"] / 5000 - 16 == pytest.approx(36, rel=0.1)
    assert mix["writes"] == pytest.approx(8000 * 0.14, rel=0.15) and mix["found"] > 2 * 8000


def test_two_reactors_share_the_operations_on_a_sparse_drive(folder):
    options = "--core-mask=0x3", "--reactors=2", "--records=2000", "--iodepth=5", "--sparse"
    workloads = "--workload=fillrandom,mixgraph,readwhilewriting,timeseries,queue"
    found = jobs(folder, *options, "--device-size=8g", "--ops=500", workloads)
    assert [job["ops"] for job in found] == [2000, 500, 500, 500, 500]


def test_the_seed_fixes_the_operations_on_any_engine(folder):
    def moved(*options):
        sizes = "--records=500", "--value-size=1-500", "--ops=500", "--iodepth=1"
        return [
            job["bytes"] for job in jobs(folder, *sizes, "--workload=fillrandom,ycsb-a", *options)
        ]

    assert moved("--seed=5") == moved("--seed=5", "--engine=leveldb") != moved("--engine=leveldb")


@pytest.mark.parametrize("engine", ["lwckv", "leveldb"])
def test_latency_counts_from_the_scheduled_start(folder, engine):
    (folder / "job").write_text(
        "[fillseq]\n[overwrite]\nrate=500\nruntime=1200ms\n"
        "[behind]\nworkload=readrandom\nrate=1000000000\nops=20000\nsettle=0\n"
    )
    options = f"--engine={engine}", "--records=100", "--progress", "--output-format=json"
    done = bench(folder, folder / "job", *options)
    _, paced, behind = json.loads(done.stdout)["jobs"]
    assert 400 < paced["ops"] <= 600 and "[2/3] overwrite: 1 s" in done.stderr
    # All were due at the start, so the median has waited for half of the job.
    assert behind["lat_us"]["p50"] > behind["seconds"] * 1e6 / 20 and behind["write_amp"] is None


@pytest.mark.parametrize("path", sorted((TOP / "conf").glob("*.job")), ids=lambda path: path.name)
def test_the_example_job_files_run(folder, path):
    found = jobs(folder, path, "--records=1000", "--ops=100")
    assert [job["name"] for job in found] == re.findall(r"^\[(.*)\]", path.read_text(), re.M)[1:]


def test_a_job_file_from_windows_has_defaults_and_yields_to_flags(folder):
    text = "[global]\n  IODepth = 3 ; few\nrecords=9\n[fillseq]\n[mine]\nworkload='scan'\niodepth=1"
    (folder / "job").write_text(text, encoding="utf-8-sig", newline="\r\n")
    found = jobs(folder, folder / "job", "--engine=leveldb", "--records", "50", "--ops=7")
    assert [(job["name"], job["workload"], job["iodepth"], job["ops"]) for job in found] == [
        ("fillseq", "fillseq", 3, 50),
        ("mine", "scan", 1, 7),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[fillseq]\n\niodpeth=4", ":3: there is no option iodpeth; did you mean iodepth?"),
        ("[a]\nworkload=fillseq,ycsb-g", ":2: there is no workload 'ycsb-g'"),
        ("# A job\n[readrandon]", ":2: [readrandon] is not a workload's name"),
        ("[scan]\nvalue-size=4k-100", ":2: value-size takes"),
        ("[scan]\ndistribution=zipfian:1", ":2: the skew"),
        ("records=5\n[scan]\nrecords=6", ":3: records holds for all jobs, and line 1"),
        ("\n", "' is empty"),
        ("[scan", ":1: '[scan' is not of the form [name]"),
    ],
)
def test_a_mistake_in_a_job_file_is_named_with_its_line(folder, text, cause):
    (folder / "job").write_text(text)
    done = bench(folder, folder / "job")
    assert done.returncode == 2 and f"{folder}/job{cause}" in done.stderr


def test_a_bdev_of_a_configuration_is_used_only_if_blank_and_is_left_so(folder):
    disk = {"name": "disk", "filename": str(folder / "device"), "block_size": 4096}
    bdevs = {"subsystem": "bdev", "config": [{"method": "bdev_aio_create", "params": disk}]}
    (folder / "spdk.json").write_text(json.dumps({"subsystems": [bdevs]}))
    with open(folder / "device", "wb") as file:
        file.write(b"precious" * 1024)
        file.truncate(256 << 20)
    options = f"--spdk-json-conf={folder}/spdk.json", "--bdev=disk", "--records=1000", "--ops=10"
    assert bench(folder, *options).returncode == 1
    with open(folder / "device", "rb") as file:
        assert file.read(8) == b"precious"
    for force in "--force=1", "--force=0":
        assert jobs(folder, *options, force)[0]["write_amp"] > 1


def test_a_missing_peer_is_named(folder):
    done = bench(folder, "--engine=rocksdb", f"--engine-library={folder}/none.so")
    assert done.returncode == 1 and "make peers" in done.stderr and not list(folder.iterdir())


@pytest.mark.parametrize("engine", ["lwckv", "leveldb"])
def test_an_interrupted_run_reports_and_removes_its_files(folder, engine):
    words = command(folder, f"--engine={engine}", "--records=100", "--runtime=1h", "--progress")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert any("fillrandom" in line for line in run.stderr)
        run.send_signal(signal.SIGINT)
        assert "fillrandom" in run.communicate(timeout=60)[0]
    assert run.returncode == 1 and not list(folder.iterdir())
