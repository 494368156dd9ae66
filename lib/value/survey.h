/* SPDX-License-Identifier: BSD-3-Clause */

/* The keys in a value table's directories, in key order, as many at a time as there is room for. */

#ifndef LWCKV_VALUE_SURVEY_H
#define LWCKV_VALUE_SURVEY_H

#include "value/directory.h"

struct survey {
	const struct shape *shape;
	uint32_t zone;
	uint64_t table_id;
	/* Where the next directory ends, or 0 after the last. */
	uint32_t end_page;

	/* Entries of directories, and a heap of their offsets. */
	uint8_t *keys;
	uint32_t key_bytes;
	uint32_t key_bytes_max;
	uint32_t *heap;
	uint32_t count;

	struct flow *flow;
	uint8_t *buffer;
	struct device_io io;
	uint32_t pages;
	uint32_t attempts;
	bool reading;
	int rc;
};

void survey_init(struct survey *survey, const struct shape *shape, struct arena *arena);
void survey_begin(struct survey *survey, const struct value_change *table);

/* A step, for when it has no key left. -EBADMSG if a directory cannot be read. */
int survey_read(struct survey *survey, struct flow *flow);

/* There must be one. It stays valid until the next read. */
static inline struct key
survey_least(const struct survey *survey)
{
	return directory_key(survey->keys + survey->heap[0]);
}

/* Takes the least key out, however often it is there. */
void survey_pop(struct survey *survey);

#endif
