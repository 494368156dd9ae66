/* SPDX-License-Identifier: BSD-3-Clause */

/* What one seed runs. */

#ifndef LWCKV_TEST_SIM_SCENARIO_H
#define LWCKV_TEST_SIM_SCENARIO_H

#include "sim/trial.h"

/* A store's life: many crashes and faults, and then one of the endings. */
void scenario_life(uint64_t seed);

/* Crashes in a row, and damage to one kind of thing at a time. */
void scenario_windows(uint64_t seed);

/* Crashes while the shape changes: for keys in order, for more data, and for deleted keys. */
void scenario_shapes(uint64_t seed);

/* Crashes among lifetimes, prefix policies, bookmarks and growth. */
void scenario_policies(uint64_t seed);

/* With nothing in flight. A mishap may come in the way of the first. The second brings a copy from
 * the bookmark up to date, which must then equal the store; it returns false if that is gone. */
void scenario_bookmark(void);
bool scenario_check_changes(void);

/* With nothing in flight: an estimate of a range must be near the truth. */
void scenario_check_estimate(void);

/* A quota on all keys that no write reaches, so that writes are held now and then, in order. */
void scenario_watch_usage(void);

/* A store that gets plain writes of this mean size, and keeps those from 2 KiB in value tables. */
void scenario_begin_plainly(uint64_t seed, uint32_t keys, uint32_t value_bytes);

/* Lets enough time pass for the store to count as idle, and for its jobs then. */
void scenario_idle(void);

/* A short workload with a mishap at each of its events, and at each of the recovery's after it. */
void scenario_sweep(uint64_t seed);

/* Part of a life: outages of the drive, during each kind of job. */
void scenario_outages(void);

/* For a store with a log: turns durable_on_device on or off, which may move that; the rest. */
void scenario_move_log(void);
void scenario_log_windows(uint64_t seed);

/* Mixed operations, in a pattern that suits the seed. */
void scenario_work(uint32_t ops);

/* Endings, which do lasting damage. */
void ending_lose_pm(void);
void ending_damage_device(void);
void ending_damage_pm(void);
void ending_damage_log(void);

#endif
