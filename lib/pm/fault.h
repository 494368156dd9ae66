/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Survives SIGBUS in a mapped PM file. The page is replaced by one of zeros, so that the access
 * goes through and checksums fail, and the file is marked, so that its store does.
 */

#ifndef LWCKV_PM_FAULT_H
#define LWCKV_PM_FAULT_H

#include "pm/file.h"

int pm_fault_watch(struct pm_file *file);

/* Does nothing for a file that is not watched. */
void pm_fault_unwatch(struct pm_file *file);

#endif
