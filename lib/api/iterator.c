/* SPDX-License-Identifier: BSD-3-Clause */

/* An iterator: scans under a snapshot, into two pages. The caller has one while the other is read.
 */

#include "api/api.h"
#include "read/read.h"

/* After a seek, few items may be wanted, so the second page is not read ahead. Each has more. */
#define ITERATOR_ITEMS_MIN 2U
#define ITERATOR_ITEMS_FACTOR 16U
#define ITERATOR_ITEMS_MAX 2048U
#define ITERATOR_PAGE_BYTES (1U << 20)

struct iterator_page {
	struct lwckv_item items[ITERATOR_ITEMS_MAX];
	uint8_t *buffer;
	size_t buffer_bytes;
	struct lwckv_result result;
};

struct lwckv_iterator {
	struct lwckv_channel *channel;
	struct lwckv_scan_opts opts;
	bool owns_snapshot;
	/* The options' keys. */
	uint8_t bounds[5][KEY_BYTES_MAX];
	/* The next page starts at this key, if there is one, or after it. */
	struct key_buf position;
	bool after_position;
	/* What the call in flight was given for it. */
	struct key_buf asked;
	uint32_t item_count;

	struct iterator_page pages[2];
	struct iterator_page *held;
	uint32_t next_item;
	/* The other page is read, or has failed; the one in flight is from before a seek. */
	struct iterator_page *ahead;
	bool ready;
	bool stale;
	bool at_end;
	int rc;
	char cause[CAUSE_BYTES];

	bool busy;
	bool freed;
	lwckv_op_fn cb_fn;
	void *cb_arg;
};

static void iterator_move_on(struct lwckv_iterator *iterator);

static void
iterator_note_failure(struct lwckv_iterator *iterator, int rc)
{
	iterator->ready = true;
	iterator->rc = rc;
	snprintf(iterator->cause, sizeof(iterator->cause), "%s", cause_get());
}

static void
iterator_snapshot_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct lwckv_iterator *iterator = arg;

	iterator->opts.snapshot = result->snapshot;
	iterator->owns_snapshot = rc == 0;
	if (rc != 0) {
		iterator_note_failure(iterator, rc);
	}
	iterator_move_on(iterator);
}

static void
iterator_page_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct lwckv_iterator *iterator = arg;
	struct iterator_page *page = iterator->ahead;
	uint8_t *larger = rc == -E2BIG ? realloc(page->buffer, result->size) : NULL;

	if (larger != NULL) {
		page->buffer = larger;
		page->buffer_bytes = result->size;
	} else if (rc != 0 && !iterator->stale) {
		iterator_note_failure(iterator, rc);
	} else {
		page->result = *result;
		iterator->ready = !iterator->stale;
	}
	iterator->stale = false;
	iterator_move_on(iterator);
}

static void
iterator_waited(void *iterator, int rc, const struct lwckv_result *result)
{
	iterator_move_on(iterator);
}

static int
iterator_wait_start(struct op *op, const struct call *call)
{
	op_finish(op, 0);
	return 0;
}

static int
iterator_read(struct lwckv_iterator *iterator)
{
	struct lwckv_scan_opts opts = iterator->opts;
	struct iterator_page *page = iterator->ahead;
	struct key_buf *asked = &iterator->asked;
	struct key_buf lower, upper;

	scan_bounds(&opts, &lower, &upper);
	key_copy(asked, key_of(&iterator->position));
	if (asked->len > 0 && iterator->after_position) {
		opts.after = asked->bytes;
		opts.after_len = asked->len;
	} else if (asked->len > 0 && !opts.reverse &&
		   key_compare(key_of(asked), key_of(&lower)) > 0) {
		opts.start = asked->bytes;
		opts.start_len = asked->len;
	} else if (asked->len > 0 && opts.reverse && key_is_below(key_of(asked), key_of(&upper))) {
		asked->bytes[asked->len++] = 0;
		key_shorten_bound(asked);
		opts.after = asked->len > 0 ? asked->bytes : opts.after;
		opts.after_len = asked->len > 0 ? asked->len : opts.after_len;
	}
	return lwckv_scan(iterator->channel, page->items, iterator->item_count, page->buffer,
			  page->buffer_bytes, &opts, iterator_page_done, iterator);
}

/* Starts the call that comes next. */
static int
iterator_call(struct lwckv_iterator *iterator)
{
	struct lwckv_snapshot_opts lasting = {.opts_size = sizeof(lasting)};
	int rc;

	if (iterator->ready || iterator->at_end) {
		rc = channel_call(iterator->channel, &(struct call){iterator_wait_start, false,
								    iterator_waited, iterator});
	} else if (iterator->opts.snapshot == 0) {
		rc = lwckv_create_snapshot(iterator->channel, &lasting, iterator_snapshot_done,
					   iterator);
	} else {
		rc = iterator_read(iterator);
	}
	iterator->busy = rc == 0;
	return rc;
}

/* Gives the caller the page that was read ahead, and starts on the next. */
static void
iterator_deliver(struct lwckv_iterator *iterator)
{
	struct iterator_page *page = iterator->ahead;
	struct lwckv_result result =
		iterator->ready && iterator->rc == 0 ? page->result : (struct lwckv_result){};
	lwckv_op_fn cb_fn = iterator->cb_fn;
	int rc = iterator->rc;

	iterator->ahead = iterator->held;
	iterator->held = page;
	iterator->next_item = iterator->rc = 0;
	iterator->ready = false;
	iterator->cb_fn = NULL;
	iterator->at_end = rc == 0 && !result.more;
	page->result = result;
	if (result.more) {
		const struct lwckv_item *last = &page->items[result.count - 1];

		key_copy(&iterator->position, (struct key){last->key, (uint32_t)last->key_len});
		iterator->after_position = true;
		iterator->item_count =
			spdk_min(ITERATOR_ITEMS_FACTOR * iterator->item_count, ITERATOR_ITEMS_MAX);
		/* If it cannot start now, the next fill tries again. */
		if (iterator->item_count > ITERATOR_ITEMS_FACTOR * ITERATOR_ITEMS_MIN) {
			iterator_call(iterator);
		}
	}
	if (rc != 0) {
		cause_set("%s", iterator->cause);
	}
	cb_fn(iterator->cb_arg, rc, &result);
}

static void
iterator_end(struct lwckv_iterator *iterator)
{
	lwckv_put_channel(iterator->channel);
	free(iterator->pages[0].buffer);
	free(iterator->pages[1].buffer);
	free(iterator);
}

static void iterator_release(void *arg);

/* Nobody else could release its snapshot, so a full queue is waited out. */
static void
iterator_released(void *arg, int rc, const struct lwckv_result *result)
{
	struct lwckv_iterator *iterator = arg;

	if (rc == -ENOMEM) {
		spdk_thread_send_msg(iterator->channel->thread, iterator_release, iterator);
	} else {
		iterator_end(iterator);
	}
}

static void
iterator_release(void *arg)
{
	struct lwckv_iterator *iterator = arg;
	int rc = lwckv_release_snapshot(iterator->channel, iterator->opts.snapshot,
					iterator_released, iterator);

	if (rc != 0) {
		iterator_released(iterator, rc, NULL);
	}
}

/* With no call in flight. */
static void
iterator_move_on(struct lwckv_iterator *iterator)
{
	int rc;

	iterator->busy = false;
	if (iterator->freed) {
		if (iterator->owns_snapshot) {
			iterator_release(iterator);
		} else {
			iterator_end(iterator);
		}
		return;
	}
	if (iterator->cb_fn == NULL) {
		return;
	}
	if (!iterator->ready && !iterator->at_end && (rc = iterator_call(iterator)) != 0) {
		iterator_note_failure(iterator, rc);
	}
	if (!iterator->busy) {
		iterator_deliver(iterator);
	}
}

int
lwckv_iterator_fill(struct lwckv_iterator *iterator, lwckv_op_fn cb_fn, void *cb_arg)
{
	if (cb_fn == NULL || iterator->cb_fn != NULL) {
		return fail(-EINVAL, "an iterator takes one fill at a time, with a callback");
	}

	int rc = iterator->busy ? 0 : iterator_call(iterator);

	if (rc == 0) {
		iterator->held->result.count = 0;
		iterator->cb_fn = cb_fn;
		iterator->cb_arg = cb_arg;
	}
	return rc;
}

const struct lwckv_item *
lwckv_iterator_next(struct lwckv_iterator *iterator)
{
	return iterator->next_item < iterator->held->result.count
		       ? &iterator->held->items[iterator->next_item++]
		       : NULL;
}

int
lwckv_iterator_seek(struct lwckv_iterator *iterator, const void *key, size_t key_len)
{
	int rc = key_len > 0 ? op_check_key(key, key_len) : 0;

	if (rc != 0 || iterator->cb_fn != NULL) {
		return rc != 0 ? rc
			       : fail(-EINVAL, "an iterator cannot seek while a fill is in flight");
	}
	key_copy(&iterator->position,
		 key_len > 0 ? (struct key){key, (uint32_t)key_len} : KEY_LOWEST);
	iterator->after_position = iterator->ready = iterator->at_end = false;
	iterator->held->result.count = iterator->rc = 0;
	iterator->item_count = ITERATOR_ITEMS_MIN;
	iterator->stale = iterator->busy;
	return 0;
}

static const void *
iterator_keep(uint8_t *to, const void *key, size_t len)
{
	return len > 0 ? memcpy(to, key, len) : NULL;
}

struct lwckv_iterator *
lwckv_iterator_create(struct lwckv_channel *channel, const struct lwckv_scan_opts *their_opts)
{
	struct lwckv_scan_opts opts;

	if (scan_take_opts(&opts, their_opts) != 0) {
		return NULL;
	}

	struct lwckv_iterator *iterator = calloc(1, sizeof(*iterator));
	uint8_t *buffers[] = {malloc(ITERATOR_PAGE_BYTES), malloc(ITERATOR_PAGE_BYTES)};

	if (iterator == NULL || buffers[0] == NULL || buffers[1] == NULL) {
		free(iterator);
		free(buffers[0]);
		free(buffers[1]);
		cause_set("the process is out of memory");
		return NULL;
	}
	opts.start = iterator_keep(iterator->bounds[0], opts.start, opts.start_len);
	opts.end = iterator_keep(iterator->bounds[1], opts.end, opts.end_len);
	opts.prefix = iterator_keep(iterator->bounds[2], opts.prefix, opts.prefix_len);
	opts.after = iterator_keep(iterator->bounds[3], opts.after, opts.after_len);
	opts.delimiter = iterator_keep(iterator->bounds[4], opts.delimiter, opts.delimiter_len);
	for (int i = 0; i < 2; i++) {
		iterator->pages[i].buffer = buffers[i];
		iterator->pages[i].buffer_bytes = ITERATOR_PAGE_BYTES;
	}
	iterator->channel = lwckv_get_channel(channel->store);
	iterator->opts = opts;
	iterator->held = &iterator->pages[0];
	iterator->ahead = &iterator->pages[1];
	iterator->item_count = ITERATOR_ITEMS_MIN;
	return iterator;
}

void
lwckv_iterator_free(struct lwckv_iterator *iterator)
{
	iterator->freed = true;
	if (!iterator->busy) {
		iterator_move_on(iterator);
	}
}
