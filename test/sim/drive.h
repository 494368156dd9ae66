/* SPDX-License-Identifier: BSD-3-Clause */

/* The drive's medium and cache, beneath the bdev API. It aborts on a broken zone rule. */

#ifndef LWCKV_TEST_SIM_DRIVE_H
#define LWCKV_TEST_SIM_DRIVE_H

#include "sim/world.h"

struct spdk_bdev_zone_info;

const struct sim_drive_model *drive_model(void);

/* When a write or a reset is sent. */
void drive_check_write(uint64_t offset, uint64_t bytes);
void drive_check_reset(uint32_t zone);

/* When an I/O ends. A failed write may have done some of its work. */
void drive_read(void *to, uint64_t offset, uint64_t bytes);
void drive_write(const void *from, uint64_t offset, uint64_t bytes, bool failed);
void drive_reset(uint32_t zone);
void drive_finish(uint32_t zone);
void drive_report(uint32_t zone, struct spdk_bdev_zone_info *info);

/* A flush covers what had ended when it was sent: all up to that moment's stamp. */
uint64_t drive_stamp(void);
void drive_flush(uint64_t stamp);

void drive_init(const struct sim_drive_model *model);
void drive_lose_power(void);

/* The engine has gone, with its writes in flight. */
void drive_forget_writers(void);

#endif
