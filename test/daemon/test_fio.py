"""lwckv_fio.so, in the installed fio."""

import json
import os
import subprocess

import pytest
from harness import MIB, TOP

ENGINE = TOP / "build/fio/lwckv_fio.so"

pytestmark = pytest.mark.skipif(os.environ.get("FIO_DIR") == "", reason="FIO_DIR is empty")


@pytest.fixture
def home(folder, tmpfs):
    """Has the example configurations, for the smallest store."""
    with open(folder / "device", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, 256 * MIB)
    for name in "aio-create.json", "aio.json":
        text = (TOP / "conf" / name).read_text().replace('"pm_size_mb": 64', '"pm_size_mb": 16')
        text = text.replace("/var/lib/lwckv/pm", str(tmpfs / "pm"))
        (folder / name).write_text(text.replace("/var/lib/lwckv", str(folder)))
    return folder


def fio(home, *arguments, **variables):
    command = ["fio", "--output-format=json", "--output=report", *arguments]
    settings = {"cwd": home, "env": os.environ | variables, "timeout": 120}
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert done.returncode >= 0, done.stderr
    return done


def jobs(home, configuration, *words):
    shared = f"--ioengine={ENGINE} --thread=1 --spdk_json_conf={configuration} --filename=default"
    return fio(home, *shared.split(), "--verify_state_save=0", *" ".join(words).split())


def moved(home, direction):
    # fio's warnings come first.
    report = json.loads("{" + (home / "report").read_text().partition("{")[2])
    return [job[direction]["io_bytes"] for job in report["jobs"]]


def test_the_example_verifies_what_it_wrote(home):
    done = fio(home, TOP / "conf/verify.fio", LWCKV_FIO=str(ENGINE), LWCKV_CONF="aio-create.json")
    assert done.returncode == 0, done.stderr
    assert moved(home, "read") == moved(home, "write") and moved(home, "read")[0] == 32 * MIB


def test_blocks_outlive_fio_and_trimmed_ones_read_as_zeros(home):
    blocks = "--lwckv_block_size=512 --iodepth=8 --size=4m --verify=crc32c"
    # Together, the requests have more blocks than a channel takes.
    written = f"{blocks} --name=a --rw=write --bs=1m --numjobs=2 --offset_increment=4m --fsync=2"
    (home / "default").write_text("not the store")
    done = jobs(home, "aio-create.json", written, "--unlink=1")
    assert done.returncode == 0 and (home / "default").exists(), done.stderr
    trim = "--name=trim --stonewall --rw=trim --bs=64k --verify=0"
    zeros = "--name=zeros --stonewall --rw=read --verify=pattern --verify_pattern=0"
    kept = "--name=kept --stonewall --rw=read --bs=1m --offset=4m"
    done = jobs(home, "aio.json", written, "--verify_only", trim, zeros, kept)
    assert done.returncode == 0, done.stderr
    assert moved(home, "read") == [4 * MIB, 4 * MIB, 0, 4 * MIB, 4 * MIB]
    assert jobs(home, "aio.json", written, "--verify_only").returncode != 0


def test_jobs_may_set_their_files_up_themselves(home):
    job = "--create_serialize=0 --name=a --rw=write --size=1m --verify=crc32c"
    done = jobs(home, "aio-create.json", job, "--numjobs=2 --offset_increment=1m")
    assert done.returncode == 0, done.stderr
    assert moved(home, "read") == [MIB, MIB]


def test_each_job_that_cannot_run_says_why(home):
    causes = {
        "--filename=other": "opens no store of this name",
        "--bs=1000": "multiples of lwckv_block_size",
        "--spdk_mem=600": "must be the same",
        "--stonewall --rw=read --lwckv_block_size=8k --bs=8k": "lwckv_block_size=4096",
        "--stonewall --size=1g --bs=1m --iodepth=16": "is full",
    }
    wrong = [f"--name=wrong {options}" for options in causes]
    done = jobs(home, "aio-create.json", "--rw=write --size=1m --name=right", *wrong)
    assert done.returncode != 0
    assert [cause for cause in causes.values() if cause not in done.stderr] == [], done.stderr


@pytest.mark.parametrize(
    ("options", "cause"), [("--thread=0", "set thread=1"), ("", "cannot read spdk_json_conf")]
)
def test_fio_stops_without_threads_or_a_store(home, options, cause):
    done = jobs(home, "absent.json", options, "--name=job --size=1m")
    assert done.returncode != 0 and cause in done.stderr, done.stderr
