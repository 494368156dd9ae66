# SPDX-License-Identifier: BSD-3-Clause
"""What is run: the engines, the stores that they fill, the jobs on those, and their figures."""

from dataclasses import dataclass, replace

KEY_BYTES = 16
VALUE_BYTES = 1024
DEPTH = 32

LEVELED, UNIVERSAL, BLOB = ROCKSDB = ("rocksdb", "rocksdb-universal", "rocksdb-blob")
ENGINES = ("fio", *ROCKSDB, "leveldb", "lmdb", "lwckv")

# Of the fastest fill that RocksDB has made.
PACED_SHARE = 0.8


@dataclass(frozen=True)
class Job:
    name: str
    workload: str
    depth: int = DEPTH
    # More options of lwckv_bench.
    options: tuple[tuple[str, int | str], ...] = ()
    # It makes so many operations for each record, and is not timed.
    laps: int = 0
    # It runs for so many times as long as other timed jobs; and in a quick run.
    periods: int = 1
    quick_periods: int = 1
    # It waits for no disk, so a peer is fastest with a thread for each core.
    cached: bool = False

    @property
    def sweeps(self) -> bool:
        return self.workload.startswith("fill") or self.workload == "deleteseq"

    @property
    def mostly_writes(self) -> bool:
        return self.sweeps or self.workload in ("overwrite", "timeseries")

    @property
    def can_batch(self) -> bool:
        return self.depth > 1 and not self.mostly_writes and self.workload not in ("scan", "ycsb-e")


UNSETTLED = (("settle", 0),)

FILL = Job("fill", "fillrandom")
FILL_ONE = Job("fill-1", "fillrandom", 1)
FILL_DEEP = Job("fill-256", "fillrandom", 256)
FILL_RISING = Job("fillseq", "fillseq")
FILL_FALLING = Job("fillreverse", "fillreverse")
FILL_SERIES = Job("fillseries", "fillseries")
FILL_QUEUE = Job("fillqueue", "fillqueue", 1)
FILL_BUFFER = Job("fill-buffer", "fillrandom", options=UNSETTLED)
TIMESERIES = Job("timeseries", "timeseries", laps=3)
FILLS = (FILL, FILL_ONE, FILL_DEEP, FILL_RISING, FILL_FALLING, FILL_SERIES, FILL_QUEUE, FILL_BUFFER)

READ_ONE = Job("read-1", "readrandom", 1)
READ = Job("read-32", "readrandom")
# fio's alone: READ in blocks of 64 KiB.
READ_HUGE = Job("read-64k", "readrandom")
SCAN = Job("scan", "scan", 1)
YCSB = {letter: Job(f"ycsb-{letter}", f"ycsb-{letter}") for letter in "abcfde"}
OVERWRITE = Job("overwrite", "overwrite", laps=2)
MIXGRAPH = Job("mixgraph", "mixgraph")
PUT_HOT = Job("puthot", "puthot")
ADD_HOT = Job("addhot", "addhot")
QUEUE = Job("queue", "queue", 1, periods=60, quick_periods=10)

DELETE = Job("deleteseq", "deleteseq", options=(("share", 99),))
# One scan, since an average would hide its cost behind the cache hits of the others.
FIRST_ONCE = Job("first-once", "scanfirst", 1, (("ops", 1), *UNSETTLED))
FIRST = Job("first", "scanfirst", 1)


def _cached(state: str) -> tuple[Job, Job, Job]:
    """A warm-up, gets and scans. None of them flushes."""
    each_key = (("distribution", "sequential"), *UNSETTLED)
    return (
        Job(f"warm-{state}", "readrandom", options=each_key, laps=1, cached=True),
        Job(f"get-{state}", "readrandom", options=UNSETTLED, cached=True),
        Job(f"scan-{state}", "scan", options=UNSETTLED, cached=True),
    )


WARM_BUFFER, GET_BUFFER, SCAN_BUFFER = _cached("buffer")
FLUSH = Job("flush", "readrandom", 1, (("ops", 1),))
WARM_FLUSHED, GET_FLUSHED, SCAN_FLUSHED = _cached("flushed")

# Reads see the store as the fill left it. YCSB has the order that its authors advise, with the
# inserts last, and the overwrite changes the store the most.
JOBS = (
    *FILLS,
    *(READ_ONE, READ, SCAN, *YCSB.values(), OVERWRITE),
    *(WARM_BUFFER, GET_BUFFER, SCAN_BUFFER, FLUSH, WARM_FLUSHED, GET_FLUSHED, SCAN_FLUSHED),
    *(DELETE, FIRST_ONCE, FIRST, QUEUE, TIMESERIES, MIXGRAPH, PUT_HOT, ADD_HOT),
)


@dataclass(frozen=True)
class Load:
    """Sizes that do not follow the base's: a buffer, and a load of so many buffers."""

    buffer_mib: int
    buffers: int
    # The drive is a sparse file.
    drive_mib: int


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
    # The values have mixgraph's sizes, of which `value_bytes` is the mean.
    pareto: bool = False
    # In place of a share: as many records as the base, up to so many.
    most_records: int | None = None
    load: Load | None = None
    one_core: bool = False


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

# Blob files are of no use for small values.
UNSEPARATED = (LEVELED, UNIVERSAL)
RISING = Stage("seq", fill=FILL_RISING)
FALLING = Stage("reverse", fill=FILL_FALLING)
SERIES = Stage("series", fill=FILL_SERIES)
EXPIRING = Stage("timeseries", share=0.25, fill=TIMESERIES)
DELETED = Stage("deleted", 100, UNSEPARATED, most_records=3_000_000)
QUEUED = Stage("queue", 100, UNSEPARATED, fill=FILL_QUEUE, most_records=1_000_000)
GRAPH = Stage("mixgraph", 36, UNSEPARATED, share=0.125, quick_share=0.5, pareto=True)
CACHED = Stage("cached", 100, (*UNSEPARATED, "lmdb"), fill=FILL_BUFFER, most_records=1_000_000)
COUNTED = Stage("counters", 100, (), most_records=100_000)
CACHED_ALONE = replace(CACHED, name="cached-one-core", peers=(), one_core=True)

# By the buffer's MiB, and how many times the load fits in the drive.
DRIVES = {
    (mib, times): Stage(f"drive-{mib}m-{times}x", peers=(), load=Load(mib, 12, mib * 12 * times))
    for mib in (32, 128, 512)
    for times in (2, 10, 100)
}
GROWTH_BUFFER_MIB = 64
# By the load, in buffers.
GROWTH = {
    n: Stage(f"size-{n}x", peers=(LEVELED, BLOB), load=Load(GROWTH_BUFFER_MIB, n, 32 << 10))
    for n in (1, 2, 4, 8, 16, 32, 64, 128)
}

STAGES = (
    *(BASE, RISING, FALLING, SERIES, *LOGGED, PACED, PAGE, LARGE, HUGE, TINY),
    *(EXPIRING, DELETED, QUEUED, GRAPH, CACHED, CACHED_ALONE, *DRIVES.values(), *GROWTH.values()),
    *(COUNTED, SYNCED, TENTH, TENFOLD),
)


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
KEPT_RATE = Metric(("kept_rate",), "")
