# SPDX-License-Identifier: BSD-3-Clause
"""Draws the ratios to RocksDB, the long write jobs second by second, and loads of growing size."""

from pathlib import Path

import plan
from matplotlib.figure import Figure  # type: ignore[import-not-found]
from results import Results
from table import NAMES, Outcome, outcomes

PALETTE = "#e69f00", "#cc79a7", "#d55e00", "#999999", "#009e73", "#0072b2"
COLORS = dict(zip(NAMES, PALETTE, strict=True))
LONG_WRITES = "fill", "overwrite", "queue", "timeseries"


def _title(outcome: Outcome) -> str:
    return outcome.row.title.replace("`", "")


def _label(outcome: Outcome) -> str:
    label, target = f"{outcome.times:.2f}", outcome.row.target.of_fio
    if outcome.of_fio and target:
        label += f" ({outcome.of_fio:.0%} of fio; target {target:.0%})"
    return label


def _ratios(found: list[Outcome], path: Path) -> None:
    picture = Figure(figsize=(11, 1.5 + 0.3 * len(found)), layout="constrained")
    axes = picture.subplots()
    ratios = [outcome.times or 1 for outcome in found]
    colors = [COLORS[plan.BLOB if outcome.met is False else "lwckv"] for outcome in found]
    axes.barh(list(map(_title, found)), [r - 1 for r in ratios], left=1, color=colors)
    for y, (outcome, ratio) in enumerate(zip(found, ratios, strict=True)):
        end = max(ratio, outcome.row.target.times or 1)
        axes.annotate(_label(outcome), (end, y), (4, 0), textcoords="offset points", va="center")
    targets = [(o.row.target.times, y) for y, o in enumerate(found) if o.row.target.times]
    axes.plot([x for x, _ in targets], [y for _, y in targets], "k|", markersize=14)
    axes.axvline(1, color="black", linewidth=0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.set_xlabel("Times as good as RocksDB's best. Ticks are targets; red rows miss theirs.")
    picture.savefig(path)


def _timelines(found: list[Outcome], path: Path) -> None:
    picture = Figure(figsize=(9, 3 * len(found)), layout="constrained")
    for axes, outcome in zip(picture.subplots(len(found), squeeze=False)[:, 0], found, strict=True):
        for engine, figure in outcome.figures.items():
            rates = [rate / 1000 for rate in figure.samples[-1].result["per_second"]]
            axes.plot(
                range(1, len(rates) + 1), rates, ".-", color=COLORS[engine], label=NAMES[engine]
            )
        axes.set(
            title=f"{_title(outcome)}: the last round",
            xlabel="Seconds",
            ylabel="Thousand operations a second",
        )
        axes.set_ylim(bottom=0)
        axes.legend()
    picture.savefig(path)


def _growth(results: Results, path: Path) -> None:
    picture = Figure(figsize=(9, 6), layout="constrained")
    amplification, rate = picture.subplots(2, sharex=True)
    for axes, metric in (amplification, plan.WRITE_AMP), (rate, plan.BANDWIDTH):
        for engine, name in NAMES.items():
            points = {
                buffers * plan.GROWTH_BUFFER_MIB: figure.median
                for buffers, stage in plan.GROWTH.items()
                if (figure := results.figure(stage, stage.fill, engine, metric))
            }
            if points:
                axes.plot(
                    list(points), list(points.values()), "o-", color=COLORS[engine], label=name
                )
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    amplification.set(
        title=f"fillrandom, with a buffer of {plan.GROWTH_BUFFER_MIB} MiB",
        ylabel="Write amplification",
    )
    amplification.legend()
    rate.set(xlabel="MiB of keys and values", ylabel="MiB a second")
    rate.set_xscale("log", base=2)
    rate.xaxis.set_major_formatter("{x:,g}")
    picture.savefig(path)


def write(results: Results) -> None:
    found = outcomes(results)
    if compared := [outcome for outcome in found if outcome.times]:
        _ratios(compared, results.folder / "ratios.png")
    if writes := [outcome for outcome in found if outcome.row.name in LONG_WRITES]:
        _timelines(writes, results.folder / "writes.png")
    if any(outcome.row.stage in plan.GROWTH.values() for outcome in found):
        _growth(results, results.folder / "sizes.png")
