/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The kinds of job. Each line gives a kind's name for the planner, and its struct job_ops, which is
 * in the file of that name in lib/jobs.
 */

#ifndef LWCKV_PLAN_KINDS_H
#define LWCKV_PLAN_KINDS_H

#include "spdk/stdinc.h"

#define JOB_KIND_TABLE(X) \
	X(JOB_FLUSH, flush) \
	X(JOB_PUSH_DOWN, push_down) \
	X(JOB_REWRITE, rewrite) \
	X(JOB_WEIGHT_MERGE, weight_merge) \
	X(JOB_JOIN, join) \
	X(JOB_CLEAN, clean) \
	X(JOB_DIRECT, direct) \
	X(JOB_SURVEY, survey) \
	X(JOB_COLLECT, collect) \
	X(JOB_DROP_VALUES, drop_values) \
	X(JOB_PURGE, purge) \
	X(JOB_ZERO_COPY, zero_copy) \
	X(JOB_LAZY_COPY, lazy_copy) \
	X(JOB_SPLIT_PARTITION, split_partition) \
	X(JOB_JOIN_PARTITIONS, join_partitions) \
	X(JOB_DRAIN, drain)

#define JOB_KIND_NAME(kind, name) kind,

enum job_kind {
	JOB_KIND_TABLE(JOB_KIND_NAME) JOB_KINDS
};

#endif
