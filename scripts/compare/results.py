# SPDX-License-Identifier: BSD-3-Clause
"""A folder of results. Each job is a line of raw.jsonl, from the moment that its run has ended."""

import json
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from plan import Job, Metric, Stage


class CompareError(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    """What must be the same for figures to be compared."""

    records: int
    seconds: float
    quick: bool
    core_mask: str
    dir: str
    pm_dir: str


@dataclass(frozen=True)
class Sample:
    # When the comparison that made it began.
    started: str
    round: int
    stage: str
    engine: str
    job: str
    # A peer's way to keep the job's operations in flight.
    way: str
    records: int
    command: list[str]
    result: dict[str, Any]

    def has(self, metric: Metric) -> bool:
        return self.result.get(metric.path[0]) is not None

    def value(self, metric: Metric) -> float:
        found: Any = self.result
        for key in metric.path:
            found = found[key]
        return float(found)


@dataclass(frozen=True)
class Figure:
    samples: list[Sample]
    metric: Metric

    @property
    def values(self) -> list[float]:
        return [sample.value(self.metric) for sample in self.samples]

    @property
    def median(self) -> float:
        return statistics.median(self.values)


def best(figures: list[Figure]) -> Figure | None:
    def merit(figure: Figure) -> float:
        return -figure.median if figure.metric.lower_is_better else figure.median

    return max(figures, key=merit, default=None)


class Results:
    def __init__(self, folder: Path, settings: Settings | None = None) -> None:
        """Without settings, the folder must hold results already."""
        self.folder = folder
        self._raw = folder / "raw.jsonl"
        path = folder / "settings.json"
        if not path.exists():
            if settings is None:
                raise CompareError(f"'{folder}' holds no results")
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(settings), indent=2) + "\n")
        self.settings = Settings(**json.loads(path.read_text()))
        for name, wanted in asdict(settings or self.settings).items():
            if (found := getattr(self.settings, name)) != wanted:
                raise CompareError(
                    f"'{folder}' holds results with {name} {found}, not {wanted}: use another"
                )
        lines = self._raw.read_text().splitlines() if self._raw.exists() else []
        self.samples = [Sample(**json.loads(line)) for line in lines]

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        with open(self._raw, "a") as file:
            file.write(json.dumps(asdict(sample)) + "\n")

    def figure(self, stage: Stage, job: Job, engine: str, metric: Metric) -> Figure | None:
        """In the engine's best way, and from the last comparison that ran the job on it."""
        key = stage.name, job.name, engine
        samples = [s for s in self.samples if (s.stage, s.job, s.engine) == key]
        ways = defaultdict(list)
        for sample in samples:
            if sample.started == samples[-1].started and sample.has(metric):
                ways[sample.way].append(sample)
        return best([Figure(way, metric) for way in ways.values()])

    def figures(
        self, stage: Stage, job: Job, engines: tuple[str, ...], metric: Metric
    ) -> list[Figure]:
        return [found for engine in engines if (found := self.figure(stage, job, engine, metric))]
