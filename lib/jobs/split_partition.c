/* SPDX-License-Identifier: BSD-3-Clause */

/* A partition that holds too much of PM is divided at the quantiles of its keys. */

#include "jobs/job.h"

static int
split_partition(struct workshop *shop, const struct plan *plan)
{
	uint32_t before = shop->buffer->radix.count;
	int rc = buffer_split(shop->buffer, plan->partition, plan->cuts + 1);

	shop->counters.jobs[plan->kind] += shop->buffer->radix.count != before;
	return rc;
}

const struct job_ops g_split_partition_job = {.run_now = split_partition};
