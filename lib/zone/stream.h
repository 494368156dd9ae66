/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Appending through streams. A stream is a number, and owns the open zones that carry it. One
 * writer at a time has a zone. It keeps one unsplit write in flight, so nothing can be reordered,
 * or else a few zone appends, and notes where they land.
 */

#ifndef LWCKV_ZONE_STREAM_H
#define LWCKV_ZONE_STREAM_H

#include "zone/zone.h"

#define STREAM_EXTENTS_MAX 8
#define STREAM_APPENDS_MAX 4U
/* Streams below this are shared, by data of like lifetime. Those from it on are a DTable's own. */
#define STREAM_OWN_MIN 64U

struct stream_writer {
	struct zones *zones;
	struct flow *flow;
	uint64_t own_stream;
	uint64_t shared_stream;
	/* How many of zones->reserved are this writer's. */
	uint32_t reserved;
	/* It leaves this many empty zones, whatever it has reserved. */
	uint32_t floor;
	struct zone *zone;

	/* What was written since stream_begin(). These hold their zones until zones_release(). */
	struct extent extents[STREAM_EXTENTS_MAX];
	uint32_t extent_count;

	/* The caller may lower it. */
	uint32_t extents_max;
	/* What is being written, in the order of its bytes. */
	struct device_io ios[STREAM_APPENDS_MAX];
	uint64_t start_offset;
	uint32_t io_count;
	uint32_t in_flight;
	int rc;
	uint8_t *at;
	uint32_t left_bytes;
	/* Since the caller last zeroed it. */
	uint64_t sent_bytes;
};

/* Whether tables get zones of their own now. */
bool stream_zones_are_plentiful(const struct zones *zones);

/* Whether writers fill up the open zones before they take empty ones. */
bool stream_zones_are_scarce(const struct zones *zones);

/* Sets empty zones aside for a writer, until stream_fini(). */
void stream_init(struct stream_writer *writer, struct zones *zones, struct flow *flow,
		 uint32_t reserve, uint32_t floor);
void stream_fini(struct stream_writer *writer);

/* Starts a list of extents. `own` is used while zones are plentiful, and may be STREAM_NONE. */
void stream_begin(struct stream_writer *writer, uint64_t own, uint64_t shared);

/*
 * Instead of stream_begin(): takes a zone now, for one extent whose place is known beforehand.
 * Returns like stream_progress().
 */
int stream_claim(struct stream_writer *writer, uint64_t stream);

/* Appends whole pages of DMA memory. The writer must be idle. */
void stream_write(struct stream_writer *writer, void *pages, uint32_t bytes);

/* Returns 0 when idle, STEP_BLOCKED or -ENOSPC. A failed write fails the flow. */
int stream_progress(struct stream_writer *writer);

/* Lets others have the zone. No write may be in flight. */
void stream_end(struct stream_writer *writer);

#endif
