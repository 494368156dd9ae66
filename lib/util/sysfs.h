/* SPDX-License-Identifier: BSD-3-Clause */

/* SPDK has this too, but an application gives liblwckv.so only test/frozen/liblwckv.imports. */

#ifndef LWCKV_UTIL_SYSFS_H
#define LWCKV_UTIL_SYSFS_H

#include "spdk/stdinc.h"

struct sysfs_word {
	char text[64];
};

/* The first word of the file at that path, or an empty one if it cannot be read. */
struct sysfs_word sysfs_read(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
