/* SPDX-License-Identifier: BSD-3-Clause */

/* sim FIRST_SEED COUNT [PROCESSES]. A seed replays its run exactly. */

#include "sim/scenario.h"

#include "spdk/log.h"
#include "spdk/util.h"

#include <sys/prctl.h>
#include <sys/wait.h>

static const char *const g_mishap_names[MISHAPS] = {
	[POWER_LOSS] = "power losses",
	[PROCESS_CRASH] = "process crashes",
	[READ_ERROR] = "read errors",
	[WRITE_ERROR] = "write errors",
	[FLUSH_ERROR] = "flush errors",
	[RESET_ERROR] = "reset errors",
	[ZONE_COMMAND_ERROR] = "zone finish and report errors",
	[STRAY_APPEND] = "zone appends gone astray",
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
		if (!WORLD_IS_LARGE) {
			scenario_policies(seed);
			scenario_windows(seed);
			scenario_shapes(seed);
			scenario_sweep(seed);
		}
	}
	memcpy(g_trial.counts.deeds, g_trial.driver.deeds, sizeof(g_trial.counts.deeds));
	add_up(tally->mishaps, g_world.mishaps, sizeof(tally->mishaps));
	add_up(&tally->counts, &g_trial.counts, sizeof(tally->counts));
}

static bool
report_one(const char *name, uint64_t count)
{
	printf("%12" PRIu64 " %s\n", count, name);
	return count > 0;
}

#define TOTAL(field, name) \
	{ \
		name, offsetof(struct trial_counts, totals.field) \
	}
#define COUNT(field, name) \
	{ \
		name, offsetof(struct trial_counts, field) \
	}

static const struct {
	const char *name;
	size_t offset;
} g_counts[] = {
	COUNT(recoveries, "recoveries checked"),
	COUNT(advances, "versions advanced"),
	COUNT(resumes, "stores that took writes again by themselves"),
	COUNT(write_outages, "outages of writes"),
	COUNT(read_outages[JOB_FLUSH], "outages of reads during a flush"),
	COUNT(read_outages[JOB_PUSH_DOWN], "during a push-down"),
	COUNT(read_outages[JOB_REWRITE], "during a rewrite"),
	COUNT(read_outages[JOB_WEIGHT_MERGE], "during a weight merge"),
	COUNT(read_outages[JOB_CLEAN], "during a cleaning"),
	COUNT(read_outages[JOB_DIRECT], "during a write of large values"),
	COUNT(read_outages[JOB_SURVEY], "during a survey"),
	COUNT(read_outages[JOB_COLLECT], "during a collection"),
	COUNT(read_outages[JOB_DROP_VALUES], "during the drop of a value table"),
	COUNT(read_outages[JOB_PURGE], "during a purge"),
	COUNT(read_outages[JOB_LAZY_COPY], "during a lazy copy"),
	TOTAL(seals, "seals"),
	TOTAL(pmtable_merges, "zero-copy merges"),
	TOTAL(filters_ored, "of them with ORed filters"),
	TOTAL(lazy_copies, "lazy copies"),
	TOTAL(partition_splits, "partition splits"),
	TOTAL(partition_joins, "partition joins"),
	TOTAL(hot_hits, "gets from hot copies"),
	TOTAL(block_hits, "data blocks read from PM"),
	TOTAL(void_hits, "voids that scans came to"),
	TOTAL(hot_kept, "hot copies kept by flushes"),
	TOTAL(worker_slices, "slices on workers"),
	TOTAL(weight_merges, "weight merges"),
	TOTAL(flushes, "flushes"),
	COUNT(levels_added, "crashes as a level was added"),
	COUNT(series_tables, "tables made for keys in order"),
	TOTAL(push_downs, "push-downs"),
	TOTAL(balances, "balances"),
	TOTAL(rewrites, "rewrites"),
	TOTAL(divisions, "divisions"),
	TOTAL(joins, "joins"),
	TOTAL(cleanings, "cleanings"),
	TOTAL(values_direct, "large values on the direct path"),
	TOTAL(values_staged, "large values staged in PM"),
	TOTAL(zero_copy_bytes, "bytes of them that were not copied"),
	TOTAL(collections, "value tables dropped"),
	TOTAL(collected_values, "values moved by collection"),
	TOTAL(range_deletes, "range deletes"),
	TOTAL(purges, "purges"),
	TOTAL(throttled_polls, "turns that jobs were held back for"),
	TOTAL(snapshots_expired, "snapshots expired"),
	TOTAL(checks_failed, "checks failed"),
	COUNT(deeds[DEED_CHECK_PASSED], "checks passed"),
	COUNT(deeds[DEED_SNAPSHOT_READ], "reads at snapshots"),
	COUNT(deeds[DEED_PARTIAL_READ], "partial reads"),
	COUNT(deeds[DEED_REVERSE_SCAN], "reverse scans"),
	COUNT(deeds[DEED_MULTI_GET], "multi-gets"),
	COUNT(deeds[DEED_ITERATOR_PAGE], "pages of iterators"),
	COUNT(deeds[DEED_COMPACTION], "compactions asked for"),
	COUNT(deeds[DEED_ADD], "adds to counters"),
	COUNT(deeds[DEED_EXPIRE], "changes of a lifetime"),
	COUNT(deeds[DEED_EXPIRED_READ], "gets of expired records"),
	TOTAL(expired_segments, "expired segments dropped unread"),
	COUNT(clocks_set_back, "clocks set back"),
	TOTAL(quota_refusals, "writes refused for a quota"),
	COUNT(sampled_estimates, "estimates from a sample"),
	COUNT(increments, "copies brought up to date from a bookmark"),
	COUNT(growths, "stores grown"),
	COUNT(growths_cut_short, "crashes during growth"),
	TOTAL(manifest_zones, "zones that manifests had grown into"),
	TOTAL(capacity_write_bytes, "bytes written to capacity bdevs"),
	TOTAL(log_syncs, "syncs of logs"),
	COUNT(own_log_bdevs, "stores with a bdev for the log"),
	COUNT(log_moves, "moves between PM and a log"),
	COUNT(media_changes, "opens with another buffer"),
	COUNT(damaged_logs, "damaged logs"),
	COUNT(lost_ranges, "lost ranges"),
	COUNT(gaps, "gaps that scans went past"),
	COUNT(refused_gets, "gets refused for damage"),
	COUNT(stops_for_pm, "stores stopped by damage to PM"),
};

/* Returns whether everything has happened that the machine is for. */
static bool
report(const struct tally *tally)
{
	uint64_t faults = 0;
	bool all = true;

	for (enum mishap mishap = POWER_LOSS; mishap < MISHAPS; mishap++) {
		all &= report_one(g_mishap_names[mishap], tally->mishaps[mishap]);
		faults += mishap >= READ_ERROR && mishap < NO_MEMORY ? tally->mishaps[mishap] : 0;
	}
	for (size_t i = 0; i < SPDK_COUNTOF(g_counts); i++) {
		all &= report_one(
			g_counts[i].name,
			*(const uint64_t *)((const char *)&tally->counts + g_counts[i].offset));
	}
	if (WORLD_IS_LARGE) {
		all = report_one("values of 16 MiB", tally->counts.deeds[DEED_LONGEST_VALUE]);
	}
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
			prctl(PR_SET_PDEATHSIG, SIGKILL);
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
