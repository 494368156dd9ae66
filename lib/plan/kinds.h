/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The kinds of job. Each line gives a kind's name for the planner; its struct job_ops, which is in
 * the file of that name in lib/jobs; and what the planner must know of it.
 */

#ifndef LWCKV_PLAN_KINDS_H
#define LWCKV_PLAN_KINDS_H

#include "spdk/stdinc.h"

enum job_trait {
	/* It reads the device, even with no table as its source. */
	TRAIT_READS = 1,
	/* It reads whole tables, through many windows, so only a few such run at once. */
	TRAIT_MERGES = 2,
	/* It is a step of the one collection that may be in progress. */
	TRAIT_COLLECTS = 4,
	/* It adds data to the device. */
	TRAIT_BRINGS = 8,
	/* It frees segments, so it may use the spare ones. */
	TRAIT_FREES_SEGMENTS = 16,
};

#define JOB_KIND_TABLE(X) \
	X(JOB_FLUSH, flush, TRAIT_BRINGS) \
	X(JOB_PUSH_DOWN, push_down, TRAIT_MERGES) \
	X(JOB_REWRITE, rewrite, TRAIT_MERGES | TRAIT_FREES_SEGMENTS) \
	X(JOB_WEIGHT_MERGE, weight_merge, TRAIT_MERGES) \
	X(JOB_JOIN, join, 0) \
	X(JOB_SHED, shed, 0) \
	X(JOB_ADD_LEVEL, add_level, 0) \
	X(JOB_CLEAN, clean, TRAIT_READS) \
	X(JOB_DIRECT, direct, 0) \
	X(JOB_SURVEY, survey, TRAIT_COLLECTS | TRAIT_READS) \
	X(JOB_COLLECT, collect, TRAIT_COLLECTS | TRAIT_READS) \
	X(JOB_DROP_VALUES, drop_values, TRAIT_COLLECTS) \
	X(JOB_PURGE, purge, 0) \
	X(JOB_ZERO_COPY, zero_copy, 0) \
	X(JOB_LAZY_COPY, lazy_copy, 0) \
	X(JOB_SPLIT_PARTITION, split_partition, 0) \
	X(JOB_JOIN_PARTITIONS, join_partitions, 0) \
	X(JOB_DRAIN, drain, 0)

#define JOB_KIND_NAME(kind, name, traits) kind,
#define JOB_KIND_TRAITS(kind, name, traits) traits,

enum job_kind {
	JOB_KIND_TABLE(JOB_KIND_NAME) JOB_KINDS
};

static inline bool
job_kind_has(enum job_kind kind, enum job_trait trait)
{
	static const uint8_t traits[JOB_KINDS] = {JOB_KIND_TABLE(JOB_KIND_TRAITS)};

	return traits[kind] & trait;
}

#endif
