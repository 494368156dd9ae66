/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Aggregated metadata: the segments' indexes and filters, gathered in PM, so that a get reads the
 * device once. It is a cache of pages, which count from the end of a segment's data and are found
 * again after a crash.
 */

#ifndef LWCKV_DTABLE_METADATA_H
#define LWCKV_DTABLE_METADATA_H

#include "dtable/pages.h"
#include "util/filter.h"

struct metadata {
	struct pages pages;
	/* The chunks beyond these are borrowed. */
	uint32_t own_chunks;
	bool may_borrow;
	/* It grows only while more chunks than this are free. */
	uint32_t spare_chunks;
	uint32_t recovered_chunks;
	uint64_t misses;
};

/* Its shares of PM are those of so many chunks. */
void metadata_init(struct metadata *metadata, struct chunk_pool *chunks, uint32_t pm_chunks,
		   uint32_t spare_chunks, struct arena *arena);

/* A step, before the chunk pool starts: claims the cache's chunks and keeps what is still of use.
 */
int metadata_recover(struct metadata *metadata, struct shape *shape);

/* For a get that has missed: makes room beyond the cache's own share, if that can end the misses.
 */
void metadata_borrow(struct metadata *metadata);

/* Returns a borrowed chunk if writers need it, or the shape's metadata has outgrown PM. */
void metadata_poll(struct metadata *metadata, const struct shape *shape, bool writers_need_pm);

/* The offset at which the page that holds this one starts. */
static inline uint32_t
metadata_page_start(const struct metadata *metadata, const struct segment_info *info,
		    uint32_t offset)
{
	return info->data_bytes +
	       (uint32_t)round_down(offset - info->data_bytes, metadata->pages.page_bytes);
}

/* Offers a piece of a segment. It keeps the whole pages of metadata in it. */
void metadata_insert(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
		     const uint8_t *bytes, uint32_t count);

/* Copies a piece out, unchecked. Returns false if some of it is not here. */
bool metadata_read(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
		   uint8_t *to, uint32_t count);

void metadata_forget(struct metadata *metadata, const struct segment_info *info);

/* Finds a line of the filter or the sample, and starts to fetch it. Returns NULL if it is not here.
 */
const uint8_t *metadata_line(struct metadata *metadata, const struct segment_info *info,
			     uint32_t offset);

/* The same for the hash's line of the filter. */
const uint8_t *metadata_filter_line(struct metadata *metadata, const struct segment *segment,
				    uint64_t hash);

/* The same for each of the segments that a key may be in. */
void metadata_filter_lines(struct metadata *metadata, struct segment *const *segments,
			   uint32_t count, uint64_t hash, const uint8_t **lines);

/* Probes that line, which may be NULL. */
enum filter_answer segment_probe(const struct segment *segment, const uint8_t *line, uint64_t hash);

#endif
