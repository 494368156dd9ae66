/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating, opening, recovering, salvaging and closing a store. Each is a table of steps. */

#ifndef LWCKV_LIFECYCLE_LIFECYCLE_H
#define LWCKV_LIFECYCLE_LIFECYCLE_H

#include "buffer/replay.h"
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
	struct probe probes[DEVICES_MAX];
	/* A create's, and the devices that it has passed. */
	struct blank_check blank;
	uint32_t blank_devices;
	struct loader loader;
	struct replay replay;
	struct labeller labeller;
	uint64_t label_epoch;
	uint32_t label_copy;
	struct device_io ios[DEVICES_MAX];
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

/* Starts the closing, or the letting go, that the state calls for. */
void store_wind_down(struct lwckv_store *store);

static inline struct lwckv_store *
store_of(struct flow *lifecycle)
{
	return SPDK_CONTAINEROF(lifecycle, struct lwckv_store, life.flow);
}

bool open_bdevs_exist(const struct lwckv_store *store);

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

/* Formats a created PM file as the store's one. */
void open_format_pm(struct lwckv_store *store);

/* Sets up the manifest of a store without a device, from its PM. */
int open_init_alone(struct lwckv_store *store, const struct spdk_uuid *uuid, uint64_t pm_bytes);

/* Loads the PM file's state, and checks that it goes with the loaded manifest. */
int open_match_pm(struct lwckv_store *store);

int create_check_pm_size(uint64_t bytes);

/* Two steps, and what follows them. All need the manifest loaded. */
int salvage_check(struct flow *flow);
int salvage_allocate_pm(struct flow *flow);
void salvage_format_pm(struct lwckv_store *store);

/* When a rebuild's plain recovery has worked: the error that ends it. */
int salvage_refuse(const struct lwckv_store *store);

/* When the open has ended: whether that recovery has failed, so that the rebuild starts afresh. */
bool salvage_goes_on(struct lwckv_store *store, int rc);

/* Adds to the cause of a PM file's refusal what would be lost without it, and how to go on. */
int salvage_advise(const struct lwckv_store *store, int rc);

/* Takes all the memory that serving needs, and later has it made resident. */
int budget_allocate(struct lwckv_store *store);
void warm_start(struct lwckv_store *store);

/* Fills in what that would take. */
int budget_plan(struct lwckv_store *store, struct lwckv_plan *plan);

/* A step. It needs the PM and the manifest loaded or formatted, and takes the store from there. */
int open_recover(struct flow *flow);

#endif
