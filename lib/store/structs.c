/* SPDX-License-Identifier: BSD-3-Clause */

/* The public structs, which may be shorter or longer in the caller's release than in ours. */

#include "store/store.h"

void
struct_export(void *to, size_t to_size, const void *from, size_t from_size)
{
	memset(to, 0, to_size);
	memcpy(to, from, spdk_min(to_size, from_size));
}

int
opts_check_unused(const void *bytes, size_t count)
{
	uint8_t set = 0;

	for (size_t i = 0; i < count; i++) {
		set |= ((const uint8_t *)bytes)[i];
	}
	return set == 0 ? 0
			: fail(-EINVAL, "a reserved field is set, or one that this release of "
					"lwckv does not know");
}

int
opts_copy(void *to, size_t size, const void *from, const void *reserved, size_t reserved_bytes)
{
	if (from == NULL) {
		return 0;
	}

	size_t their_size = *(const size_t *)from;

	if (their_size < sizeof(size_t)) {
		return fail(-EINVAL, "opts_size is not set: fill the struct in with its _init or "
				     "_get function first");
	}
	memcpy(to, from, spdk_min(size, their_size));

	int rc = opts_check_unused(reserved, reserved_bytes);

	return rc != 0 || their_size <= size
		       ? rc
		       : opts_check_unused((const uint8_t *)from + size, their_size - size);
}

#define OPTS_INIT(type, ...) \
	void type##_init(struct type *opts, size_t opts_size) \
	{ \
		struct type defaults = {.opts_size = opts_size, __VA_ARGS__}; \
		struct_export(opts, opts_size, &defaults, sizeof(defaults)); \
	}

/* clang-format off */
OPTS_INIT(lwckv_store_opts, .wait = true)
OPTS_INIT(lwckv_close_opts, .flush = true)
OPTS_INIT(lwckv_write_opts, .nosync = false)
OPTS_INIT(lwckv_snapshot_opts, .lease_sec = 300)
OPTS_INIT(lwckv_read_opts, .offset = 0)
OPTS_INIT(lwckv_scan_opts, .keys_only = false)
/* clang-format on */
