/* SPDX-License-Identifier: BSD-3-Clause */

/* The SPDK application inside fio: one for the process, on a thread of its own until the exit. */

#ifndef LWCKV_FIO_HOST_H
#define LWCKV_FIO_HOST_H

#include <stdbool.h>
#include <stdint.h>

struct host_options {
	char *json_conf;
	char *core_mask;
	unsigned int memory_mb;
	unsigned int hugepages;
};

/* Later calls must give the same options. Returns NULL, or what is wrong. */
const char *host_start(const struct host_options *options);

/* Runs the function on the stores' thread, again and again until it returns true. */
void host_call(bool (*function)(void *arg), void *arg);

#endif
