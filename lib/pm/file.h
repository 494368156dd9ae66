/* SPDX-License-Identifier: BSD-3-Clause */

/* The mapped PM file: the only caller of libpmem. */

#ifndef LWCKV_PM_FILE_H
#define LWCKV_PM_FILE_H

#include "spdk/stdinc.h"

#define PM_LINE_BYTES 64U

enum pm_kind {
	/* Real persistent memory: a fence makes writes durable. */
	PM_DAX,
	/* An ordinary file: only a sync does. */
	PM_FILE,
	/* tmpfs, hugetlbfs, or DAX in ordinary memory: written like PM, but gone at a reboot. */
	PM_VOLATILE,
	/* No file, but the store's own memory. */
	PM_NONE,
};

struct pm_file {
	/* For reading. Writes go through pm_file_write(). */
	uint8_t *base;
	uint64_t bytes;
	enum pm_kind kind;
	int fd;
	/* It is a DAX device, whose size is fixed. */
	bool device;
	/* Set before the open: writes stay in this process. */
	bool read_only;
	bool sync_failed;
	/* Of real persistent memory, at the open: see pm/nvdimm.h. */
	uint32_t shutdown_stamp;
	/* A page has had a memory error, or was cut off the file, and reads as zeros since. */
	volatile sig_atomic_t faulted;
};

#define PM_FILE_CLOSED ((struct pm_file){.fd = -1})

/* These block, and run off the reactor. */

/* Locks and maps a file that exists. An empty one has no `base`. */
int pm_file_open(struct pm_file *file, const char *path);
/* Once it is known to be a store's: fills a file's holes, and reads an ordinary one ahead. */
int pm_file_prepare(const struct pm_file *file, const char *path);
/* Fails if the file, open or absent, cannot be given this size. Finds out whether it is volatile.
 */
int pm_file_check_room(struct pm_file *file, const char *path, uint64_t bytes);
/* Renames an open file to PATH.refused-N, and opens an empty one in its place. Leaves a device. */
int pm_file_set_aside(struct pm_file *file, const char *path);
/* Gives the file, open or absent, this size and its blocks, and maps it. */
int pm_file_create(struct pm_file *file, const char *path, uint64_t bytes);
/* Takes the page faults of a part, so that the reactor does not. */
void pm_file_warm(struct pm_file *file, uint64_t offset, uint64_t bytes);
/* Makes all earlier writes to an ordinary file durable. */
int pm_file_sync(struct pm_file *file);
/* Moves fenced writes on into the NVDIMMs, where even an unsafe shutdown leaves them. */
bool pm_file_settle(struct pm_file *file);
/* Zeroes a device. A file is cut off, and removed if the path is still its name. */
int pm_file_erase(struct pm_file *file, const char *path);

void pm_file_close(struct pm_file *file);

/* Writes whole lines. They may become durable at any time and in any order. */
void pm_file_write(struct pm_file *file, uint64_t offset, const void *lines, size_t bytes);

/* Makes all earlier writes durable, unless the file is ordinary. */
void pm_file_fence(struct pm_file *file);

#endif
