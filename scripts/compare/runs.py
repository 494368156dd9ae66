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
from rows import reports_write_amp
from sizes import MIB, Sizes, sizes_of

TOP = Path(__file__).resolve().parents[2]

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
        self._free_bytes = shutil.disk_usage(self.settings.dir).free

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
            Sample(self.started, self.round, *names, self._sizes(stage).records, command, result)
        )

    def run_fio(self) -> None:
        """As many bytes as the fill writes, then reads of them, and synced writes over them."""
        size_mib = max(self.settings.records * (plan.KEY_BYTES + plan.VALUE_BYTES) // MIB, 1)
        timed: Options = {"time_based": 1, "runtime": f"{self.settings.seconds * 1000:.0f}ms"}
        sections = [
            Section(plan.FILL, "", {"rw": "write", "bs": "1m", "iodepth": 8, "end_fsync": 1})
        ]
        for job in plan.READ_ONE, plan.READ, plan.READ_HUGE:
            options: Options = {
                "rw": "randread",
                "bs": "64k" if job == plan.READ_HUGE else "4k",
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
            side = found["write" if section.job.mostly_writes else "read"]
            if side["io_bytes"] > 0 and found["error"] == 0:
                rates = {"ops_per_sec": side["iops"], "mib_per_sec": side["bw_bytes"] / MIB}
                self._keep(plan.BASE, "fio", section, command, rates)

    def _sizes(self, stage: Stage) -> Sizes:
        return sizes_of(stage, self.settings, self._free_bytes)

    def _bench(
        self, title: str, engine: str, stage: Stage, sections: list[Section]
    ) -> tuple[list[str], dict[str, Any]]:
        sizes = self._sizes(stage)
        cores = self._cores[:1] if stage.one_core else self._cores
        options: Options = {
            "engine": engine,
            "records": sizes.records,
            "value-size": "pareto" if stage.pareto else stage.value_bytes,
            "pm-size": f"{sizes.pm_mib}m",
            "device-size": f"{sizes.device_mib}m",
            "sparse": int(stage.load is not None),
            "core-mask": f"[{','.join(map(str, cores))}]",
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
        options.update(job.options)
        cores = min(len(self._cores), job.depth)
        if job.laps:
            options["ops"] = job.laps * self._sizes(stage).records
        elif not job.sweeps and "ops" not in options:
            periods = job.quick_periods if self.settings.quick else job.periods
            options["runtime"] = periods * self.settings.seconds
        if engine != "lwckv" and job.cached:
            options["iodepth"] = cores
        elif engine != "lwckv" and job.mostly_writes and job.depth > 1:
            options["iodepth"] = 1 if engine == "lmdb" else self._best_writers(engine, stage)
        if stage == plan.PACED:
            options["rate"] = self._paced_rate
        yield Section(job, "", options)
        if "runtime" not in options:
            return
        if engine in plan.ROCKSDB and job.can_batch:
            batched = {"iodepth": job.depth, "multiget": job.depth // cores}
            yield Section(job, "MultiGet", options | batched)
        if engine == "lwckv" and job.cached and cores > 1 and not stage.one_core:
            yield Section(job, "all reactors", options | {"reactors": cores})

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
        # No job follows the last.
        if self.settings.quick and not reports_write_amp(stage, sections[-1].job):
            sections[-1].options["settle"] = 0
        command, report = self._bench(f"{stage.name}, {engine}", engine, stage, sections)
        for section, result in zip(sections, report["jobs"], strict=False):
            rate = {"rate": self._paced_rate} if stage == plan.PACED else {}
            self._keep(stage, engine, section, command, result | rate)
