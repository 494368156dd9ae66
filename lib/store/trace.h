/* SPDX-License-Identifier: BSD-3-Clause */

/* SPDK tracepoints that follow an operation. Their group is "lwckv". */

#ifndef LWCKV_STORE_TRACE_H
#define LWCKV_STORE_TRACE_H

#include "spdk/stdinc.h"

enum trace_point {
	/* The argument is its kind. */
	TRACE_START,
	/* A write has to wait; its large values are ordered; it is in PM, with its version. */
	TRACE_WAIT,
	TRACE_ORDER,
	TRACE_APPEND,
	/* A read goes to so many segments; to value tables, for so many bytes. */
	TRACE_SEGMENTS,
	TRACE_VALUE,
	/* With its result. */
	TRACE_DONE,
	TRACE_POINTS,
};

void trace_op(enum trace_point point, const void *op, int64_t argument);

#endif
