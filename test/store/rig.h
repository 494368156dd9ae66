/* SPDX-License-Identifier: BSD-3-Clause */

/* Real SPDK, polled by the test itself, with a store on real bdevs over temporary files. */

#ifndef LWCKV_TEST_STORE_RIG_H
#define LWCKV_TEST_STORE_RIG_H

#include "common/test.h"
#include "lwckv/lwckv.h"
#include "store/zns.h"

#define MIB (1ULL << 20)

struct rig {
	uint64_t device_bytes;
	uint32_t block_bytes;
	/* Not 0: through zone_block, with zones that hold this much. */
	uint64_t zone_capacity_bytes;
	uint64_t zone_bytes;
	/* With zones: these drives take the place of the file. */
	struct zns_model zns;
	struct zns_model capacity_zns;
	/* Or else the drive and the PM that the environment names, in the emulated machine. */
	bool given;
	/* Or else no drive at all. */
	bool alone;
	uint64_t pm_bytes;
	bool pm_on_disk;
	/* The buffer is DRAM. Otherwise PM on tmpfs stands for the real thing. */
	bool no_pm;
	/* An error bdev is put on top, for rig_inject(). */
	bool faulty;

	/* Not 0: the store's time, which the test moves. */
	uint64_t time_ms;

	struct zns *drives[2];
	char device_path[PATH_MAX];
	char pm_path[PATH_MAX];
	struct lwckv_store_opts opts;
	struct lwckv_store *store;
	struct lwckv_channel *channel;
};

/* Of an operation that the test waits for. */
struct outcome {
	bool done;
	int rc;
	struct lwckv_result result;
	struct lwckv_store *store;
};

void rig_poll(void);

/* Makes the files and the bdevs, with the rig's first fields as the caller has set them. */
void rig_init(struct rig *rig);
void rig_fini(struct rig *rig);

/* Deleting the bdevs and making them again is what a restart of the daemon does to them. */
void rig_add_bdevs(struct rig *rig);
void rig_delete_bdevs(struct rig *rig);

/* Makes the file longer, and tells its bdev. */
void rig_resize(struct rig *rig, uint64_t bytes);

/* Fails so many of the next I/Os of this type: "read", "write" or "flush". "clear" ends that. */
void rig_inject(struct rig *rig, const char *io_type, uint32_t count);

struct lwckv_plan rig_plan(struct rig *rig);
/* Both rig_init() and rig_create(), which must succeed. */
void rig_begin(struct rig *rig);
int rig_create(struct rig *rig);
int rig_open(struct rig *rig);
int rig_close(struct rig *rig, bool flush);

struct lwckv_stats rig_stats(struct rig *rig);
struct lwckv_store_info rig_info(struct rig *rig);

/* A callback, whose argument is an outcome; and the wait for it, given what the call returned. */
void rig_done(void *outcome, int rc, const struct lwckv_result *result);
int rig_wait(int rc, struct outcome *outcome);

/* Makes a call whose last two arguments are left out, and waits for it. */
#define RIG_CALL(to, fn, ...) \
	(*(to) = (struct outcome){}, rig_wait(fn(__VA_ARGS__, rig_done, to), to))

int rig_put(struct rig *rig, const char *key, const void *value, size_t size);
int rig_get(struct rig *rig, const char *key, void *value, size_t size,
	    struct lwckv_result *result);
int rig_delete(struct rig *rig, const char *key);
int rig_flush(struct rig *rig);
int rig_compact(struct rig *rig);
struct lwckv_options rig_options(struct rig *rig);
void rig_set_values(struct rig *rig, enum lwckv_value_path path, uint32_t large_value_bytes);

static inline bool
error_says(const char *text)
{
	return strstr(lwckv_last_error(), text) != NULL;
}

#endif
