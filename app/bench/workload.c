/* SPDX-License-Identifier: BSD-3-Clause */

#include "workload.h"

#include "mixgraph.h"

#include "spdk/util.h"

static const struct workload g_workloads[] = {
	{"fillseq", OP_PUT, ORDER_RISING, .sweeps = true},
	{"fillreverse", OP_PUT, ORDER_FALLING, .sweeps = true},
	{"fillseries", OP_PUT, ORDER_SERIES, .sweeps = true},
	{"fillrandom", OP_PUT, ORDER_NUMBERED, .sweeps = true},
	{"overwrite", OP_PUT},
	{"readrandom", OP_GET},
	{"readmissing", OP_GET_MISSING},
	{"scan", OP_SCAN},
	{"scanfirst", OP_SCAN, ORDER_FIRST},
	{"readwhilewriting", OP_GET, .has_writer = true},
	{"deleteseq", OP_DELETE, ORDER_RISING, .sweeps = true},
	{"deleterandom", OP_DELETE, ORDER_SHUFFLED},
	{"fillqueue", OP_PUT, ORDER_QUEUE, .sweeps = true},
	{"queue", OP_PUT, ORDER_QUEUE},
	{"timeseries", OP_PUT, ORDER_TIMESERIES, .other_percent = 5, .other_type = OP_SCAN,
	 .scans_vary = true},
	{"addhot", OP_ADD, ORDER_HOT},
	{"puthot", OP_PUT, ORDER_HOT},
	{"mixgraph", OP_GET, ORDER_MIXGRAPH},
	{"ycsb-a", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 50, OP_PUT},
	{"ycsb-b", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 5, OP_PUT},
	{"ycsb-c", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN},
	{"ycsb-d", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_LATEST, 5, OP_INSERT},
	{"ycsb-e", OP_SCAN, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 5, OP_INSERT,
	 .scans_vary = true},
	{"ycsb-f", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 50, OP_MODIFY},
};

const struct workload *
workload_find(const char *name, size_t length)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_workloads); i++) {
		if (strlen(g_workloads[i].name) == length &&
		    strncasecmp(name, g_workloads[i].name, length) == 0) {
			return &g_workloads[i];
		}
	}
	return NULL;
}

uint64_t
workload_longest_scan(const struct job_options *options)
{
	const struct workload *workload = options->workload;
	bool scans = workload->type == OP_SCAN || workload->other_type == OP_SCAN;

	if (workload->order == ORDER_MIXGRAPH) {
		return MIXGRAPH_SCAN_MAX;
	}
	return scans && workload->order != ORDER_FIRST ? options->scan_length : 1;
}
