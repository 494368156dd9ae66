/* SPDX-License-Identifier: BSD-3-Clause */

/* An iterator whose caller is not on the store's thread, and so crosses to that only for a page. */

#include "db/db.h"

#define ITERATOR_ITEMS 256U

struct lwckv_db_iterator {
	struct db_call call;
	struct lwckv_iterator *inner;
	/* Some of the inner one's page, which may have more. */
	struct lwckv_item items[ITERATOR_ITEMS];
	uint32_t count;
	uint32_t next;
	bool is_on_last_page;
	bool has_ended;
};

static struct lwckv_db_iterator *
iterator_of(struct host_call *host)
{
	return SPDK_CONTAINEROF(db_call_of(host), struct lwckv_db_iterator, call);
}

static int
iterator_run(struct lwckv_db_iterator *iterator, int (*start)(struct host_call *host))
{
	iterator->call.host.start = start;
	return db_run(&iterator->call);
}

static int
iterator_start_create(struct host_call *host)
{
	struct lwckv_db_iterator *iterator = iterator_of(host);

	iterator->inner = lwckv_iterator_create(iterator->call.db->channel, iterator->call.opts);
	host_end(host, iterator->inner != NULL ? 0 : -EINVAL, lwckv_last_error());
	return 0;
}

static void
iterator_take(struct lwckv_db_iterator *iterator)
{
	const struct lwckv_item *item;

	iterator->count = iterator->next = 0;
	while (iterator->count < ITERATOR_ITEMS &&
	       (item = lwckv_iterator_next(iterator->inner)) != NULL) {
		iterator->items[iterator->count++] = *item;
	}
	iterator->has_ended = iterator->count < ITERATOR_ITEMS && iterator->is_on_last_page;
}

static void
iterator_filled(void *host, int rc, const struct lwckv_result *result)
{
	if (rc == 0) {
		iterator_of(host)->is_on_last_page = !result->more;
		iterator_take(iterator_of(host));
	}
	db_done(host, rc, result);
}

static int
iterator_start_next(struct host_call *host)
{
	struct lwckv_db_iterator *iterator = iterator_of(host);

	iterator_take(iterator);
	if (iterator->count == 0 && !iterator->has_ended) {
		return lwckv_iterator_fill(iterator->inner, iterator_filled, host);
	}
	host_end(host, 0, NULL);
	return 0;
}

int
lwckv_db_iterator_create(struct lwckv_db *db, const struct lwckv_scan_opts *opts,
			 struct lwckv_db_iterator **result)
{
	struct lwckv_db_iterator *iterator = calloc(1, sizeof(*iterator));

	*result = NULL;
	if (iterator == NULL) {
		return host_fail(-ENOMEM, "the process is out of memory");
	}
	iterator->call = (struct db_call){.db = db, .opts = opts};

	/* The first page takes the moment. */
	int rc = iterator_run(iterator, iterator_start_create)
			 ?: iterator_run(iterator, iterator_start_next);

	if (rc != 0) {
		lwckv_db_iterator_free(iterator);
		return rc;
	}
	*result = iterator;
	return 0;
}

int
lwckv_db_iterator_next(struct lwckv_db_iterator *iterator, struct lwckv_item *item)
{
	while (iterator->next == iterator->count) {
		int rc = iterator->has_ended ? host_fail(-ENOENT, "the iterator is at its end")
					     : iterator_run(iterator, iterator_start_next);

		if (rc != 0) {
			return rc;
		}
	}
	*item = iterator->items[iterator->next++];
	return 0;
}

static int
iterator_start_seek(struct host_call *host)
{
	struct lwckv_db_iterator *iterator = iterator_of(host);
	int rc = lwckv_iterator_seek(iterator->inner, iterator->call.key, iterator->call.key_len);

	if (rc == 0) {
		iterator->count = iterator->next = 0;
		iterator->is_on_last_page = iterator->has_ended = false;
	}
	host_end(host, rc, lwckv_last_error());
	return 0;
}

int
lwckv_db_iterator_seek(struct lwckv_db_iterator *iterator, const void *key, size_t key_len)
{
	iterator->call.key = key;
	iterator->call.key_len = key_len;
	return iterator_run(iterator, iterator_start_seek);
}

static bool
iterator_free_inner(void *inner)
{
	lwckv_iterator_free(inner);
	return true;
}

void
lwckv_db_iterator_free(struct lwckv_db_iterator *iterator)
{
	if (iterator != NULL && iterator->inner != NULL) {
		host_until(iterator_free_inner, iterator->inner);
	}
	free(iterator);
}
