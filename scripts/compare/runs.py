# SPDX-License-Identifier: BSD-3-Clause
"""Runs fio and lwckv_bench, each on new files, and keeps what they report."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import plan
from plan import Job, Stage
from results import CompareError, Results, Sample, best

TOP = Path(__file__).resolve().parents[2]
MIB = 1 << 20

# PM and the device keep these proportions to the records, down to the smallest store.
FULL_RECORDS = 6_000_000
FULL_PM_MIB, LEAST_PM_MIB = 512, 16
FULL_DEVICE_MIB, LEAST_DEVICE_MIB = 16 << 10, 256

TRIAL_SECONDS = 1

Options = dict[str, object]


@dataclass(frozen=True)
class Section:
    """Of a job file."""

    job: Job
    way: str
    options: Options


def _flags(options: Options) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]


class Runner:
    def __init__(self, results: Results, lwckv_flags: list[str]) -> None:
        self.results = results
        self.settings = results.settings
        self.lwckv_flags = lwckv_flags
        self.started = datetime.now().isoformat()
        self.round = 0
        self.failures: list[str] = []
        self.interrupted = False
        self._child: subprocess.Popen[str] | None = None
        mask = int(self.settings.core_mask, 16)
        self._cores = [core for core in range(mask.bit_length()) if mask >> core & 1]
        self._writers: dict[tuple[str, Stage], int] = {}
        self._memory_bytes = 0
        self._paced_rate = 0
        free_mib = shutil.disk_usage(self.settings.dir).free // MIB
        # The tenfold store may take three quarters of the free space.
        fitting = free_mib * 3 // 4 * FULL_RECORDS // FULL_DEVICE_MIB
        self._tenth_records = max(min(self.settings.records, fitting // 10), 1)

    def interrupt(self, *_: object) -> None:
        """The program removes its files, and reports the jobs that it has ended."""
        self.interrupted = True
        if self._child is not None:
            self._child.send_signal(signal.SIGINT)

    def start_round(self) -> None:
        self.round += 1
        self._paced_rate = 0

    @contextmanager
    def _folders(self, synced: bool = False) -> Iterator[tuple[str, str]]:
        with (
            tempfile.TemporaryDirectory(prefix="lwckv-bench-", dir=self.settings.dir) as disk,
            tempfile.TemporaryDirectory(prefix="lwckv-bench-", dir=self.settings.pm_dir) as pm,
        ):
            yield disk, disk if synced else pm
        # The file system frees and discards those files now, and not during the next run.
        os.sync()

    def _execute(self, title: str, command: list[str]) -> dict[str, Any]:
        """After a failure, the report lacks the job that was running."""
        if self.interrupted:
            return {"jobs": []}
        print(f"Round {self.round}: {title}", flush=True)
        begun = time.monotonic()
        # In a session of its own it gets one signal, from here, and not the terminal's too.
        self._child = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        output = self._child.communicate()[0]
        status, self._child = self._child.returncode, None
        print(f"  {time.monotonic() - begun:.0f} s", flush=True)
        try:
            report: dict[str, Any] = json.loads(output[output.find("{") :])
        except ValueError:
            report, status = {"jobs": []}, status or 1
        if status != 0 or self.interrupted:
            del report["jobs"][-1:]
            self.failures += [] if self.interrupted else [f"round {self.round}: {title}"]
        return report

    def _keep(
        self, stage: Stage, engine: str, section: Section, command: list[str], result: Options
    ) -> None:
        names = stage.name, engine, section.job.name, section.way
        self.results.add(
            Sample(self.started, self.round, *names, self._records(stage), command, result)
        )

    def run_fio(self) -> None:
        """As many bytes as the fill writes, then reads of them, and synced writes over them."""
        size_mib = max(self.settings.records * (plan.KEY_BYTES + plan.VALUE_BYTES) // MIB, 1)
        timed: Options = {"time_based": 1, "runtime": f"{self.settings.seconds * 1000:.0f}ms"}
        sections = [
            Section(plan.FILL, "", {"rw": "write", "bs": "1m", "iodepth": 8, "end_fsync": 1})
        ]
        for job in plan.READ_ONE, plan.READ:
            options: Options = {
                "rw": "randread",
                "bs": "4k",
                "iodepth": job.depth,
                "norandommap": 1,
            }
            sections.append(Section(job, "", options | timed))
        synced: Options = {"rw": "write", "bs": "4k", "ioengine": "psync", "sync": "dsync"}
        sections.append(Section(plan.FILL_ONE, "", synced | timed))
        with self._folders() as (disk, _):
            command = ["fio", "--output-format=json", "--eta=never", "--direct=1", "--stonewall"]
            # A colon would part two names.
            command += ["--filename=" + f"{disk}/fio".replace(":", r"\:")]
            command += ["--ioengine=libaio", f"--size={size_mib}m"]
            for section in sections:
                command += [f"--name={section.job.name}", *_flags(section.options)]
            report = self._execute("fio", command)
        for section, found in zip(sections, report["jobs"], strict=False):
            side = found["write" if section.job.only_writes else "read"]
            if side["io_bytes"] > 0 and found["error"] == 0:
                rates = {"ops_per_sec": side["iops"], "mib_per_sec": side["bw_bytes"] / MIB}
                self._keep(plan.BASE, "fio", section, command, rates)

    def _records(self, stage: Stage) -> int:
        if stage in (plan.TENTH, plan.TENFOLD):
            return self._tenth_records * (10 if stage == plan.TENFOLD else 1)
        share = stage.share * (stage.quick_share if self.settings.quick else 1)
        loaded_bytes = self.settings.records * (plan.KEY_BYTES + plan.VALUE_BYTES) * share
        return max(round(loaded_bytes / (plan.KEY_BYTES + stage.value_bytes)), 1)

    def _bench(
        self, title: str, engine: str, stage: Stage, sections: list[Section]
    ) -> tuple[list[str], dict[str, Any]]:
        base = held = self.settings.records
        if stage in (plan.TENTH, plan.TENFOLD):
            base, held = self._tenth_records, self._records(stage)
        options: Options = {
            "engine": engine,
            "records": self._records(stage),
            "value-size": stage.value_bytes,
            "pm-size": f"{max(FULL_PM_MIB * base // FULL_RECORDS, LEAST_PM_MIB)}m",
            "device-size": f"{max(FULL_DEVICE_MIB * held // FULL_RECORDS, LEAST_DEVICE_MIB)}m",
            "core-mask": f"[{','.join(map(str, self._cores))}]",
            "seed": self.round,
            "no-pm": int(stage.no_pm),
            "nosync": int(stage.nosync),
            "output-format": "json",
        }
        if engine != "lwckv":
            options["memory"] = self._lwckv_memory_bytes()
        path = self.results.folder / "jobs" / f"{self.round}-{title.replace(', ', '-')}.job"
        path.parent.mkdir(exist_ok=True)
        with open(path, "w") as file:
            for name, settings in [("global", options)] + [
                (s.job.name, s.options) for s in sections
            ]:
                print(f"[{name}]", *(f"{k}={v}" for k, v in settings.items()), sep="\n", file=file)
        with self._folders(stage == plan.SYNCED) as (disk, pm):
            command = [
                str(TOP / "build/bin/lwckv_bench"),
                str(path),
                f"--dir={disk}",
                f"--pm-dir={pm}",
            ]
            command += self.lwckv_flags if engine == "lwckv" else []
            return command, self._execute(title, command)

    def _lwckv_memory_bytes(self) -> int:
        if not self._memory_bytes:
            one_put = Section(plan.OVERWRITE, "", {"ops": 1})
            _, report = self._bench("memory, lwckv", "lwckv", plan.BASE, [one_put])
            if "memory_bytes" not in report:
                raise CompareError("lwckv did not start, so the peers' memory is not known")
            self._memory_bytes = report["memory_bytes"]
        return self._memory_bytes

    def _best_writers(self, engine: str, stage: Stage) -> int:
        """Threads share a log's syncs, but without syncs they may only contend for it."""
        where = stage if stage.no_pm or stage == plan.SYNCED else plan.BASE
        if (engine, where) not in self._writers:
            seconds = min(TRIAL_SECONDS, self.settings.seconds)
            trials = [
                Section(plan.OVERWRITE, "", {"iodepth": threads, "runtime": seconds})
                for threads in sorted({1, min(len(self._cores), plan.DEPTH), plan.DEPTH})
            ]
            _, report = self._bench(f"{where.name}, {engine}, writers", engine, where, trials)
            rates = {job["iodepth"]: job["ops_per_sec"] for job in report["jobs"]}
            self._writers[engine, where] = max(rates, key=rates.__getitem__, default=plan.DEPTH)
        return self._writers[engine, where]

    def _sections(self, stage: Stage, engine: str, job: Job) -> Iterator[Section]:
        options: Options = {"workload": job.workload, "iodepth": job.depth}
        if not job.only_writes:
            options["runtime"] = self.settings.seconds
        elif engine != "lwckv" and job.depth > 1:
            options["iodepth"] = self._best_writers(engine, stage)
        if job == plan.OVERWRITE:
            options["ops"] = 2 * self._records(stage)
        if stage == plan.PACED:
            options["rate"] = self._paced_rate
        yield Section(job, "", options)
        if engine in plan.ROCKSDB and job.can_batch:
            yield Section(
                job, "MultiGet", options | {"multiget": max(job.depth // len(self._cores), 1)}
            )

    def _keeps_pace(self, engine: str) -> bool:
        """Sets the round's rate. A peer that fills more slowly would only show its backlog."""
        fills = self.results.figures(plan.BASE, plan.FILL, plan.ROCKSDB, plan.RATE)
        if (fastest := best(fills)) is None:
            print(f"Leaving out paced, {engine}: there is no fill of RocksDB to take the rate from")
            return False
        self._paced_rate = self._paced_rate or max(round(plan.PACED_SHARE * fastest.median), 1)
        able = (
            [fastest] if self.settings.quick else [f for f in fills if f.median >= self._paced_rate]
        )
        return engine == "lwckv" or any(fill.samples[0].engine == engine for fill in able)

    def run(self, stage: Stage, engine: str, jobs: list[Job]) -> None:
        if stage == plan.PACED and not self._keeps_pace(engine):
            return
        sections = [section for job in jobs for section in self._sections(stage, engine, job)]
        # Only these fills' write amplification is a row, and no job follows the last.
        if not (stage == plan.BASE or stage.no_pm) or sections[-1].job != stage.fill:
            sections[-1].options["settle"] = int(not self.settings.quick)
        command, report = self._bench(f"{stage.name}, {engine}", engine, stage, sections)
        for section, result in zip(sections, report["jobs"], strict=False):
            rate = {"rate": self._paced_rate} if stage == plan.PACED else {}
            self._keep(stage, engine, section, command, result | rate)
