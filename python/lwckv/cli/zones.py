# SPDX-License-Identifier: BSD-3-Clause
"""A map of the zones of each drive."""

import math

from lwckv.batching import Json

from .terminal import columns, share, size

WIDTH = 64
ROWS_MAX = 16
# A cell that stands for several zones shows the first of these that any of them is in.
_MARKS = {"broken": "X", "manifest": "M", "log": "L", "open": "o", "resetting": "r"}
_STATES = ("manifest", "log", "open", "full", "resetting", "empty", "broken")
_SIZES = ("capacity_bytes", "written_bytes", "live_bytes", "value_bytes")
LEGEND = ". empty  0-9 tenths live  o open  M manifest  L log  r resetting  X broken"


def _total(zones: list[Json], field: str) -> int:
    return sum(zone[field] for zone in zones)


def _cell(zones: list[Json]) -> str:
    states = {zone["state"] for zone in zones}
    for state, mark in _MARKS.items():
        if state in states:
            return mark
    if states == {"empty"}:
        return "."
    return str(min(10 * _total(zones, "live_bytes") // (_total(zones, "capacity_bytes") or 1), 9))


def _device(name: str, zones: list[Json]) -> list[str]:
    group = math.ceil(len(zones) / (WIDTH * ROWS_MAX))
    scale = f", {group} to a cell" if group > 1 else ""
    lines = [f"{name}: {len(zones):,} zones{scale}"]
    for first in range(0, len(zones), WIDTH * group):
        row = zones[first : first + WIDTH * group]
        cells = "".join(_cell(row[at : at + group]) for at in range(0, len(row), group))
        lines.append(f"{row[0]['index']:>7} {cells}")
    table = [["State", "zones", "capacity", "written", "live", "values", "live share"]]
    for state in _STATES:
        if some := [zone for zone in zones if zone["state"] == state]:
            sizes = [size(_total(some, field)) for field in _SIZES]
            live = share(_total(some, "live_bytes"), _total(some, "written_bytes"))
            table.append([state, f"{len(some):,}", *sizes, live])
    return [*lines, "", *columns(table), ""]


def render(info: Json, zones: list[Json]) -> list[str]:
    lines = []
    for device, field in enumerate(("bdev_name", "capacity_bdev_name", "log_bdev_name")):
        if own := [zone for zone in zones if zone["device"] == device]:
            lines += _device(info.get(field) or "PM", own)
    return [*lines, LEGEND] if lines else ["The store has no zones"]
