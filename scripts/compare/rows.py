# SPDX-License-Identifier: BSD-3-Clause
"""The rows of the table: the job that each reports, and its target."""

from dataclasses import dataclass, replace

import plan
from plan import BASE, BLOB, FILL, LEVELED, READ, ROCKSDB, UNIVERSAL, WRITE_AMP, Job, Metric, Stage


@dataclass(frozen=True)
class Baseline:
    """Another job of lwckv's, and the least share of its figure that the row must reach."""

    share: float
    words: str
    stage: Stage
    job: Job


@dataclass(frozen=True)
class Target:
    """Its conditions must all hold, or with `either` just one."""

    # How many times as good as RocksDB's best.
    times: float | None = None
    of_fio: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    of_own: Baseline | None = None
    either: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    stage: Stage
    job: Job
    target: Target = Target(times=1)
    metric: Metric = plan.RATE
    # The modes of RocksDB that a quick run keeps: those whose design suits the row.
    quick: tuple[str, ...] = ROCKSDB
    # What must run between the stage's fill and the job.
    setup: tuple[Job, ...] = ()

    @property
    def fio_job(self) -> Job:
        if self.job == plan.FILL_DEEP:
            return FILL
        return plan.READ_HUGE if (self.stage, self.job) == (plan.HUGE, READ) else self.job

    @property
    def fio_metric(self) -> Metric:
        return plan.BANDWIDTH if self.fio_job == FILL else plan.RATE


UNCACHED_GET = Target(times=1.5, of_fio=0.9, either=True)


def _amp(name: str, title: str, stage: Stage, most: float | None) -> Row:
    return Row(name, title, stage, stage.fill, Target(at_most=most), WRITE_AMP)


def _suiting(modes: tuple[str, ...], *rows: Row) -> list[Row]:
    return [replace(row, quick=modes) for row in rows]


def _sized(stage: Stage, size: str, *modes: str) -> list[Row]:
    return _suiting(
        modes,
        Row(f"fill-{stage.name}", f"`fillrandom`, {size} values", stage, FILL),
        Row(f"read-{stage.name}", f"`readrandom`, {size} values", stage, READ, UNCACHED_GET),
    )


def _ycsb(letter: str) -> Row:
    job, times = plan.YCSB[letter], {"a": 3, "e": 1.5, "f": 3}.get(letter, 1)
    return Row(job.name, f"`{job.name}`", BASE, job, Target(times))


def _logged(stage: Stage, title: str, target: Target) -> Row:
    return Row(stage.name, f"No PM: `fillrandom`, {title}", stage, stage.fill, target)


def _ordered(stage: Stage, most_amp: float) -> list[Row]:
    name, title = f"order-{stage.name}", f"`{stage.fill.workload}`"
    target = Target(times=1, of_own=Baseline(1, "the random fill", BASE, FILL))
    return _suiting(
        (LEVELED,),
        Row(name, title, stage, stage.fill, target),
        _amp(f"{name}-amp", f"{title}: write amplification", stage, most_amp),
    )


def _first(name: str, title: str, job: Job, target: Target, metric: Metric) -> Row:
    title += ", with 99% deleted"
    return Row(name, title, plan.DELETED, job, target, metric, (LEVELED,), (plan.DELETE,))


def _cached(name: str, title: str, job: Job, target: Target) -> Row:
    in_buffer = job in (plan.GET_BUFFER, plan.SCAN_BUFFER)
    setup = (plan.WARM_BUFFER,) if in_buffer else (plan.FLUSH, plan.WARM_FLUSHED)
    title = f"Cached {title}, {'in the buffer' if in_buffer else 'after a flush'}"
    return Row(f"cached-{name}", title, plan.CACHED, job, target, quick=(UNIVERSAL,), setup=setup)


def _scaling(name: str, job: Job) -> Row:
    target = Target(of_own=Baseline(1.7, "one reactor", plan.CACHED_ALONE, job))
    return _cached(f"{name}-cores", f"{name}s on all reactors", job, target)


def _drive(buffer_mib: int, times: int) -> Row:
    stage = plan.DRIVES[buffer_mib, times]
    title = f"Write amplification: 12 buffers of {buffer_mib} MiB, a drive {times} times that"
    return _amp(stage.name, title, stage, 1.15)


def _growth(buffers: int) -> Row:
    stage = plan.GROWTH[buffers]
    title = f"Write amplification: a load of {buffers} × {plan.GROWTH_BUFFER_MIB} MiB of buffer"
    return replace(_amp(stage.name, title, stage, None), quick=())


ROWS = (
    _logged(plan.LOG_ONE, "depth 1", Target(of_fio=0.9)),
    _logged(plan.LOG, "depth 32", Target(times=4)),
    _logged(plan.LOG_DEEP, "depth 256", Target(of_fio=0.3)),
    _logged(plan.LOG_NOSYNC, "`nosync`", Target(times=5)),
    _amp("log-32-amp", "No PM: write amplification, 1 KiB values", plan.LOG, 2.2),
    _amp("log-64k-amp", "No PM: write amplification, 64 KiB values", plan.LOG_HUGE, 1.1),
    Row("fill", "`fillrandom`", BASE, FILL, Target(times=8, of_fio=0.8, either=True)),
    *_suiting(
        (UNIVERSAL, BLOB),
        Row("overwrite", "`overwrite`, twice over", BASE, plan.OVERWRITE, Target(times=5)),
    ),
    Row("put-latency", "Put p99.9", plan.PACED, FILL, Target(times=20), plan.TAIL),
    _amp("write-amp", "Write amplification of the fill", BASE, 1.15),
    Row("read-1", "`readrandom`, depth 1", BASE, plan.READ_ONE, UNCACHED_GET),
    Row("read-32", "`readrandom`, depth 32", BASE, READ, UNCACHED_GET),
    Row("scan", "`scan` of 100, depth 1", BASE, plan.SCAN),
    Row(
        "scan-16k",
        "`scan` of 100, 16 KiB values, against blob files",
        plan.LARGE,
        plan.SCAN,
        Target(2),
    ),
    *map(_ycsb, "abcdef"),
    *_sized(plan.TINY, "100 B", UNIVERSAL),
    # Blob files are meant for such values, but the universal mode reads them faster.
    *_sized(plan.PAGE, "4 KiB", UNIVERSAL, BLOB),
    *_sized(plan.HUGE, "64 KiB", UNIVERSAL, BLOB),
    *_ordered(plan.RISING, 1.05),
    *_ordered(plan.FALLING, 1.05),
    *_ordered(plan.SERIES, 1.3),
    _first(
        "first-reads", "Reads for the first record", plan.FIRST_ONCE, Target(at_most=3), plan.READS
    ),
    _first("first-rate", "`scanfirst`", plan.FIRST, Target(times=1), plan.RATE),
    *_suiting(
        (LEVELED,),
        Row("queue", "`queue`", plan.QUEUED, plan.QUEUE, Target(times=3)),
        Row(
            "queue-steady",
            "`queue`: the last tenth's rate over the first's",
            plan.QUEUED,
            plan.QUEUE,
            Target(at_least=0.8),
            plan.KEPT_RATE,
        ),
        Row("timeseries", "`timeseries`", plan.EXPIRING, plan.TIMESERIES),
        Row("mixgraph", "`mixgraph`", plan.GRAPH, plan.MIXGRAPH),
    ),
    Row(
        "counters",
        "`addhot`: adds on ten keys",
        plan.COUNTED,
        plan.ADD_HOT,
        Target(of_own=Baseline(0.8, "puts of those", plan.COUNTED, plan.PUT_HOT)),
    ),
    _cached("get", "gets", plan.GET_BUFFER, Target(times=2)),
    _cached("scan", "scans", plan.SCAN_BUFFER, Target(times=1.5)),
    _cached("get-flushed", "gets", plan.GET_FLUSHED, Target(times=2)),
    _cached("scan-flushed", "scans", plan.SCAN_FLUSHED, Target(times=1.5)),
    _scaling("get", plan.GET_FLUSHED),
    _scaling("scan", plan.SCAN_FLUSHED),
    *(_drive(*sizes) for sizes in plan.DRIVES),
    *map(_growth, plan.GROWTH),
    Row("fill-synced", "`fillrandom`, PM in a synced file", plan.SYNCED, FILL, Target()),
    Row(
        "fill-tenfold",
        "`fillrandom`, tenfold",
        plan.TENFOLD,
        FILL,
        Target(of_own=Baseline(0.5, "the rate with a tenth", plan.TENTH, FILL)),
    ),
    Row(
        "read-tenfold",
        "Reads for a get, tenfold",
        plan.TENFOLD,
        READ,
        Target(at_most=1.05),
        plan.READS,
    ),
)

QUICK_LOAD_MIB_MAX = 2 << 10


def _is_quick(stage: Stage) -> bool:
    if stage.load:
        return stage.load.buffer_mib * stage.load.buffers <= QUICK_LOAD_MIB_MAX
    return stage not in (plan.SYNCED, plan.TENFOLD)


QUICK_ROWS = tuple(row for row in ROWS if _is_quick(row.stage))


def reports_write_amp(stage: Stage, job: Job) -> bool:
    return any((row.stage, row.job, row.metric) == (stage, job, WRITE_AMP) for row in ROWS)


def jobs_of(stage: Stage, engine: str, rows: list[Row], quick: bool) -> list[Job]:
    """What the engine must run in the stage for these rows; nothing if it has no part."""
    if engine != "lwckv" and engine not in stage.peers:
        return []
    wanted = set()
    for row in rows:
        if quick and engine in ROCKSDB and engine not in row.quick:
            continue
        if row.stage == stage:
            wanted |= {stage.fill, *row.setup, row.job}
        if stage == BASE and row.stage == plan.PACED and engine in ROCKSDB:
            wanted.add(FILL)
        if (own := row.target.of_own) and own.stage == stage and engine == "lwckv":
            wanted |= {stage.fill, *row.setup, own.job}
    return [job for job in plan.JOBS if job in wanted]
