/* SPDX-License-Identifier: BSD-3-Clause */

#include "resp/buffer.h"

uint64_t g_buffer_refusals;

void *
buffer_allocate(void *old, size_t bytes)
{
	void *memory = realloc(old, spdk_max(bytes, 1));

	g_buffer_refusals += memory == NULL;
	return memory;
}
