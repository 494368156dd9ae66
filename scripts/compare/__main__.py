# SPDX-License-Identifier: BSD-3-Clause
"""Runs fio, the peers and lwckv in turn, and writes a table and plots. `make bench` calls this."""

import argparse
import fnmatch
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import plan
import table
from results import CompareError, Results, Settings
from rows import QUICK_ROWS, ROWS, Row, jobs_of
from runs import TOP, Runner
from sizes import FULL_RECORDS, QUICK_RECORDS

RUNS = TOP / "build" / "bench"


def _names(known: Sequence[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        patterns = text.replace(",", " ").split() or [""]
        for pattern in patterns:
            if not fnmatch.filter(known, pattern):
                raise argparse.ArgumentTypeError(f"'{pattern}' is none of {', '.join(known)}")
        return [name for name in known if any(fnmatch.fnmatch(name, p) for p in patterns)]

    return names


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not 1 or more")
    return int(text)


def seconds(text: str) -> float:
    if not 0.001 <= float(text) <= 86400:
        raise argparse.ArgumentTypeError(f"'{text}' is not from 0.001 to 86400")
    return float(text)


def mask(text: str) -> str:
    if int(text, 16) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' names no core")
    return hex(int(text, 16))


def folder(text: str) -> str:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a folder")
    return os.path.abspath(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("compare", description=__doc__)
    add = parser.add_argument
    two_cores = hex(sum(1 << core for core in sorted(os.sched_getaffinity(0))[:2]))
    add("--out", type=Path, help="the folder of results, new or to add to (build/bench/TIME)")
    add("--rounds", type=count, help="3, or 1 in a quick run")
    add("--records", type=count, help="PM and the device follow: 6000000, or 1000000 if quick")
    add("--seconds", type=seconds, help="of each timed job: 10, or 2 in a quick run")
    add("--rows", type=_names([row.name for row in ROWS]), help="names or patterns (all)")
    add("--engines", type=_names(plan.ENGINES), help="names or patterns (all)")
    add(
        "--quick",
        type=int,
        choices=(0, 1),
        default=0,
        help="1: fewer peers and rows, and less data",
    )
    add("--dir", type=folder, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    add("--pm-dir", type=folder, default="/dev/shm", help="for PM and RocksDB's log (/dev/shm)")
    add("--core-mask", type=mask, default=two_cores, help="in hex (the first two cores)")
    add("--lwckv-flags", type=shlex.split, default=[], help="more for lwckv's own runs")
    add("--table-only", action="store_true", help="report --out, or the last run, as it stands")
    return parser.parse_args()


def _round(runner: Runner, rows: list[Row], engines: list[str]) -> None:
    runner.start_round()
    if "fio" in engines and any(row.target.of_fio for row in rows):
        runner.run_fio()
    for stage in plan.STAGES:
        # The disk's speed drifts, and it is lwckv that has targets in terms of fio's.
        for engine in sorted(engines, key=lambda name: name != "lwckv"):
            jobs = jobs_of(stage, engine, rows, runner.settings.quick)
            if jobs and not runner.interrupted:
                runner.run(stage, engine, jobs)
                table.write(runner.results)


def _compare(args: argparse.Namespace) -> Runner:
    quick = bool(args.quick)
    job_seconds = args.seconds or (2 if quick else 10)
    records = args.records or (QUICK_RECORDS if quick else FULL_RECORDS)
    settings = Settings(records, job_seconds, quick, args.core_mask, args.dir, args.pm_dir)
    results = Results(args.out or RUNS / time.strftime("%Y%m%d-%H%M%S"), settings)
    runner = Runner(results, args.lwckv_flags)
    names = args.rows or [row.name for row in (QUICK_ROWS if quick else ROWS)]
    engines = args.engines or [name for name in plan.ENGINES if not quick or name != "leveldb"]
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, runner.interrupt)
    print(f"The results go to {results.folder}")
    for _ in range(args.rounds or (1 if quick else 3)):
        _round(runner, [row for row in ROWS if row.name in names], engines)
    return runner


def _report(results: Results) -> None:
    # matplotlib is slow to load, and --help does without it.
    import plots

    table.write(results)
    plots.write(results)
    print(f"\n{table.summary(results)}\n\nThe table and the plots are in {results.folder}")


def main() -> None:
    args = _arguments()
    try:
        if args.table_only:
            latest = max(RUNS.glob("*/raw.jsonl"), key=os.path.getmtime, default=RUNS / "none")
            _report(Results(args.out or latest.parent))
            return
        runner = _compare(args)
        _report(runner.results)
    except (CompareError, OSError) as error:
        sys.exit(f"compare: {error}")
    if runner.failures:
        sys.exit(f"compare: these runs failed: {'; '.join(runner.failures)}")
    if runner.interrupted:
        sys.exit("compare: interrupted")


if __name__ == "__main__":
    main()
