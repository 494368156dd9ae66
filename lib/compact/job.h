/* SPDX-License-Identifier: BSD-3-Clause */

/* A job in progress. Private to this folder. */

#ifndef LWCKV_COMPACT_JOB_H
#define LWCKV_COMPACT_JOB_H

#include "compact/compactor.h"
#include "dtable/builder.h"
#include "dtable/cursor.h"

/* Keys at a quarter, a half and three quarters of a push-down. */
#define JOB_QUARTILES 3U

struct job {
	struct flow flow;
	struct compactor *compactor;
	struct plan plan;
	STAILQ_ENTRY(job) link;
	uint32_t chunks;

	/* Its change to the shape, and the extents that it holds until that is committed. */
	struct edit edit;
	int64_t manifest_bytes;
	struct extent *extents;
	uint32_t extent_count;
	struct stream_writer writer;
	/* Tables that it has besides the plan's. */
	struct table *borrowed[2];
	bool has_tables;
	uint32_t divisions;
	bool balanced;

	/* Merging. */
	struct views views;
	struct merge merge;
	struct source **sources;
	struct pmtable_cursor *pmtable_cursors;
	struct segment_cursor segment_cursors[TABLE_SEGMENTS_MAX];
	uint32_t segment_cursor_count;
	struct losses losses;
	struct builder builder;
	bool building;
	bool finishing;

	/* Routing: the target that the output goes to, and the part of it if it is being divided.
	 */
	struct table *table;
	bool table_is_new;
	uint32_t cuts_left;
	/* That the job may still add: in all, and to this table or part. */
	uint32_t segments_left;
	uint32_t table_segments_left;
	uint32_t cut_key_bytes;
	uint64_t part_weight;
	uint64_t output_weight;
	/* What that is expected to come to. */
	uint64_t live_weight;
	struct key_buf quartiles[JOB_QUARTILES];
	uint32_t quartile_count;

	/* Cleaning: the next segment to look at, the one in hand, and the pages of it left to copy.
	 */
	uint32_t next_segment;
	struct segment *segment;
	uint32_t first_extent;
	uint32_t last_extent;
	uint32_t copy_offset;
	uint32_t copy_end;
	uint32_t copy_bytes;
	/* A read up to here has failed. */
	uint32_t careful_end;
	uint32_t attempts;
	struct segment_read read;
};

static inline struct job *
job_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct job, flow);
}

/* The stream that the job's output shares when its tables have none of their own. */
uint64_t job_shared_stream(const struct job *job);

/* Takes over the extents that the writer has filled. */
void job_keep_extents(struct job *job);

/* Lets other jobs have the job's tables. */
void job_release_tables(struct job *job);

/* Gives up the tables, segments and lost ranges that were set aside for the job. */
void job_unreserve_shape(struct job *job);

/* Steps. */
int pipeline_open(struct flow *flow);
int pipeline_merge(struct flow *flow);
int balance_source(struct flow *flow);
int clean_zone(struct flow *flow);
int commit_job(struct flow *flow);

void pipeline_close(struct job *job);

/* Starts the job's edit at its first target. */
void route_begin(struct job *job);

/* Whether the record, the first of its key, belongs in a new segment. */
bool route_ends_segment(const struct job *job, const struct record *record);

/* With no segment open: moves on to the table that takes the key, or cuts a new one for it. */
void route_to(struct job *job, struct key key);

void route_end(struct job *job);

/* Whether the current target holds nothing that stays, so that it can be cut. */
static inline bool
route_is_blank(const struct job *job)
{
	return job->table == job->plan.source || job->table->segment_count == 0;
}

/* Notes how much older data the key that was just added makes dead. */
void estimate_key(struct job *job);

/* Starts a commit, if one is due. */
void commit_poll(struct compactor *compactor);

void commit_init(struct compactor *compactor, struct arena *arena);

#endif
