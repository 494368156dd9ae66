/* SPDX-License-Identifier: BSD-3-Clause */

/* All runs are to be flushed, since their pointers hold up collection. */

#include "jobs/job.h"

static int
drain(struct workshop *shop, const struct plan *plan)
{
	shop->space->drain_horizon = buffer_run_horizon(shop->buffer);
	return 0;
}

const struct job_ops g_drain_job = {.run_now = drain};
