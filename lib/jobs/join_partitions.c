/* SPDX-License-Identifier: BSD-3-Clause */

/* Two neighbouring partitions with little in them become one. */

#include "jobs/job.h"

static int
join_partitions(struct workshop *shop, const struct plan *plan)
{
	shop->counters.jobs[plan->kind]++;
	return buffer_join(shop->buffer, plan->partition);
}

const struct job_ops g_join_partitions_job = {.run_now = join_partitions};
