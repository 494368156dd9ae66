# SPDX-License-Identifier: BSD-3-Clause
"""A store's state and figures, and the table that shows them."""

import errno
from collections import defaultdict

from lwckv.batching import Json
from lwckv.connection import RpcError
from lwckv.encoding import harmless
from lwckv.store import Store

from .terminal import columns, duration, share, size

WRITE_CAUSES = {
    "log_write_bytes": "log",
    "flush_bytes": "flushes",
    "direct_value_bytes": "direct values",
    "push_down_bytes": "push-downs",
    "rewrite_bytes": "rewrites",
    "weight_merge_bytes": "merges for scans",
    "collection_bytes": "value collection",
    "cleaning_bytes": "zone cleaning",
}
PERCENTILES = ("p50", "p99", "p99.9", "max")


def sample(store: Store) -> tuple[Json, Json]:
    """The store as listed, and its counters, of which one that is not serving has none."""
    info = store.call("lwckv_get_stores")[0]
    try:
        return info, store.call("lwckv_get_stats")
    except RpcError as error:
        if info["state"] in ("online", "read_only") and error.code != -errno.EAGAIN:
            raise
        return info, {}


def merged(info: Json, counters: Json) -> Json:
    if not counters:
        return info
    amplification = counters["device_write_bytes"] / (counters["user_bytes"] or float("inf"))
    return info | counters | {"write_amp": round(amplification, 3)}


def _identity(stats: Json) -> list[tuple[str, str]]:
    state = f"{stats['name']}: {stats['state']}"
    devices = [stats[name] for name in ("bdev_name", "capacity_bdev_name") if stats.get(name)]
    if "log_bdev_name" in stats:
        devices.append(f"log {stats['log_bdev_name']}")
    devices.append(f"PM {stats['pm_path']}" if stats["pm_path"] else "no PM")
    return [
        ("Store", f"{state} ({stats['reason']})" if stats.get("reason") else state),
        ("Devices", ", ".join(devices)),
    ]


def _medium(stats: Json) -> str:
    kind = "DRAM" if stats["pm_kind"] == "none" else f"{stats['pm_kind']} PM"
    return kind + (f", with a log in {stats['log_zones']:,} zones" if stats["logged"] else "")


def _summary(s: Json) -> list[tuple[str, str]]:
    def counts(**labels: str) -> str:
        return ", ".join(f"{s[name]:,} {label}" for name, label in labels.items())

    def used(part: str, whole: str) -> str:
        return f"{size(s[part])} of {size(s[whole])} used ({share(s[part], s[whole])})"

    pinned = f"{s['snapshots']} snapshots pin {size(s['pinned_bytes'])}"
    values = f"{size(s['value_live_bytes'])} in {s['value_tables']:,} value tables"
    hits = f"{share(s['pm_hits'], s['gets'])} of gets in the buffer"
    hits += f", {share(s['hot_hits'], s['gets'])} hot"
    waits = f"{s['write_waits']:,} writes waited {duration(s['write_wait_us'] * 1000)}"
    return [
        ("Capacity", f"{used('used_bytes', 'capacity_bytes')}, {pinned}"),
        ("Buffer", f"{used('pm_used_bytes', 'pm_size_bytes')}, {_medium(s)}"),
        ("Device", f"{s['empty_zones']:,} of {s['zones']:,} zones empty, {values}"),
        ("Writes", counts(puts="puts", deletes="deletes", range_deletes="range deletes")),
        ("Reads", counts(gets="gets", scans="scans", device_reads="device reads")),
        ("Hit rates", f"{hits}, {counts(metadata_misses='index misses')}"),
        ("Throttling", f"{waits}, {counts(throttled_polls='throttled polls')}"),
        (
            "Errors",
            counts(
                read_errors="read",
                write_errors="write",
                damage_errors="damage",
                device_errors="device",
                broken_zones="broken zones",
                lost_ranges="lost ranges",
            ),
        ),
    ]


def _rates(now: Json, before: Json, seconds: float) -> tuple[str, str]:
    def rate(name: str) -> float:
        # Counters start again when the store is opened again.
        return float(max(now[name] - before.get(name, 0), 0) / seconds)

    operations = ", ".join(f"{rate(name):,.0f} {name}" for name in ("puts", "gets", "scans"))
    device = f"{size(rate('device_read_bytes'))} read, {size(rate('device_write_bytes'))} written"
    return "Per second", f"{operations}, {device}"


def _latency(stats: Json) -> list[list[str]]:
    rows = [["Latency", "count", *PERCENTILES]]
    for name, figures in stats.get("latency_ns", {}).items():
        times = [duration(figures[at]) if figures["count"] else "-" for at in PERCENTILES]
        rows.append([f"  {name}", f"{figures['count']:,}", *times])
    return rows


def _levels(stats: Json) -> list[list[str]]:
    rows = [["Levels", "tables", "segments", "size"]]
    for number, level in enumerate(stats.get("level_stats", []), 1):
        counts = [f"{level[name]:,}" for name in ("tables", "segments")]
        rows.append([f"  {number}", *counts, size(level["bytes"])])
    return rows


def _amplification(stats: Json) -> list[list[str]]:
    total, user = stats["device_write_bytes"], stats["user_bytes"]
    written = {f"  {label}": stats[name] for name, label in WRITE_CAUSES.items()}
    written["  manifest"] = max(total - sum(written.values()), 0)
    written["  total"] = total
    return [
        ["Write amplification", "written", f"for {size(user)} stored"],
        *([label, size(n), f"{n / user:.3f}" if user else "-"] for label, n in written.items()),
    ]


def render(stats: Json, before: Json | None = None, seconds: float = 0) -> list[str]:
    """With the figures of so many seconds before, it shows rates too."""
    rows, tables = _identity(stats), []
    if "puts" in stats:
        figures: Json = defaultdict(int, stats)
        rows += _summary(figures)
        if before and "puts" in before:
            rows.append(_rates(figures, before, seconds))
        tables = [_latency(figures), _levels(figures), _amplification(figures)]
    lines = [harmless(line) for line in columns(rows, left=2)]
    for table in tables:
        if len(table) > 1:
            lines += ["", *columns(table)]
    return lines
