/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume.h"

#include "spdk/stdinc.h"
#include "spdk/env.h"
#include "spdk/thread.h"
#include "spdk/util.h"

#include "db/host.h"
#include "lwckv/lwckv.h"

#define KEY_PREFIX "fio/"
#define KEY_DIGITS 16
#define KEY_BYTES (sizeof(KEY_PREFIX) - 1 + KEY_DIGITS)
#define BDEV_WAIT_SEC 10U
#define TAKE_MAX 64

/* One operation of a request: a block, or the whole of a trim or a sync. */
struct part {
	struct queue *queue;
	struct request *request;
	char key[KEY_BYTES];
	char end[KEY_BYTES];
	struct iovec block;
	SLIST_ENTRY(part) link;
};

struct queue {
	struct spdk_ring *submitted;
	struct spdk_ring *ended;
	struct spdk_poller *poller;
	/* Requests with parts yet to start. */
	STAILQ_HEAD(, request) waiting;
	uint32_t busy_parts;
};

/* For all queues together, since one thread's channels to a store share its limit. */
static struct {
	struct part all[LWCKV_QUEUE_DEPTH];
	size_t used;
	SLIST_HEAD(, part) free;
} g_parts;

static bool
volume_try_open(void *arg)
{
	struct volume *volume = arg;
	struct lwckv_store *store = lwckv_find_store(volume->name);
	struct lwckv_store_info info;

	if (store == NULL) {
		snprintf(volume->cause, sizeof(volume->cause),
			 "spdk_json_conf opens no store of this name");
		return true;
	}
	lwckv_get_info(store, &info, sizeof(info));
	if (info.state == LWCKV_STATE_RECOVERING ||
	    (info.state == LWCKV_STATE_WAITING && spdk_get_ticks() < volume->deadline_ticks)) {
		return false;
	}
	if (info.state != LWCKV_STATE_ONLINE && info.state != LWCKV_STATE_READ_ONLY) {
		snprintf(volume->cause, sizeof(volume->cause), "the store's state is %s: %s",
			 lwckv_state_name(info.state),
			 info.reason[0] != '\0' ? info.reason : "its bdev is not there");
		return true;
	}

	uint64_t record_bytes = KEY_BYTES + volume->block_bytes + LWCKV_RECORD_CHARGE_BYTES;

	volume->size_bytes = info.capacity_bytes / record_bytes / 2 * volume->block_bytes;
	volume->channel = lwckv_get_channel(store);
	snprintf(volume->cause, sizeof(volume->cause), "%s",
		 volume->channel == NULL ? "out of memory" : "");
	return true;
}

bool
volume_open(struct volume *volume)
{
	volume->deadline_ticks = spdk_get_ticks() + BDEV_WAIT_SEC * spdk_get_ticks_hz();
	host_until(volume_try_open, volume);
	return volume->channel != NULL;
}

static bool
volume_put_channel(void *arg)
{
	lwckv_put_channel(arg);
	return true;
}

void
volume_close(struct volume *volume)
{
	if (volume->channel != NULL) {
		host_until(volume_put_channel, volume->channel);
		volume->channel = NULL;
	}
}

/* Keys rise with the offset, so a trim is one range. */
static void
block_key(uint64_t offset_bytes, char *key)
{
	memcpy(key, KEY_PREFIX, sizeof(KEY_PREFIX) - 1);
	for (size_t i = KEY_BYTES; i > KEY_BYTES - KEY_DIGITS; i--, offset_bytes >>= 4) {
		key[i - 1] = "0123456789abcdef"[offset_bytes & 15];
	}
}

static void
request_release(struct queue *queue, struct request *request)
{
	if (--request->pending == 0) {
		spdk_ring_enqueue(queue->ended, (void **)&request, 1, NULL);
	}
}

/* NULL if all are busy. */
static struct part *
part_take(struct queue *queue)
{
	struct part *part = SLIST_FIRST(&g_parts.free);

	if (part != NULL) {
		SLIST_REMOVE_HEAD(&g_parts.free, link);
	} else if (g_parts.used < SPDK_COUNTOF(g_parts.all)) {
		part = &g_parts.all[g_parts.used++];
	} else {
		return NULL;
	}
	part->queue = queue;
	queue->busy_parts++;
	return part;
}

static void
part_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct part *part = arg;
	struct request *request = part->request;
	bool reads = request->type == REQUEST_READ;

	if (reads && rc == -ENOENT) {
		memset(part->block.iov_base, 0, part->block.iov_len);
	} else if (rc != 0 && request->error == 0) {
		request->error = -rc;
		snprintf(request->cause, sizeof(request->cause), "%s", lwckv_last_error());
	} else if (reads && rc == 0 && result->size != part->block.iov_len) {
		request->error = EINVAL;
		snprintf(request->cause, sizeof(request->cause),
			 "the block was written with lwckv_block_size=%" PRIu64, result->size);
	}
	part->queue->busy_parts--;
	SLIST_INSERT_HEAD(&g_parts.free, part, link);
	request_release(part->queue, request);
}

/* Starts the request's next part. */
static int
part_start(struct part *part, struct request *request)
{
	struct lwckv_channel *channel = request->volume->channel;

	part->request = request;
	request->pending++;
	block_key(request->offset_bytes + request->started_bytes, part->key);
	if (request->type == REQUEST_READ || request->type == REQUEST_WRITE) {
		part->block = (struct iovec){request->data + request->started_bytes,
					     request->volume->block_bytes};
		request->started_bytes += part->block.iov_len;
		return request->type == REQUEST_READ
			       ? lwckv_get(channel, part->key, KEY_BYTES, &part->block, 1, NULL,
					   part_done, part)
			       : lwckv_put(channel, part->key, KEY_BYTES, &part->block, 1, NULL,
					   part_done, part);
	}
	request->started_bytes = request->size_bytes;
	if (request->type == REQUEST_SYNC) {
		return lwckv_sync(channel, part_done, part);
	}
	block_key(request->offset_bytes + request->size_bytes, part->end);
	return lwckv_delete_range(channel, part->key, KEY_BYTES, part->end, KEY_BYTES, NULL,
				  part_done, part);
}

static int
queue_poll(void *arg)
{
	struct queue *queue = arg;
	struct request *taken[TAKE_MAX], *request;
	size_t count = spdk_ring_dequeue(queue->submitted, (void **)taken, TAKE_MAX);
	struct part *part;
	bool busy = false;

	for (size_t i = 0; i < count; i++) {
		STAILQ_INSERT_TAIL(&queue->waiting, taken[i], link);
	}
	while ((request = STAILQ_FIRST(&queue->waiting)) != NULL &&
	       (part = part_take(queue)) != NULL) {
		int rc = part_start(part, request);

		if (rc != 0) {
			part_done(part, rc, NULL);
		}
		if (request->started_bytes == request->size_bytes || request->error != 0) {
			STAILQ_REMOVE_HEAD(&queue->waiting, link);
			request_release(queue, request);
		}
		busy = true;
	}
	return busy ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static bool
queue_attach(void *arg)
{
	struct queue *queue = arg;

	queue->poller = SPDK_POLLER_REGISTER(queue_poll, queue, 0);
	return true;
}

static bool
queue_detach(void *arg)
{
	spdk_poller_unregister(&((struct queue *)arg)->poller);
	return true;
}

struct queue *
queue_create(uint32_t depth)
{
	struct queue *queue = calloc(1, sizeof(*queue));

	if (queue == NULL) {
		return NULL;
	}
	STAILQ_INIT(&queue->waiting);
	queue->submitted = spdk_ring_create(SPDK_RING_TYPE_SP_SC, depth, SPDK_ENV_NUMA_ID_ANY);
	queue->ended = spdk_ring_create(SPDK_RING_TYPE_SP_SC, depth, SPDK_ENV_NUMA_ID_ANY);
	if (queue->submitted != NULL && queue->ended != NULL) {
		host_until(queue_attach, queue);
	}
	if (queue->poller == NULL) {
		queue_free(queue);
		return NULL;
	}
	return queue;
}

static bool
queue_is_idle(void *arg)
{
	struct queue *queue = arg;

	return queue->busy_parts == 0 && STAILQ_EMPTY(&queue->waiting) &&
	       spdk_ring_count(queue->submitted) == 0;
}

void
queue_drain(struct queue *queue)
{
	host_until(queue_is_idle, queue);
}

void
queue_free(struct queue *queue)
{
	host_until(queue_detach, queue);
	spdk_ring_free(queue->submitted);
	spdk_ring_free(queue->ended);
	free(queue);
}

void
queue_submit(struct queue *queue, struct request *request)
{
	request->error = 0;
	request->started_bytes = 0;
	/* This one is given up when the last part has started. */
	request->pending = 1;
	spdk_ring_enqueue(queue->submitted, (void **)&request, 1, NULL);
	host_ring();
}

size_t
queue_reap(struct queue *queue, struct request **requests, size_t count)
{
	return spdk_ring_dequeue(queue->ended, (void **)requests, count);
}
