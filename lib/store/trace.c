/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/trace.h"

#include "spdk/likely.h"
#include "spdk/trace.h"

/* SPDK has no numbers for applications. It leaves these two unused. */
#define TRACE_GROUP_LWCKV 0x7
#define TRACE_OBJECT_LWCKV_OP 0xe0

static void
trace_register(void)
{
	static const char *const names[TRACE_POINTS][2] = {
		{"LWCKV_START", "kind"},     {"LWCKV_WAIT", "bytes"},	  {"LWCKV_ORDER", "values"},
		{"LWCKV_APPEND", "version"}, {"LWCKV_SEGMENTS", "count"}, {"LWCKV_VALUE", "bytes"},
		{"LWCKV_DONE", "errno"},
	};

	spdk_trace_register_object(TRACE_OBJECT_LWCKV_OP, 'k');
	for (int point = 0; point < TRACE_POINTS; point++) {
		spdk_trace_register_description(
			names[point][0], SPDK_TPOINT_ID(TRACE_GROUP_LWCKV, point), OWNER_TYPE_NONE,
			TRACE_OBJECT_LWCKV_OP, point == TRACE_START, SPDK_TRACE_ARG_TYPE_INT,
			names[point][1]);
	}
}

SPDK_TRACE_REGISTER_FN(trace_register, "lwckv", TRACE_GROUP_LWCKV)

void
trace_op(enum trace_point point, const void *op, int64_t argument)
{
	spdk_trace_record(SPDK_TPOINT_ID(TRACE_GROUP_LWCKV, point), 0, 0, (uintptr_t)op,
			  (uint64_t)(argument < 0 ? -argument : argument));
}
