/* SPDX-License-Identifier: BSD-3-Clause */

/* Stores as arrays of blocks, each block a record. fio's threads call; the stores' thread works. */

#ifndef LWCKV_FIO_VOLUME_H
#define LWCKV_FIO_VOLUME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define VOLUME_CAUSE_BYTES 256

struct volume {
	const char *name;
	uint32_t block_bytes;
	/* What volume_open() finds: half of the blocks that fit, or the cause of its failure. */
	uint64_t size_bytes;
	char cause[VOLUME_CAUSE_BYTES];
	struct lwckv_channel *channel;
	uint64_t deadline_ticks;
};

/* Waits for a store that is still being opened. */
bool volume_open(struct volume *volume);
void volume_close(struct volume *volume);

enum request_type {
	REQUEST_READ,
	REQUEST_WRITE,
	REQUEST_TRIM,
	REQUEST_SYNC,
};

struct request {
	enum request_type type;
	struct volume *volume;
	/* Whole blocks. */
	uint64_t offset_bytes;
	uint64_t size_bytes;
	char *data;
	void *owner;
	/* Once it is reaped: 0, or an errno and its cause. */
	int error;
	char cause[VOLUME_CAUSE_BYTES];

	/* The rest is the queue's. */
	uint64_t started_bytes;
	uint32_t pending;
	STAILQ_ENTRY(request) link;
};

/* One thread's requests, of which at most `depth` are in flight. NULL if there is no memory. */
struct queue *queue_create(uint32_t depth);

/* Waits for the store to be done with them. */
void queue_drain(struct queue *queue);
void queue_free(struct queue *queue);

void queue_submit(struct queue *queue, struct request *request);

/* Takes up to `count` requests that have ended, and does not wait. */
size_t queue_reap(struct queue *queue, struct request **requests, size_t count);

#endif
