/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads the manifest back: the newest side that holds a whole commit, to the end of its chain. */

#ifndef LWCKV_MANIFEST_LOAD_H
#define LWCKV_MANIFEST_LOAD_H

#include "manifest/log.h"
#include "manifest/probe.h"

struct loader_copy {
	struct probe_read read;
	struct manifest_page *pages;
	/* How many of them were read. */
	uint32_t count;
};

struct loader {
	struct manifest *manifest;
	const struct probe *probe;
	uint32_t candidate;
	uint32_t levels_gained;
	struct manifest_place place;
	struct loader_copy copies[MANIFEST_COPIES];
	/* The pages at hand, and the next of them. */
	uint32_t count;
	uint32_t next;
	uint32_t chain;
	/* The commit that is being collected, or applied. */
	struct edit commit;
	struct edit_reader reader;
	bool applying;
	/* After a failed read, it reads one page at a time. */
	bool singly;
	uint64_t commits;
};

int loader_init(struct loader *loader, struct manifest *manifest, const struct probe *probe,
		struct arena *arena);

/* A step. */
int loader_run(struct loader *loader, struct flow *flow);

#endif
