/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps missing drives in the saved configuration. SPDK saves only the bdevs that exist, so the
 * calls that made them, or that a configuration tried, are remembered here.
 *
 * A saved configuration must also start a daemon while a drive is missing, and one that is gone may
 * still have its bdev when it is saved. So each drive is named in a bdev_allow_missing, which SPDK
 * runs before all the calls that make bdevs.
 */

#ifndef LWCKV_RPC_DRIVES_H
#define LWCKV_RPC_DRIVES_H

#include "spdk/stdinc.h"
#include "spdk/json.h"

struct drive_call;

/* Before a method runs for that process. Returns NULL unless it makes or deletes a drive's bdev. */
struct drive_call *drives_begin_call(const struct spdk_json_val *method,
				     const struct spdk_json_val *params, pid_t client);

/*
 * Whether the call, which may be NULL, is to be answered with `result` in place of this error: it
 * makes a drive that may be missing, or deletes one that is.
 */
bool drives_excuse(const struct drive_call *call, const char *error, bool *result);

/* One of these takes the call, which may be NULL. */
void drives_end_call(struct drive_call *call, bool succeeded);
void drives_free_call(struct drive_call *call);

/* Writes a bdev_allow_missing for each drive, and the calls that make the missing ones. */
void drives_write_config(struct spdk_json_write_ctx *w);

void drives_fini(void);

#endif
