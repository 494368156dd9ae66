/* SPDX-License-Identifier: BSD-3-Clause */

/* What the kernel says of the NVDIMMs beneath a PM file. */

#ifndef LWCKV_PM_NVDIMM_H
#define LWCKV_PM_NVDIMM_H

#include "spdk/stdinc.h"

/*
 * One more than the sum of their dirty shutdown counts, or 0 if none has such a count. An NVDIMM
 * counts each power loss in which it could not save all that it had accepted. It blocks.
 */
uint32_t nvdimm_shutdown_stamp(const struct stat *file);

#endif
