# SPDX-License-Identifier: BSD-3-Clause
"""How large each stage's store is, given the records of the base."""

from dataclasses import dataclass

import plan
from plan import Stage
from results import Settings

MIB = 1 << 20

# PM and the device keep these proportions to the records, down to the smallest store.
FULL_RECORDS, QUICK_RECORDS = 6_000_000, 1_000_000
FULL_PM_MIB, LEAST_PM_MIB = 512, 16
FULL_DEVICE_MIB, LEAST_DEVICE_MIB = 16 << 10, 256


@dataclass(frozen=True)
class Sizes:
    records: int
    pm_mib: int
    device_mib: int


def _proportional(records: int, for_pm: int, for_device: int) -> Sizes:
    """With the PM that a base of `for_pm` records has, and the device of one of `for_device`."""
    return Sizes(
        max(records, 1),
        max(FULL_PM_MIB * for_pm // FULL_RECORDS, LEAST_PM_MIB),
        max(FULL_DEVICE_MIB * for_device // FULL_RECORDS, LEAST_DEVICE_MIB),
    )


def sizes_of(stage: Stage, settings: Settings, free_bytes: int) -> Sizes:
    base, record_bytes = settings.records, plan.KEY_BYTES + stage.value_bytes
    if load := stage.load:
        records = load.buffer_mib * MIB * load.buffers // record_bytes
        return Sizes(records, load.buffer_mib, load.drive_mib)
    if stage in (plan.TENTH, plan.TENFOLD):
        # The tenfold store may take three quarters of the free space.
        fitting = free_bytes // MIB * 3 // 4 * FULL_RECORDS // FULL_DEVICE_MIB
        tenth = max(min(base, fitting // 10), 1)
        records = tenth * (10 if stage == plan.TENFOLD else 1)
        return _proportional(records, tenth, records)
    if stage.most_records:
        records = min(base, stage.most_records)
        if stage.fill == plan.FILL_BUFFER:
            # These records must fit in the buffer, so it shrinks only as they do.
            base = FULL_RECORDS * records // stage.most_records
        return _proportional(records, base, base)
    share = stage.share * (stage.quick_share if settings.quick else 1)
    loaded_bytes = base * (plan.KEY_BYTES + plan.VALUE_BYTES) * share
    return _proportional(round(loaded_bytes / record_bytes), base, base)
