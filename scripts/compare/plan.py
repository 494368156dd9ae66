# SPDX-License-Identifier: BSD-3-Clause
"""What is compared: the rows of the table, their targets, and the fills and jobs behind them."""

from dataclasses import dataclass

KEY_BYTES = 16
VALUE_BYTES = 1024
DEPTH = 32

LEVELED, UNIVERSAL, BLOB = ROCKSDB = ("rocksdb", "rocksdb-universal", "rocksdb-blob")
ENGINES = ("fio", *ROCKSDB, "leveldb", "lwckv")

# Of the fastest fill that RocksDB has made.
PACED_SHARE = 0.8


@dataclass(frozen=True)
class Job:
    name: str
    workload: str
    depth: int = DEPTH

    @property
    def only_writes(self) -> bool:
        return self.workload in ("fillrandom", "overwrite")

    @property
    def can_batch(self) -> bool:
        return self.depth > 1 and not self.only_writes and self.workload != "ycsb-e"


FILL = Job("fill", "fillrandom")
FILL_ONE = Job("fill-1", "fillrandom", 1)
FILL_DEEP = Job("fill-256", "fillrandom", 256)


@dataclass(frozen=True)
class Stage:
    """One run of an engine: a fill of a new store, and the jobs that share it."""

    name: str
    value_bytes: int = VALUE_BYTES
    peers: tuple[str, ...] = ROCKSDB
    # Of the bytes that the base loads; and of that, what a quick run loads.
    share: float = 1
    quick_share: float = 1
    fill: Job = FILL
    # Every engine has its log on the disk; and does not wait for that.
    no_pm: bool = False
    nosync: bool = False


BASE = Stage("base", peers=(*ROCKSDB, "leveldb"))
PACED = Stage("paced", quick_share=0.5)
TINY = Stage("100b", 100, quick_share=0.25)
PAGE = Stage("4k", 4 << 10)
LARGE = Stage("16k", 16 << 10, peers=(BLOB,))
HUGE = Stage("64k", 64 << 10)
SYNCED = Stage("synced", share=0.2)
LOG_ONE = Stage("log-1", peers=(LEVELED,), share=0.01, fill=FILL_ONE, no_pm=True)
LOG = Stage("log-32", peers=(LEVELED, UNIVERSAL), share=0.2, no_pm=True)
LOG_DEEP = Stage("log-256", peers=(), fill=FILL_DEEP, no_pm=True)
LOG_NOSYNC = Stage("log-nosync", no_pm=True, nosync=True)
LOG_HUGE = Stage("log-64k", 64 << 10, peers=(), no_pm=True)
LOGGED = (LOG_ONE, LOG, LOG_DEEP, LOG_NOSYNC, LOG_HUGE)
# The free space sets the records of these two.
TENTH = Stage("tenth", peers=())
TENFOLD = Stage("tenfold", peers=())
STAGES = (BASE, *LOGGED, PACED, PAGE, LARGE, HUGE, TINY, SYNCED, TENTH, TENFOLD)

READ_ONE = Job("read-1", "readrandom", 1)
READ = Job("read-32", "readrandom")
SCAN = Job("scan", "scan", 1)
YCSB = {letter: Job(f"ycsb-{letter}", f"ycsb-{letter}") for letter in "abcfde"}
OVERWRITE = Job("overwrite", "overwrite")
# Reads see the store as the fill left it. YCSB has the order that its authors advise, with the
# inserts last, and the overwrite changes the store the most.
JOBS = (FILL, FILL_ONE, FILL_DEEP, READ_ONE, READ, SCAN, *YCSB.values(), OVERWRITE)


@dataclass(frozen=True)
class Metric:
    path: tuple[str, ...]
    unit: str
    lower_is_better: bool = False


RATE = Metric(("ops_per_sec",), "/s")
BANDWIDTH = Metric(("mib_per_sec",), " MiB/s")
TAIL = Metric(("lat_us", "p99.9"), " µs", True)
WRITE_AMP = Metric(("write_amp",), "", True)
READS = Metric(("reads_per_op",), "", True)


@dataclass(frozen=True)
class Target:
    """Its conditions must all hold, or with `either` just one."""

    # How many times as good as RocksDB's best.
    times: float | None = None
    of_fio: float | None = None
    at_most: float | None = None
    # Of lwckv's own figure with a tenth of the records.
    of_tenth: float | None = None
    either: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    stage: Stage
    job: Job
    target: Target = Target(times=1)
    metric: Metric = RATE
    # The peers that a quick run keeps: those whose design suits the row.
    quick: tuple[str, ...] = ROCKSDB

    @property
    def fio_metric(self) -> Metric:
        return BANDWIDTH if self.job in (FILL, FILL_DEEP) else RATE


def _sized(stage: Stage, size: str, *peers: str) -> list[Row]:
    return [
        Row(f"{name}-{stage.name}", f"`{job.workload}`, {size} values", stage, job, quick=peers)
        for name, job in (("fill", FILL), ("read", READ))
    ]


def _ycsb(letter: str) -> Row:
    job = YCSB[letter]
    return Row(job.name, f"`{job.name}`", BASE, job, Target(times=3 if letter in "af" else 1))


def _logged(stage: Stage, title: str, target: Target) -> Row:
    return Row(stage.name, f"No PM: `fillrandom`, {title}", stage, stage.fill, target)


def _logged_amp(stage: Stage, size: str, most: float) -> Row:
    title = f"No PM: write amplification, {size} values"
    return Row(f"{stage.name}-amp", title, stage, stage.fill, Target(at_most=most), WRITE_AMP)


ROWS = (
    _logged(LOG_ONE, "depth 1", Target(of_fio=0.9)),
    _logged(LOG, "depth 32", Target(times=4)),
    _logged(LOG_DEEP, "depth 256", Target(of_fio=0.3)),
    _logged(LOG_NOSYNC, "`nosync`", Target(times=5)),
    _logged_amp(LOG, "1 KiB", 2.2),
    _logged_amp(LOG_HUGE, "64 KiB", 1.1),
    Row("fill", "`fillrandom`", BASE, FILL, Target(times=8, of_fio=0.8, either=True)),
    Row(
        "overwrite",
        "`overwrite`, twice over",
        BASE,
        OVERWRITE,
        Target(times=5),
        quick=(UNIVERSAL, BLOB),
    ),
    Row("put-latency", "Put p99.9", PACED, FILL, Target(times=20), TAIL),
    Row(
        "write-amp", "Write amplification of the fill", BASE, FILL, Target(at_most=1.15), WRITE_AMP
    ),
    Row("read-1", "`readrandom`, depth 1", BASE, READ_ONE, Target(times=1, of_fio=0.9)),
    Row("read-32", "`readrandom`, depth 32", BASE, READ, Target(times=1, of_fio=0.9)),
    Row("scan", "`scan` of 100, depth 1", BASE, SCAN),
    Row("scan-16k", "`scan` of 100, 16 KiB values, against blob files", LARGE, SCAN, Target(2)),
    *map(_ycsb, "abcdef"),
    *_sized(TINY, "100 B", UNIVERSAL),
    # Blob files are meant for such values, but the universal mode reads them faster.
    *_sized(PAGE, "4 KiB", UNIVERSAL, BLOB),
    *_sized(HUGE, "64 KiB", UNIVERSAL, BLOB),
    Row("fill-synced", "`fillrandom`, PM in a synced file", SYNCED, FILL, Target()),
    Row("fill-tenfold", "`fillrandom`, tenfold", TENFOLD, FILL, Target(of_tenth=0.5)),
    Row(
        "read-tenfold",
        "Reads for a get, tenfold",
        TENFOLD,
        READ,
        Target(at_most=1.05),
        READS,
    ),
)
QUICK_ROWS = tuple(row for row in ROWS if row.stage not in (SYNCED, TENFOLD, *LOGGED))


def jobs_of(stage: Stage, engine: str, rows: list[Row], quick: bool) -> list[Job]:
    """What the engine must run in the stage for these rows; nothing if it has no part."""
    if engine != "lwckv" and engine not in stage.peers:
        return []
    wanted = set()
    for row in rows:
        if quick and engine in ROCKSDB and engine not in row.quick:
            continue
        if row.stage == stage:
            wanted |= {stage.fill, row.job}
        sets_pace = stage == BASE and row.stage == PACED and engine in ROCKSDB
        if sets_pace or (stage == TENTH and row.target.of_tenth):
            wanted.add(FILL)
    return [job for job in JOBS if job in wanted]
