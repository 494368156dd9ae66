# SPDX-License-Identifier: BSD-3-Clause
"""Sets each row's figures against its target, and writes them as Markdown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import plan
from results import Figure, Results, best
from rows import ROWS, Row, Target

NAMES = {
    plan.LEVELED: "RocksDB leveled",
    plan.UNIVERSAL: "RocksDB universal",
    plan.BLOB: "RocksDB blob",
    "leveldb": "LevelDB",
    "lmdb": "LMDB",
    "lwckv": "lwckv",
}


def _divide(top: Figure | None, bottom: Figure | None) -> float | None:
    return top.median / bottom.median if top and bottom and bottom.median > 0 else None


@dataclass(frozen=True)
class Outcome:
    row: Row
    figures: dict[str, Figure]
    rocksdb: Figure | None
    fio: Figure | None
    # As in Target. Above 1, `times` is in lwckv's favour, whichever way the metric runs.
    times: float | None
    of_fio: float | None
    of_own: float | None

    @property
    def met(self) -> bool | None:
        """None without a target, or while a figure that would decide is missing."""
        target, ours = self.row.target, self.figures.get("lwckv")
        floors = (
            (self.times, target.times),
            (self.of_fio, target.of_fio),
            (self.of_own, target.of_own.share if target.of_own else None),
            (ours.median if ours else None, target.at_least),
        )
        verdicts = [None if seen is None else seen >= least for seen, least in floors if least]
        if target.at_most:
            verdicts.append(ours.median <= target.at_most if ours else None)
        if target.either in verdicts:
            return target.either
        return None if None in verdicts or not verdicts else not target.either


def _outcome(results: Results, row: Row) -> Outcome:
    found = results.figures(row.stage, row.job, tuple(NAMES), row.metric)
    figures = {figure.samples[0].engine: figure for figure in found}
    ours = figures.get("lwckv")
    rocksdb = best([figures[engine] for engine in plan.ROCKSDB if engine in figures])
    times = _divide(rocksdb, ours) if row.metric.lower_is_better else _divide(ours, rocksdb)
    fio = (
        results.figure(plan.BASE, row.fio_job, "fio", row.fio_metric) if row.target.of_fio else None
    )
    of_fio = _divide(results.figure(row.stage, row.job, "lwckv", row.fio_metric), fio)
    own = row.target.of_own
    baseline = results.figure(own.stage, own.job, "lwckv", row.metric) if own else None
    return Outcome(row, figures, rocksdb, fio, times, of_fio, _divide(ours, baseline))


def outcomes(results: Results) -> list[Outcome]:
    return [found for row in ROWS if (found := _outcome(results, row)).figures]


def number(value: float) -> str:
    if value >= 100:
        return f"{float(f'{value:.3g}'):,.0f}"
    return f"{value:.4g}" if value < 2 else f"{value:.3g}"


def _figure(figure: Figure | None) -> str:
    return number(figure.median) + figure.metric.unit if figure else ""


def _target(target: Target) -> str:
    parts = [
        target.times and ("above RocksDB" if target.times == 1 else f"{target.times:g} ×"),
        target.of_fio and f"{target.of_fio:.0%} of fio",
        target.at_most and f"at most {target.at_most:g}",
        target.at_least and f"at least {target.at_least:g}",
        target.of_own and f"{target.of_own.share:.0%} of {target.of_own.words}",
    ]
    return (", or " if target.either else ", and ").join(part for part in parts if part)


def _title(outcome: Outcome) -> str:
    sample = list(outcome.figures.values())[-1].samples[-1]
    rate = f" at {number(sample.result['rate'])}/s" if "rate" in sample.result else ""
    records = "" if outcome.row.stage == plan.BASE else f" ({sample.records:,} records)"
    return outcome.row.title + rate + records


def _rocksdb(outcome: Outcome) -> str:
    if outcome.rocksdb is None:
        return ""
    sample = outcome.rocksdb.samples[-1]
    threads = sample.result["iodepth"]
    way = sample.way or f"{threads} thread{'s' * (threads > 1)}"
    return f"{_figure(outcome.rocksdb)} ({NAMES[sample.engine].split()[-1]}, {way})"


def _summary(outcome: Outcome) -> list[str]:
    own = outcome.row.target.of_own
    of_lmdb = _divide(outcome.figures.get("lwckv"), outcome.figures.get("lmdb"))
    ratios = [
        outcome.times and f"{outcome.times:.2f} ×",
        outcome.of_fio and f"{outcome.of_fio:.0%} of fio",
        of_lmdb and f"{of_lmdb:.0%} of LMDB",
        own and outcome.of_own and f"{outcome.of_own:.0%} of {own.words}",
    ]
    return [
        _title(outcome),
        _figure(outcome.figures.get("lwckv")),
        _rocksdb(outcome),
        _figure(outcome.fio),
        "; ".join(ratio for ratio in ratios if ratio),
        _target(outcome.row.target),
        {True: "yes", False: "**no**", None: ""}[outcome.met],
    ]


def _spread(figure: Figure | None) -> str:
    if figure is None or len(values := figure.values) == 1:
        return _figure(figure)
    return (
        f"{_figure(figure)} ({number(min(values))} to {number(max(values))}, {len(values)} rounds)"
    )


def _markdown(heads: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    for cells in heads, ["---"] * len(heads), *rows:
        yield f"| {' | '.join(cells)} |"


def summary(results: Results) -> str:
    heads = ["Row", "lwckv", "RocksDB's best", "fio", "Ratio", "Target", "Met"]
    return "\n".join(_markdown(heads, map(_summary, outcomes(results))))


def write(results: Results) -> None:
    settings = results.settings
    details = (
        [
            _title(found),
            *(_spread(found.figures.get(engine)) for engine in NAMES),
            _spread(found.fio),
        ]
        for found in outcomes(results)
    )
    lines = [
        "# lwckv and its peers",
        "",
        f"Medians, with {settings.records:,} records of {plan.KEY_BYTES} + {plan.VALUE_BYTES} bytes"
        f" and depth {plan.DEPTH} unless stated, on the cores {settings.core_mask}.",
        f"A timed job ran for {settings.seconds:g} s."
        f" The disk is that of `{settings.dir}`, and PM is in `{settings.pm_dir}`.",
        "A ratio above 1 is in lwckv's favour.",
        *["This is a quick run: RocksDB's best is that of the modes below."] * settings.quick,
        "",
        summary(results),
        "",
        "## Each engine",
        "",
        "LevelDB and LMDB have no direct I/O, so they have the page cache.",
        "",
        *_markdown(["Row", *NAMES.values(), "fio"], details),
    ]
    (results.folder / "table.md").write_text("\n".join(lines) + "\n")
