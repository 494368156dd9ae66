/* SPDX-License-Identifier: BSD-3-Clause */

/* The public structs, which may be shorter or longer in the caller's release than in ours. */

#include "api/api.h"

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

static int
scan_check_bound(const char *name, const void *key, size_t len)
{
	int rc = len > 0 ? op_check_key(key, len) : 0;

	return rc != 0 ? fail(rc, "%s: %s", name, cause_get()) : 0;
}

int
scan_take_opts(struct lwckv_scan_opts *opts, const struct lwckv_scan_opts *theirs)
{
	lwckv_scan_opts_init(opts, sizeof(*opts));

	int rc = OPTS_COPY(opts, theirs);

	if (rc != 0 || (rc = scan_check_bound("start", opts->start, opts->start_len)) != 0 ||
	    (rc = scan_check_bound("end", opts->end, opts->end_len)) != 0 ||
	    (rc = scan_check_bound("prefix", opts->prefix, opts->prefix_len)) != 0) {
		return rc;
	}
	if (opts->since != 0 && (opts->delimiter_len > 0 || opts->gaps != NULL)) {
		return fail(-EINVAL,
			    "a scan with since has no delimiter, and cannot skip what is lost");
	}
	return scan_check_bound("after", opts->after, opts->after_len)
		       ?: scan_check_bound("delimiter", opts->delimiter, opts->delimiter_len);
}
