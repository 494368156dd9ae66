/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that create, open and close a store. */

#include "api/api.h"
#include "lifecycle/lifecycle.h"

static bool
open_has(const char *name)
{
	return name != NULL && name[0] != '\0';
}

static bool
open_has_bdev(const struct lwckv_store_opts *opts)
{
	return open_has(opts->bdev_name);
}

static bool
open_is_same(const char *a, const char *b)
{
	return open_has(a) && open_has(b) && strcmp(a, b) == 0;
}

static int
open_check_media(const struct lwckv_store_opts *opts)
{
	if (!open_has_bdev(opts) &&
	    (open_has(opts->capacity_bdev_name) || open_has(opts->log_bdev_name) ||
	     opts->rebuild_pm || opts->zone_size_bytes != 0)) {
		return fail(-EINVAL, "capacity_bdev_name, log_bdev_name, rebuild_pm and a zone "
				     "size need a bdev_name");
	}
	if (open_is_same(opts->capacity_bdev_name, opts->bdev_name)) {
		return fail(-EINVAL, "capacity_bdev_name must be another bdev than bdev_name");
	}
	if (open_is_same(opts->log_bdev_name, opts->bdev_name) ||
	    open_is_same(opts->log_bdev_name, opts->capacity_bdev_name)) {
		return fail(-EINVAL, "log_bdev_name must be a bdev of its own: without it, the log "
				     "is on bdev_name");
	}
	if (!open_has(opts->pm_path) && !open_has_bdev(opts)) {
		return fail(-EINVAL, "a store needs a bdev_name, a pm_path or both");
	}
	if (!open_has(opts->pm_path) && (opts->pm_size_bytes != 0 || opts->emulate_pm)) {
		return fail(-EINVAL, "a PM size and emulate_pm need a pm_path: a store without PM "
				     "takes the size of its buffer");
	}
	if (open_has(opts->pm_path) && opts->buffer_bytes != 0) {
		return fail(-EINVAL, "the size of a buffer is for a store without pm_path: with "
				     "one, give the PM size");
	}
	return opts->buffer_bytes != 0 ? create_check_size(opts->buffer_bytes, false) : 0;
}

static int
open_check_opts(const struct lwckv_store_opts *opts, bool has_callback)
{
	static const char name_bytes[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
	struct spdk_uuid uuid;

	if (!has_callback || spdk_get_thread() == NULL) {
		return fail(-EINVAL, "a store is opened on an SPDK thread, and with a callback");
	}
	if (opts->name == NULL || opts->name[0] == '\0' ||
	    strlen(opts->name) > LWCKV_NAME_BYTES_MAX ||
	    opts->name[strspn(opts->name, name_bytes)] != '\0') {
		return fail(-EINVAL, "name must be 1 to %u letters, digits, '.', '_' or '-'",
			    LWCKV_NAME_BYTES_MAX);
	}
	if (opts->uuid != NULL && spdk_uuid_parse(&uuid, opts->uuid) != 0) {
		return fail(-EINVAL, "uuid is not a UUID");
	}
	return open_check_media(opts);
}

/* Runs the steps as the store's lifecycle. One of the callbacks is given. */
static int
open_start(const struct lwckv_store_opts *opts, const struct step *steps, lwckv_open_fn open_fn,
	   lwckv_plan_fn plan_fn, void *cb_arg)
{
	struct opener *opener = calloc(1, sizeof(*opener));
	struct lwckv_store *store;
	int rc = opener != NULL ? open_check_opts(opts, open_fn != NULL || plan_fn != NULL)
				: fail(-ENOMEM, "the process is out of memory");

	if (rc != 0 || (rc = store_alloc(opts, &store)) != 0) {
		free(opener);
		return rc;
	}
	opener->steps = steps;
	store->life.opener = opener;
	store->home.open_fn = open_fn;
	store->home.plan_fn = plan_fn;
	store->home.open_arg = cb_arg;
	store->life.open_awaited = true;
	store->life.dry_run = plan_fn != NULL;
	store_launch(store);
	return 0;
}

static int
create_check_opts(const struct lwckv_store_opts *opts)
{
	uint64_t zone_bytes = opts->zone_size_bytes;

	/* With the UUID of an earlier store, what that has left behind would pass its checksums. */
	if (opts->read_only || opts->rebuild_pm || opts->uuid != NULL) {
		return fail(-EINVAL,
			    "read_only, rebuild_pm and uuid are for an open, not a create");
	}
	if (opts->compression > LWCKV_COMPRESSION_ZSTD ||
	    (opts->compression != LWCKV_COMPRESSION_NONE && !open_has_bdev(opts))) {
		return fail(-EINVAL, "compression is none, lz4 or zstd, and needs a bdev_name");
	}
	if (zone_bytes != 0 &&
	    (!spdk_u64_is_pow2(zone_bytes) || zone_bytes < 1ULL << PROBE_ZONE_SHIFT_MIN ||
	     zone_bytes > 1ULL << PROBE_ZONE_SHIFT_MAX)) {
		return fail(-EINVAL, "the zone size must be a power of two, from 256 KiB to 8 GiB");
	}
	return open_has(opts->pm_path) ? create_check_size(opts->pm_size_bytes, true) : 0;
}

static int
create_start(const struct lwckv_store_opts *their_opts, lwckv_open_fn open_fn,
	     lwckv_plan_fn plan_fn, void *cb_arg)
{
	struct lwckv_store_opts opts;

	lwckv_store_opts_init(&opts, sizeof(opts));

	int rc = OPTS_COPY(&opts, their_opts);

	if (rc != 0 || (rc = create_check_opts(&opts)) != 0) {
		return rc;
	}
	opts.wait = true;
	return open_start(&opts, g_create_steps, open_fn, plan_fn, cb_arg);
}

int
lwckv_create_store(const struct lwckv_store_opts *opts, lwckv_open_fn cb_fn, void *cb_arg)
{
	return create_start(opts, cb_fn, NULL, cb_arg);
}

int
lwckv_plan_store(const struct lwckv_store_opts *opts, lwckv_plan_fn cb_fn, void *cb_arg)
{
	return create_start(opts, NULL, cb_fn, cb_arg);
}

int
lwckv_open_store(const struct lwckv_store_opts *their_opts, lwckv_open_fn cb_fn, void *cb_arg)
{
	struct lwckv_store_opts opts;

	lwckv_store_opts_init(&opts, sizeof(opts));

	int rc = OPTS_COPY(&opts, their_opts);

	if (rc == 0 && opts.rebuild_pm && opts.read_only) {
		rc = fail(-EINVAL, "rebuild_pm writes, so it cannot go with read_only");
	}
	if (rc == 0 && opts.rebuild_pm && opts.pm_size_bytes != 0) {
		rc = create_check_size(opts.pm_size_bytes, true);
	}
	return rc != 0 ? rc
		       : open_start(&opts, open_has_bdev(&opts) ? g_open_steps : g_open_alone_steps,
				    cb_fn, NULL, cb_arg);
}

static int
close_ask(struct lwckv_store *store, enum close_request request, lwckv_close_fn cb_fn, void *cb_arg)
{
	if (cb_fn == NULL || spdk_get_thread() != store->home.thread) {
		return fail(-EINVAL,
			    "a store is closed on the thread that opened it, and with a callback");
	}
	if (store->home.close_fn != NULL) {
		return state_check(store, LWCKV_STATE_CLOSING, "", false);
	}
	if (request == CLOSE_AND_ERASE) {
		const struct report *report = store_report(store);
		int rc = state_check(store, report->info.state, report->reason, true);

		if (rc != 0) {
			return rc;
		}
	}
	store->home.close_fn = cb_fn;
	store->home.close_arg = cb_arg;
	store->close_request = request;
	if (store->thread == store->home.thread) {
		store_take_close(store);
	}
	return 0;
}

int
lwckv_close_store(struct lwckv_store *store, const struct lwckv_close_opts *their_opts,
		  lwckv_close_fn cb_fn, void *cb_arg)
{
	struct lwckv_close_opts opts;

	lwckv_close_opts_init(&opts, sizeof(opts));

	int rc = OPTS_COPY(&opts, their_opts);

	return rc != 0 ? rc
		       : close_ask(store,
				   opts.flush && !store->opts.read_only ? CLOSE_WITH_FLUSH
									: CLOSE_WITHOUT_FLUSH,
				   cb_fn, cb_arg);
}

int
lwckv_delete_store(struct lwckv_store *store, lwckv_close_fn cb_fn, void *cb_arg)
{
	return close_ask(store, CLOSE_AND_ERASE, cb_fn, cb_arg);
}
