/* SPDX-License-Identifier: BSD-3-Clause */

/* One store in the simulated machine, with its model: what scenarios are made of. */

#ifndef LWCKV_TEST_SIM_TRIAL_H
#define LWCKV_TEST_SIM_TRIAL_H

#include "common/driver.h"
#include "plan/kinds.h"
#include "sim/world.h"

#define TRIAL_KEYS_MAX 20000U

/* Of all trials. */
struct trial_counts {
	struct lwckv_stats totals;
	uint64_t deeds[DEEDS];
	uint64_t recoveries;
	uint64_t advances;
	uint64_t levels_added;
	uint64_t series_tables;
	uint64_t resumes;
	uint64_t write_outages;
	uint64_t read_outages[JOB_KINDS];
	uint64_t refused_gets;
	uint64_t lost_ranges;
	uint64_t gaps;
	uint64_t stops_for_pm;
	uint64_t log_moves;
	uint64_t media_changes;
	uint64_t damaged_logs;
	uint64_t own_log_bdevs;
	uint64_t increments;
	uint64_t sampled_estimates;
	uint64_t growths;
	uint64_t growths_cut_short;
	uint64_t clocks_set_back;
};

struct trial {
	uint64_t seed;
	struct lwckv_store_opts opts;
	const char *pm_path;
	struct lwckv_options options;
	struct lwckv_store *store;
	struct driver driver;
	/* The last version that a flush has put on the device. */
	uint64_t flushed;
	/* Since the last recovery, it was open without PM. */
	bool lacked_pm;
	bool huge_keys;
	/* Of the store's last bdev, when it is created. */
	uint32_t hidden_zones;
	/* A version that was bookmarked, or 0. */
	uint64_t bookmark;
	/* Damage was done, so reads may fail from now on. */
	bool damaged;
	/* The last recovery came as far as its mishap. */
	bool reached;
	struct trial_counts counts;
};

extern struct trial g_trial;

/* Whether the seed's store lives in PM alone. */
static inline bool
trial_is_alone(void)
{
	return !WORLD_IS_LARGE && (g_trial.seed % 13 == 6 || g_trial.seed % 13 == 8);
}

/* Every other 8 seeds, which have each kind of machine, keep a log on a bdev. */
static inline bool
trial_is_logged(void)
{
	return !trial_is_alone() && (g_trial.seed - 1) / (WORLD_IS_LARGE ? 1 : 8) % 2 == 1;
}

/* With the store closed: gives it a PM file, or else a buffer of this size. */
void trial_use_pm(bool pm, uint64_t buffer_bytes);

/* Makes a machine, and a store on it. */
void trial_begin(uint64_t seed, uint32_t keys_max);
void trial_end(void);

/* A callback; the wait for it, given what the call has returned; and its result. */
void trial_done(void *arg, int rc, const struct lwckv_result *result);
int trial_wait(int rc);
const struct lwckv_result *trial_result(void);

/* A crash or a fault has come since the last restart. */
bool trial_disturbed(void);

int trial_open(void);
int trial_close(bool flush);
int trial_flush(void);
int trial_sync(void);

/* With nothing in flight: moves the version far ahead. A mishap may come in the way. */
void trial_advance_version(void);

/* Runs operations, until that many are done or a crash or a failed write stops them. */
void trial_work(uint32_t ops);

/* Crashes if that has not happened yet, and starts the machine again with the store closed. */
void trial_restart(void);

/*
 * Opens the store, with a mishap at that event. It must hold a prefix of the writes, with batches
 * whole and all that was promised. The model is taken back to that. Returns false if the mishap
 * came in the way.
 */
bool trial_try_recovery(enum mishap mishap, uint32_t event);

/* Restarts and tries that until it succeeds. More mishaps may follow the first. */
void trial_recover(enum mishap mishap, uint32_t event);

/* One that does no damage. */
enum mishap trial_any_mishap(void);

/* After a restart: saves the machine and the model, or goes back to that. No write comes between.
 */
void trial_copy(bool save);

void trial_await_jobs(void);

/*
 * After faults that have passed: waits until the store takes writes, and checks it like a recovered
 * one. Returns false if a mishap came in the way.
 */
bool trial_resume(void);

int trial_compact(const struct lwckv_scan_opts *opts);

/* The zone is one of the drive's. */
void trial_give_up(uint32_t zone);

/* The key must be right, or be refused. Returns which. */
bool trial_check_key(uint32_t index);

/* After a close and an open: the model goes on from the store's version. */
void trial_adopt_version(void);

/* Each key must be right, or be an error in a range that verify names. Returns the errors. */
uint32_t trial_check_damage(void);

/* Deletes the first range that a verify names, which must be there and unreadable. */
void trial_delete_damage(void);

/* Verifies, scans and gets, and accepts any result. */
void trial_read_blindly(void);

/* Each key must hold what it did at some moment since the last flush. */
void trial_check_salvage(void);

#endif
