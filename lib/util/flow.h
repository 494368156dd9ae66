/* SPDX-License-Identifier: BSD-3-Clause */

/* The step runner. A flow is a table of steps, run in order from a store's poller. */

#ifndef LWCKV_UTIL_FLOW_H
#define LWCKV_UTIL_FLOW_H

#include "spdk/stdinc.h"
#include "spdk/queue.h"

#include "util/cause.h"

/* A step returns one of these, or a negative errno that ends the flow. */
enum {
	/* Go on to the next step once all the flow's I/O has ended. */
	STEP_NEXT = 0,
	/* Run this step again once all the flow's I/O has ended; with none, in the next poll. */
	STEP_AGAIN = 1,
	/* Run this step again in the next poll, whatever I/O is in flight. */
	STEP_YIELD = 2,
	/* Leave the other steps out. */
	STEP_END = 3,
};

/* As a step's result: run it again as soon as any I/O ends; with none, in the next poll. */
#define STEP_BLOCKED (-EINPROGRESS)

struct flow;

struct step {
	const char *name;
	int (*fn)(struct flow *flow);
};

struct flow_queue {
	STAILQ_HEAD(, flow) ready;
};

struct flow {
	STAILQ_ENTRY(flow) link;
	struct flow_queue *queue;
	const struct step *step;
	/* Runs last, with no I/O pending and, if rc is an error, with its cause set. */
	void (*done)(struct flow *flow, int rc);
	uint32_t pending;
	bool queued;
	bool draining;
	/* A worker has its step, and must return STEP_BLOCKED where that needs I/O or shared state.
	 */
	bool away;
	int rc;
	char cause[CAUSE_BYTES];
};

void flow_queue_init(struct flow_queue *queue);

/* Gives a turn to each flow that is ready now. Returns whether there was one. */
bool flow_queue_run(struct flow_queue *queue);

/* Gives a turn to the one that has waited longest. Returns whether there was one. */
bool flow_queue_run_one(struct flow_queue *queue);

/* The first step runs in a later turn, never in this call. */
void flow_start(struct flow *flow, struct flow_queue *queue, const struct step *steps,
		void (*done)(struct flow *flow, int rc));

static inline void
flow_io_begin(struct flow *flow)
{
	flow->pending++;
}

/* Queues the flow and does not run it. The first error, with the current cause, ends the flow. */
void flow_io_end(struct flow *flow, int rc);

#endif
