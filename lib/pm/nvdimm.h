/* SPDX-License-Identifier: BSD-3-Clause */

/* What the kernel says of the NVDIMMs beneath a PM file. */

#ifndef LWCKV_PM_NVDIMM_H
#define LWCKV_PM_NVDIMM_H

#include "spdk/stdinc.h"

struct nvdimm_survey {
	/* A region is volatile if the firmware says so, or if it is DRAM that `memmap=` has set
	 * aside. */
	uint32_t persistent_regions;
	uint32_t volatile_regions;
	/*
	 * One more than the sum of their dirty shutdown counts, or 0 if none has such a count. An
	 * NVDIMM counts each power loss in which it could not save all that it had accepted.
	 */
	uint32_t shutdown_stamp;
};

/* It blocks. */
struct nvdimm_survey nvdimm_survey(const struct stat *file);

#endif
