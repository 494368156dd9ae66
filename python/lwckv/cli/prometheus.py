# SPDX-License-Identifier: BSD-3-Clause
"""A store's figures in Prometheus's text format."""

import re
from collections.abc import Iterable, Iterator

from lwckv.batching import Json

STATES = ("waiting", "recovering", "online", "read_only", "failed", "closing")
QUANTILES = {"p50": "0.5", "p99": "0.99", "p99.9": "0.999", "max": "1"}
# The daemon lists its counters first, and its gauges from this one on.
FIRST_GAUGE = "jobs_running"

_HELP = {
    "capacity_bytes": "What the store promises to hold",
    "used_bytes": "What counts towards the capacity",
    "pinned_bytes": "What only snapshots keep",
    "snapshots": "Snapshots that are held",
    "user_bytes": "Bytes of the keys and values that were written",
    "pm_hits": "Gets that were answered from PM",
    "hot_hits": "Gets that were answered from a copy of a hot record",
    "metadata_misses": "Reads of an index or a filter that was not in PM",
    "write_waits": "Writes that had to wait",
    "write_wait_us": "Time that writes have waited",
    "throttled_polls": "Polls in which the bandwidth limit held background work back",
    "device_write_bytes": "Bytes written to the bdevs, for any cause",
    "device_errors": "Commands that a bdev has failed",
    "broken_zones": "Zones that the drive has made read-only or taken offline",
    "lost_ranges": "Key ranges that jobs could not read",
}
_INFO_LABELS = ("uuid", "bdev_name", "capacity_bdev_name", "pm_path", "pm_kind", "compression")

# What follows the family's name, the labels, and the value.
Sample = tuple[str, dict[str, str], float]
# The name, the type, the help, and the samples.
Family = tuple[str, str, str, list[Sample]]


def _label(value: str) -> str:
    # The format has no escape for the other control characters.
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return re.sub("[\0-\x1f\x7f-\x9f]", "?", escaped)


def _numbers(fields: Json, kind: str) -> Iterator[Family]:
    for field, value in fields.items():
        kind = "gauge" if field == FIRST_GAUGE else kind
        if not isinstance(value, int | float) or isinstance(value, bool):
            continue
        name = re.sub("[^a-zA-Z0-9_]", "_", field)
        text = _HELP.get(field, f"The store's {name.replace('_', ' ')}")
        if name.endswith("_us"):
            name, value = name.removesuffix("_us") + "_seconds", value / 1e6
        if kind == "counter":
            name, text = name + "_total", text + ", since the open"
        yield name, kind, text, [("", {}, value)]


def _latency(operations: Json) -> Iterator[Sample]:
    for operation, figures in operations.items():
        labels = {"operation": operation}
        for field, quantile in QUANTILES.items():
            seconds = figures[field] / 1e9 if figures["count"] else float("nan")
            yield "", labels | {"quantile": quantile}, seconds
        yield "_count", labels, figures["count"]


def _families(info: Json, counters: Json) -> Iterable[Family]:
    serving = info["state"] in ("online", "read_only")
    yield "up", "gauge", "Whether the store serves reads", [("", {}, int(serving))]
    states: list[Sample] = [("", {"state": each}, int(each == info["state"])) for each in STATES]
    yield "state", "gauge", "1 for the state that the store is in", states
    labels = {name: info[name] for name in _INFO_LABELS if info.get(name)}
    yield "info", "gauge", "What the store is made of", [("", labels, 1)]
    yield from _numbers({name: info[name] for name in info if name not in counters}, "gauge")
    yield from _numbers(counters, "counter")
    levels = list(enumerate(counters.get("level_stats", []), 1))
    for field in levels[0][1] if levels else ():
        samples: list[Sample] = [("", {"level": str(at)}, level[field]) for at, level in levels]
        yield f"level_{field}", "gauge", f"The {field} of each level", samples
    if latency := list(_latency(counters.get("latency_ns", {}))):
        yield "latency_seconds", "summary", "Time that operations took, since the open", latency


def render(info: Json, counters: Json) -> list[str]:
    lines = []
    for name, kind, text, samples in _families(info, counters):
        lines += [f"# HELP lwckv_{name} {text}.", f"# TYPE lwckv_{name} {kind}"]
        for suffix, own, value in samples:
            labels = {"store": info["name"]} | own
            pairs = ",".join(f'{label}="{_label(labels[label])}"' for label in labels)
            lines.append(f"lwckv_{name}{suffix}{{{pairs}}} {str(value).replace('nan', 'NaN')}")
    return lines
