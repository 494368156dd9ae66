/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/cause.h"

#include "spdk/stdinc.h"
#include "spdk/string.h"

static __thread char g_cause[CAUSE_BYTES];

void
cause_set(const char *format, ...)
{
	char text[CAUSE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	cause_set_literal(text);
}

void
cause_set_literal(const char *text)
{
	memcpy(g_cause, text, strlen(text) + 1);
}

const char *
cause_get(void)
{
	return g_cause;
}

int
fail_errno(const char *action, const char *path)
{
	int error = errno;

	cause_set("cannot %s '%s': %s", action, path, spdk_strerror(error));
	switch (error) {
	case ENOENT: /* To our callers -ENOENT means an absent key. */
	case ENOTDIR:
		return -ENODEV;
	case ENOSPC:
	case EDQUOT:
	case EFBIG:
		return -ENOSPC;
	case EISDIR:
	case ENAMETOOLONG:
		return -EINVAL;
	case EEXIST:
		return -EEXIST;
	default:
		return -EIO;
	}
}
