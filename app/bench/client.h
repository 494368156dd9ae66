/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeps one reactor's share of a job's operations in flight on lwckv. */

#ifndef LWCKV_BENCH_CLIENT_H
#define LWCKV_BENCH_CLIENT_H

#include "bench.h"

#include "spdk/thread.h"

STAILQ_HEAD(slot_queue, slot);

struct client {
	struct job *job;
	struct lwckv_store *store;
	struct lwckv_write_opts write_opts;
	struct tally tally;
	/* Called with the client, on its thread, once its last operation has ended. */
	void (*done)(struct client *client);
	struct lwckv_channel *channel;
	struct slot *slots;
	uint64_t slot_count;
	uint64_t active;
	uint32_t page_items;
	/* Slots whose operations are not due yet, in their order: the job's, and its writer's. */
	struct slot_queue early[2];
	struct spdk_poller *poller;
} __attribute__((aligned(64)));

/*
 * As the job's client with this index, of `reactors`. False if there is no memory. It needs
 * client_fini() either way.
 */
bool client_init(struct client *client, const struct options *options, struct lwckv_store *store,
		 struct job *job, uint64_t index);
void client_fini(struct client *client);

/* On the SPDK thread that is to make the operations. */
void client_start(struct client *client, void (*done)(struct client *client));

#endif
