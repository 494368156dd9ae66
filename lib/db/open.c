/* SPDX-License-Identifier: BSD-3-Clause */

/* Opens and closes a store: that of a folder, or one of a configuration. */

#include "db/db.h"

#include "spdk/env.h"

#define OPEN_BUFFER_BYTES (128U << 20)
/* For a store of a configuration, whose drive may take a while to appear. */
#define OPEN_BDEV_WAIT_SEC 10U

struct opening {
	struct host_call host;
	struct lwckv_db *db;
	struct lwckv_store_opts opts;
	bool creates;
	bool may_create;
	uint64_t deadline_ticks;
};

const char *
lwckv_db_last_error(void)
{
	return host_cause();
}

void
lwckv_db_opts_init(struct lwckv_db_opts *opts, size_t opts_size)
{
	memset(opts, 0, opts_size);
	opts->opts_size = opts_size;
}

static int
open_take_opts(const struct lwckv_db_opts *given, struct lwckv_db_opts *opts)
{
	lwckv_db_opts_init(opts, sizeof(*opts));
	if (given == NULL) {
		return 0;
	}
	if (given->opts_size < sizeof(*opts) || given->reserved != 0) {
		return host_fail(-EINVAL, "fill the options with lwckv_db_opts_init() first");
	}
	*opts = *given;
	for (size_t at = sizeof(*opts); at < given->opts_size; at++) {
		if (((const uint8_t *)given)[at] != 0) {
			return host_fail(-EINVAL,
					 "an option is set that only a later release knows");
		}
	}
	return 0;
}

static void
open_opened(void *arg, struct lwckv_store *store, int rc)
{
	struct opening *opening = arg;
	struct lwckv_db *db = opening->db;
	struct lwckv_store_info info;

	if (rc == 0) {
		lwckv_get_info(store, &info, sizeof(info));
		db->store = store;
		db->channel = lwckv_get_channel(store);
		db->capacity_bytes = info.capacity_bytes;
		for (size_t i = 0; i < DB_PEEKERS; i++) {
			db->peekers[i].peeker = lwckv_peeker_create(store);
		}
	}
	host_end(&opening->host, rc, lwckv_last_error());
}

static void
open_store(struct opening *opening)
{
	struct lwckv_store_opts *opts = &opening->opts;

	opts->buffer_bytes =
		opts->buffer_bytes == 0 && opening->creates && opening->db->folder.has_bdev
			? OPEN_BUFFER_BYTES
			: opts->buffer_bytes;
	opening->db->closes = true;

	int rc = (opening->creates ? lwckv_create_store : lwckv_open_store)(opts, open_opened,
									    opening);

	if (rc != 0) {
		open_opened(opening, NULL, rc);
	}
}

static void
open_probed(void *arg, const struct lwckv_probe *probe, int rc)
{
	struct opening *opening = arg;

	if (rc != 0) {
		open_opened(opening, NULL, rc);
		return;
	}
	opening->creates = opening->may_create && probe->contents == LWCKV_CONTENTS_BLANK;
	open_store(opening);
}

static int
open_start(struct host_call *call)
{
	struct opening *opening = SPDK_CONTAINEROF(call, struct opening, host);
	struct lwckv_store *store = lwckv_find_store(opening->db->name);
	struct lwckv_store_info info;

	if (opening->db->folder.has_bdev) {
		open_store(opening);
		return 0;
	}
	if (store == NULL) {
		return lwckv_probe(opening->db->name, open_probed, opening);
	}
	lwckv_get_info(store, &info, sizeof(info));
	if (info.state == LWCKV_STATE_RECOVERING ||
	    (info.state == LWCKV_STATE_WAITING && spdk_get_ticks() < opening->deadline_ticks)) {
		return HOST_AGAIN;
	}
	if (info.state == LWCKV_STATE_ONLINE || info.state == LWCKV_STATE_READ_ONLY) {
		open_opened(opening, store, 0);
	} else {
		host_end(call, -ENODEV,
			 info.reason[0] != '\0' ? info.reason : "the store's bdev is not there");
	}
	return 0;
}

static int
open_db(struct lwckv_db *db, const char *path, const struct lwckv_db_opts *opts)
{
	static _Atomic uint64_t count;
	struct opening opening = {
		{open_start, true}, db, .may_create = !opts->must_exist && !opts->read_only};
	int rc = 0;

	if (opts->spdk_json_conf == NULL) {
		snprintf(db->name, sizeof(db->name), "folder-%" PRIu64, ++count);
		rc = folder_open(db, path, opts);
	} else if ((size_t)snprintf(db->name, sizeof(db->name), "%s", path) >= sizeof(db->name)) {
		rc = host_fail(-EINVAL, "a store's name has at most %u bytes",
			       LWCKV_NAME_BYTES_MAX);
	}
	lwckv_store_opts_init(&opening.opts, sizeof(opening.opts));
	opening.opts.name = opening.opts.bdev_name = db->name;
	opening.opts.pm_path = db->folder.pm_path;
	opening.opts.buffer_bytes = opts->buffer_bytes;
	opening.opts.compression = opts->compression;
	opening.opts.read_only = opts->read_only;
	opening.creates = db->folder.is_new;
	opening.deadline_ticks = spdk_get_ticks() + OPEN_BDEV_WAIT_SEC * spdk_get_ticks_hz();
	rc = rc ?: host_run(&opening.host);
	return rc == 0 && db->folder.is_new ? folder_settle(&db->folder) : rc;
}

int
lwckv_db_open(const char *folder, const struct lwckv_db_opts *given, struct lwckv_db **result)
{
	struct lwckv_db_opts opts;
	char cause[HOST_CAUSE_BYTES];

	if (folder == NULL || folder[0] == '\0' || result == NULL) {
		return host_fail(-EINVAL,
				 "an open needs the name of a folder, and a place for the result");
	}
	*result = NULL;

	int rc = open_take_opts(given, &opts)
			 ?: host_start(&(struct host_options){(char *)opts.spdk_json_conf,
							      .hugepages = opts.spdk_hugepages});
	struct lwckv_db *db =
		rc == 0 ? aligned_alloc(_Alignof(struct lwckv_db), sizeof(*db)) : NULL;

	if (db == NULL) {
		return rc ?: host_fail(-ENOMEM, "the process is out of memory");
	}
	*db = (struct lwckv_db){.folder = {-1, -1, -1}, .growing = PTHREAD_MUTEX_INITIALIZER};
	if ((rc = open_db(db, folder, &opts)) != 0) {
		snprintf(cause, sizeof(cause), "%s", host_cause());
		lwckv_db_close(db);
		return host_fail(rc, "%s", cause);
	}
	*result = db;
	return 0;
}

static void
close_closed(void *call, int rc)
{
	host_end(call, rc, lwckv_last_error());
}

static int
close_start(struct host_call *call)
{
	struct lwckv_db *db = db_call_of(call)->db;
	/* One that stays open may have writes that are not durable yet. */
	int rc = db->closes ? lwckv_close_store(db->store, NULL, close_closed, call)
			    : lwckv_sync(db->channel, db_done, db_call_of(call));

	if (rc != -ENOMEM) {
		for (size_t i = 0; i < DB_PEEKERS; i++) {
			lwckv_peeker_free(db->peekers[i].peeker);
		}
		lwckv_put_channel(db->channel);
	}
	return rc;
}

int
lwckv_db_close(struct lwckv_db *db)
{
	int rc = db != NULL ? host_check() : 0;

	if (db == NULL || rc != 0) {
		return rc;
	}
	rc = db->store != NULL ? host_run(&(struct db_call){{close_start, true}, db}.host) : 0;
	folder_close(db);
	pthread_mutex_destroy(&db->growing);
	free(db);
	return rc;
}
