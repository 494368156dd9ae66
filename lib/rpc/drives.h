/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps missing drives in the saved configuration. SPDK saves only the bdevs that exist, so the
 * calls that made them, or that a configuration tried, are remembered here.
 */

#ifndef LWCKV_RPC_DRIVES_H
#define LWCKV_RPC_DRIVES_H

#include "spdk/stdinc.h"
#include "spdk/json.h"

struct drive_call;

/*
 * Before a method runs. Returns NULL unless it makes or deletes a drive's bdev. A drive that is
 * `configured` is remembered even if the call fails.
 */
struct drive_call *drives_begin_call(const struct spdk_json_val *method,
				     const struct spdk_json_val *params, bool configured);

/* Whether it deletes a drive that only we still know of, so that SPDK's error is none. */
bool drives_deletes_missing(const struct drive_call *call);

/* One of these takes the call, which may be NULL. */
void drives_end_call(struct drive_call *call, bool succeeded);
void drives_free_call(struct drive_call *call);

/* Writes a call for each missing drive. It does not fail if the drive is still missing. */
void drives_write_config(struct spdk_json_write_ctx *w);

void drives_fini(void);

#endif
