/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls by which a store describes itself. */

#include "api/api.h"

const char *
lwckv_state_name(enum lwckv_state state)
{
	static const char *const names[] = {"waiting",	 "recovering", "online",
					    "read_only", "failed",     "closing"};

	return state < SPDK_COUNTOF(names) ? names[state] : "unknown";
}

const char *
lwckv_pm_kind_name(enum lwckv_pm_kind kind)
{
	static const char *const names[] = {"unknown", "dax", "file", "volatile", "none"};

	return names[kind < SPDK_COUNTOF(names) ? kind : LWCKV_PM_UNKNOWN];
}

const char *
lwckv_compression_name(enum lwckv_compression compression)
{
	static const char *const names[] = {"none", "lz4", "zstd"};

	return compression < SPDK_COUNTOF(names) ? names[compression] : "unknown";
}

void
lwckv_get_info(struct lwckv_store *store, struct lwckv_store_info *result, size_t info_size)
{
	struct_export(result, info_size, &store_report(store)->info, sizeof(*result));
}

int
lwckv_get_stats(struct lwckv_store *store, struct lwckv_stats *result, size_t stats_size)
{
	const struct report *report = store_report(store);
	int rc = state_check(store, report->info.state, report->reason, false);

	if (rc == 0) {
		struct_export(result, stats_size, &report->stats, sizeof(report->stats));
	}
	return rc;
}
