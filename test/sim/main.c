/* SPDX-License-Identifier: BSD-3-Clause */

/* sim FIRST_SEED COUNT [PROCESSES]. A seed replays its run exactly. */

#include "sim/scenario.h"

#include "spdk/log.h"
#include "spdk/util.h"

#include <sys/wait.h>

static const char *const g_mishap_names[MISHAPS] = {
	[POWER_LOSS] = "power losses",
	[PROCESS_CRASH] = "process crashes",
	[READ_ERROR] = "read errors",
	[WRITE_ERROR] = "write errors",
	[FLUSH_ERROR] = "flush errors",
	[RESET_ERROR] = "reset errors",
	[ZONE_COMMAND_ERROR] = "zone finish and report errors",
	[SYNC_ERROR] = "sync errors",
	[HOT_REMOVAL] = "hot removals",
	[ZONE_FINISHED] = "zones finished under a write",
	[ZONE_READ_ONLY] = "zones gone read-only",
	[LOST_WRITE] = "lost writes",
	[MISDIRECTED_WRITE] = "misdirected writes",
	[NO_MEMORY] = "submissions turned away",
	[APPENDS_REORDERED] = "zone appends overtaken",
	[DEVICE_BIT_FLIP] = "bits flipped on the device",
	[DEVICE_BLOCK_OVERWRITTEN] = "pages overwritten on the device",
	[DEVICE_BLOCK_UNREADABLE] = "pages made unreadable",
	[ZONE_OFFLINE] = "zones gone offline",
	[INDEX_DAMAGED] = "stores with damaged indexes",
	[SUPERBLOCK_DAMAGED] = "stores with damaged superblocks",
	[PM_BIT_FLIP] = "bits flipped in PM",
	[PM_LOST] = "PM files lost",
};

/* Shared by the processes. */
struct tally {
	uint64_t next_seed;
	uint64_t mishaps[MISHAPS];
	struct trial_counts counts;
};

static void
name_the_seed(int signal)
{
	// NOLINTNEXTLINE: the program is about to end
	dprintf(STDERR_FILENO, "To replay this: sim %" PRIu64 " 1\n", g_trial.seed);
}

static void
add_up(void *to, const void *from, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
		__atomic_fetch_add((uint64_t *)to + i, ((const uint64_t *)from)[i],
				   __ATOMIC_RELAXED);
	}
}

static void
run_seeds(struct tally *tally, uint64_t end)
{
	for (uint64_t seed;
	     (seed = __atomic_fetch_add(&tally->next_seed, 1, __ATOMIC_RELAXED)) < end;) {
		scenario_life(seed);
		scenario_sweep(seed);
	}
	add_up(tally->mishaps, g_world.mishaps, sizeof(tally->mishaps));
	add_up(&tally->counts, &g_trial.counts, sizeof(tally->counts));
}

static bool
report_one(const char *name, uint64_t count)
{
	printf("%12" PRIu64 " %s\n", count, name);
	return count > 0;
}

/* Returns whether everything has happened. */
static bool
report(const struct tally *tally)
{
	const struct trial_counts *counts = &tally->counts;
	uint64_t faults = 0;
	bool all = true;

	for (enum mishap mishap = POWER_LOSS; mishap < MISHAPS; mishap++) {
		all &= report_one(g_mishap_names[mishap], tally->mishaps[mishap]);
		faults += mishap >= READ_ERROR && mishap < NO_MEMORY ? tally->mishaps[mishap] : 0;
	}
	all &= report_one("recoveries checked", counts->recoveries);
	all &= report_one("seals", counts->totals.seals);
	all &= report_one("zero-copy merges", counts->totals.pmtable_merges);
	all &= report_one("of them with ORed filters", counts->totals.filters_ored);
	all &= report_one("lazy copies", counts->totals.lazy_copies);
	all &= report_one("partition splits", counts->totals.partition_splits);
	all &= report_one("partition joins", counts->totals.partition_joins);
	all &= report_one("gets from hot copies", counts->totals.hot_hits);
	all &= report_one("hot copies kept by flushes", counts->totals.hot_kept);
	all &= report_one("slices on workers", counts->totals.worker_slices);
	all &= report_one("weight merges", counts->totals.weight_merges);
	all &= report_one("flushes", counts->totals.flushes);
	all &= report_one("push-downs", counts->totals.push_downs);
	all &= report_one("balances", counts->totals.balances);
	all &= report_one("rewrites", counts->totals.rewrites);
	all &= report_one("divisions", counts->totals.divisions);
	all &= report_one("joins", counts->totals.joins);
	all &= report_one("cleanings", counts->totals.cleanings);
	all &= report_one("zones that manifests had grown into", counts->totals.manifest_zones);
	all &= report_one("bytes written to capacity bdevs", counts->totals.capacity_write_bytes);
	all &= report_one("lost ranges", counts->lost_ranges);
	all &= report_one("gets refused for damage", counts->refused_gets);
	all &= report_one("stores stopped by damage to PM", counts->stops_for_pm);
	report_one("crash points in all",
		   tally->mishaps[POWER_LOSS] + tally->mishaps[PROCESS_CRASH]);
	report_one("faults injected into I/O in all", faults);
	return all;
}

int
main(int argc, char **argv)
{
	REQUIRE(argc == 3 || argc == 4, "usage: sim FIRST_SEED COUNT [PROCESSES]");

	uint64_t first = strtoull(argv[1], NULL, 0), count = strtoull(argv[2], NULL, 0);
	uint64_t processes = argc == 4 ? strtoull(argv[3], NULL, 0) : 1;
	struct tally *tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	REQUIRE(tally != MAP_FAILED, "out of memory");
	tally->next_seed = first;
	spdk_log_set_print_level(SPDK_LOG_DISABLED);
	spdk_log_set_level(SPDK_LOG_DISABLED);
	signal(SIGABRT, name_the_seed);
	for (uint64_t i = 1; i < processes; i++) {
		if (fork() == 0) {
			run_seeds(tally, first + count);
			return 0;
		}
	}
	run_seeds(tally, first + count);
	for (int status; wait(&status) > 0;) {
		if (status != 0) {
			return 1;
		}
	}
	/* A replay of one seed need not meet everything. */
	if (!report(tally) && count > 1) {
		fprintf(stderr, "Something never happened: run more seeds.\n");
		return 2;
	}
	printf("%" PRIu64 " passed, 0 failed\n", count);
	return 0;
}
