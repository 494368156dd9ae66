/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/flow.h"

static void
flow_wake(struct flow *flow)
{
	if (!flow->queued) {
		flow->queued = true;
		STAILQ_INSERT_TAIL(&flow->queue->ready, flow, link);
	}
}

static void
flow_fail(struct flow *flow, int rc)
{
	if (flow->rc == 0) {
		flow->rc = rc;
		snprintf(flow->cause, sizeof(flow->cause), "%s", cause_get());
	}
	flow->draining = true;
}

static void
flow_run(struct flow *flow)
{
	while (!(flow->draining && flow->pending > 0)) {
		flow->draining = false;
		if (flow->rc != 0 || flow->step->fn == NULL) {
			if (flow->queued) {
				/* An I/O ended inside a step. done() may free us: leave the queue
				 * first. */
				return;
			}
			if (flow->rc != 0) {
				cause_set("%s", flow->cause);
			}
			flow->done(flow, flow->rc);
			return;
		}

		int rc = flow->step->fn(flow);

		if (rc == STEP_AGAIN || rc == STEP_YIELD || rc == STEP_BLOCKED) {
			flow->draining |= rc == STEP_AGAIN;
			if (flow->pending == 0 || rc == STEP_YIELD) {
				flow_wake(flow);
			}
			return;
		}
		if (rc < 0) {
			flow_fail(flow, rc);
		} else {
			while ((++flow->step)->fn != NULL && rc == STEP_END) {
			}
			flow->draining = true;
		}
	}
}

void
flow_queue_init(struct flow_queue *queue)
{
	STAILQ_INIT(&queue->ready);
}

bool
flow_queue_run(struct flow_queue *queue)
{
	STAILQ_HEAD(, flow) turn = STAILQ_HEAD_INITIALIZER(turn);

	if (STAILQ_EMPTY(&queue->ready)) {
		return false;
	}
	STAILQ_CONCAT(&turn, &queue->ready);
	while (!STAILQ_EMPTY(&turn)) {
		struct flow *flow = STAILQ_FIRST(&turn);

		STAILQ_REMOVE_HEAD(&turn, link);
		flow->queued = false;
		flow_run(flow);
	}
	return true;
}

bool
flow_queue_run_one(struct flow_queue *queue)
{
	struct flow *flow = STAILQ_FIRST(&queue->ready);

	if (flow == NULL) {
		return false;
	}
	STAILQ_REMOVE_HEAD(&queue->ready, link);
	flow->queued = false;
	flow_run(flow);
	return true;
}

void
flow_start(struct flow *flow, struct flow_queue *queue, const struct step *steps,
	   void (*done)(struct flow *flow, int rc))
{
	assert(!flow->queued && flow->pending == 0);
	flow->queue = queue;
	flow->step = steps;
	flow->done = done;
	flow->draining = false;
	flow->rc = 0;
	flow_wake(flow);
}

void
flow_io_end(struct flow *flow, int rc)
{
	assert(flow->pending > 0);
	flow->pending--;
	if (rc < 0) {
		flow_fail(flow, rc);
	}
	if (!flow->draining || flow->pending == 0) {
		flow_wake(flow);
	}
}
