/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating, opening, recovering, salvaging and closing a store. Each is a table of steps. */

#ifndef LWCKV_LIFECYCLE_LIFECYCLE_H
#define LWCKV_LIFECYCLE_LIFECYCLE_H

#include "buffer/refill.h"
#include "log/reader.h"
#include "manifest/blank.h"
#include "manifest/label.h"
#include "manifest/load.h"
#include "write/write.h"

/* Lives only as long as the opening does. */
struct opener {
	struct lwckv_store *store;
	/* Recovery. */
	struct flow flow;
	struct arena arena;
	const struct step *steps;
	struct probe probes[BDEVS_MAX];
	/* Of the bdevs that are new to the store; how many it has passed. */
	struct blank_check blank;
	uint32_t blank_devices;
	struct loader loader;
	struct log_reader log_reader;
	struct refill refill;
	struct replay replay;
	/* Of each bdev but the first: the label that was found, or NULL. */
	const struct superblock *labels[BDEVS_MAX];
	struct labeller labeller;
	uint32_t labelled;
	struct device_io ios[BDEVS_MAX];
	/* Not 0: the buffer is made anew, with this size. */
	uint64_t new_bytes;
	/* The writes that are not in the tree are done without. */
	bool salvaging;
	uint64_t sync_ticket;
	/* A rebuild first tries a plain recovery. This is the consent that it was given. */
	bool trying_plainly;
	bool accept_data_loss;
	/* The claims that were refused, and when the next is due. */
	uint32_t claims;
	uint64_t claim_ticks;
	/* A create waits no longer for its memory. */
	uint64_t warm_ticks;
};

extern const struct step g_create_steps[], g_open_steps[], g_open_alone_steps[];

/* As I/O of the lifecycle, once the store is quiet: erases it. */
int store_erase(struct flow *lifecycle);

/* Opens a failed store again, if a bdev has come back. */
void store_await_bdevs(struct lwckv_store *store);

/* As the lifecycle: lets go of the PM and the bdevs. With an opener, it then opens them again. */
void store_release(struct lwckv_store *store);
void store_open_again(struct lwckv_store *store);

/* As the lifecycle, with an opener: flushes and closes it, and then opens it again. */
void store_flush_and_reopen(struct lwckv_store *store);

/* The `start` of a call: flushes, and then has the store opened again with all of its bdevs' room.
 * Its result has `more` if there is any, and the store then holds all calls until it is open. */
int grow_start(struct op *op, const struct call *call);

/* That of the call after it, which gives the outcome. */
int grow_end_start(struct op *op, const struct call *call);

/* After the flush before another open. False if the store serves on as it was. */
bool grow_goes_on(struct lwckv_store *store, int rc);
/* When an open has found its superblock; when that has ended. The last returns whether it is to be
 * tried again, with the old size. */
int grow_geometry(struct lwckv_store *store);
bool grow_finish(struct lwckv_store *store, int rc);

/* Starts the closing, or the letting go, that the state calls for. */
void store_wind_down(struct lwckv_store *store);

static inline struct lwckv_store *
store_of(struct flow *lifecycle)
{
	return SPDK_CONTAINEROF(lifecycle, struct lwckv_store, life.flow);
}

/* On the store's thread: starts the opener's steps. */
void open_begin(struct lwckv_store *store);

/* Steps that find out what is there, and write nothing. */
int open_await_bdev(struct flow *flow);
int open_claim(struct flow *flow);
int open_report_zones(struct flow *flow);
int open_probe(struct flow *flow);

/* Lays zones out on an ordinary bdev. */
int open_lay_out_zones(struct lwckv_store *store, uint32_t device, uint64_t zone_bytes);

/* Once the manifest's superblock is set. */
int open_init_manifest(struct lwckv_store *store);

/* A step, for the bdev that `blank_devices` names. Fails with -EEXIST and this advice if it has
 * data. */
int open_check_blank(struct flow *flow, const char *advice);

/* Fills in the opener's `labels` from that device's probe. */
int open_find_label(struct lwckv_store *store, uint32_t device);

/* Steps. Those of medium.c choose and make the buffer, and match the log's bdev to the store. */
int medium_match_log_bdev(struct flow *flow);
int medium_choose_buffer(struct flow *flow);
int medium_allocate_buffer(struct flow *flow);
int medium_format_buffer(struct flow *flow);
int open_sync_pm(struct flow *flow);

/* Lays zones out on the log's bdev; checks that they do for a buffer of this size, if there is one.
 */
int medium_lay_out_log_bdev(struct lwckv_store *store);
int medium_check_log_bdev(const struct lwckv_store *store, uint64_t buffer_bytes);

/* Sets up the manifest of a store without a device, from its PM. */
int open_init_alone(struct lwckv_store *store, const struct spdk_uuid *uuid, uint64_t pm_bytes);

/* Loads the PM file's state, and checks that it goes with the loaded manifest. */
int open_match_pm(struct lwckv_store *store);

/* Of a PM file, or else of a buffer. */
int create_check_size(uint64_t bytes, bool pm);
uint64_t create_machine_bytes(void);

/* These need the manifest loaded. Whether its newest side may be one that could not be read. */
int salvage_check_reads(const struct lwckv_store *store);
/* Whether the store may go on without its PM file or its log. The flow is the lifecycle. */
int salvage_check(struct flow *flow);
/* Whether the file at pm_path, which is not blank, may make way for a new one. */
int salvage_check_owner(struct lwckv_store *store);
void salvage_skip_versions(struct lwckv_store *store);

/* When a rebuild's plain recovery has worked: the error that ends it. */
int salvage_refuse(const struct lwckv_store *store);

/* When the open has ended: whether that recovery has failed, so that the rebuild starts afresh. */
bool salvage_goes_on(struct lwckv_store *store, int rc);

/* Adds to the cause of a PM file's refusal what would be lost without it, and how to go on. */
int salvage_advise(const struct lwckv_store *store, int rc);

/* Takes all the memory that serving needs, and in later polls has it made resident. */
int budget_allocate(struct lwckv_store *store);
void warm_poll(struct lwckv_store *store);

/* Fills in what that would take. */
int budget_plan(struct lwckv_store *store, struct lwckv_plan *plan);

/* A step. It needs the PM and the manifest loaded or formatted, and takes the store from there. */
int open_recover(struct flow *flow);

#endif
