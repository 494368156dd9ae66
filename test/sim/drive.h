/* SPDX-License-Identifier: BSD-3-Clause */

/* The drive's medium and cache, beneath the bdev API. It aborts on a broken zone rule. */

#ifndef LWCKV_TEST_SIM_DRIVE_H
#define LWCKV_TEST_SIM_DRIVE_H

#include "sim/world.h"

struct spdk_bdev_zone_info;

const struct sim_drive_model *drive_model(void);
const struct sim_bdev_model *drive_bdev_of(uint32_t zone);
bool drive_is_sequential(uint32_t zone);

/* When a write or a reset is sent. */
void drive_check_write(uint64_t offset, uint64_t bytes, bool append);
void drive_check_reset(uint32_t zone);

/* When an I/O ends. Those that return say if they succeeded. A failed write may do some work. */
bool drive_read(void *to, uint64_t offset, uint64_t bytes);
void drive_write(const void *from, uint64_t offset, uint64_t bytes, bool failed);
/* Moves an append's offset from its zone's start to the write pointer. */
bool drive_place_append(uint64_t *offset, uint64_t bytes);
bool drive_reset(uint32_t zone);
bool drive_finish(uint32_t zone);
void drive_report(uint32_t zone, struct spdk_bdev_zone_info *info);

/* A flush covers what had ended when it was sent: all up to that moment's stamp. */
uint64_t drive_stamp(void);
bool drive_flush(const struct sim_bdev_model *bdev, uint64_t stamp);

/* Of a write that went through the cache. In a sequential zone, so is all before it. */
void drive_persist(uint64_t offset, uint64_t bytes);

/* What was just written never arrived, or its first page has landed somewhere else. */
void drive_mislay(uint64_t offset, uint64_t bytes, bool elsewhere);

/* Makes a zone read-only, or takes it offline. */
bool drive_may_break(uint32_t zone);
void drive_break(uint32_t zone, bool offline);
bool drive_is_broken(uint32_t zone);

/* Like world_copy(). */
void drive_copy(bool save);

void drive_init(const struct sim_drive_model *model);
void drive_lose_power(void);

/* The engine has gone, with its writes in flight. */
void drive_forget_writers(void);

#endif
