/* SPDX-License-Identifier: BSD-3-Clause */

/* Which runs leave PM next. */

#include "plan/planner.h"
#include "util/tuning.h"

/* Past these, gets in a partition slow down, whatever room PM has. */
#define FLUSH_PARTITION_RUNS_MAX 48U
#define FLUSH_PARTITION_PMTABLES_MAX 384U
/* A part of a range that is divided ahead of need has at least this many records as its sample. */
#define SPREAD_RECORDS_MIN 16U
/* About what a record takes in a segment besides its key and value. */
#define SEGMENT_RECORD_BYTES 14U

/* The most tables' worth that one flush takes, since all of it might belong to one table. */
#define FLUSH_TABLES_MAX 8U

/* A flush to more tables might write more segments than one job can. */
#define FLUSH_TARGETS_MAX 2048U

/* About what a pointer takes. */
#define SEGMENT_POINTER_BYTES 24U
/* However few bytes stay with the keys, so that some flushes can run together. */
#define SPREAD_TABLES_MIN 16U

/* Of all its output, in value tables too. */
static uint64_t
flush_weight(const struct run *run)
{
	return weight_of(run->summary.bytes + run->summary.records * SEGMENT_RECORD_BYTES,
			 run->summary.records);
}

/* Whether the run is at this place in all its partitions, so that no older one overlaps it. */
static bool
flush_is_next(const struct buffer *buffer, const struct run *run, uint32_t place)
{
	for (uint32_t i = run->first_partition; i <= run->last_partition; i++) {
		const struct partition *partition = buffer->partitions[i];

		if (place >= partition->run_count || partition->runs[place] != run) {
			return false;
		}
	}
	return !run->busy;
}

/* Takes what goes to value tables out of the plan's weight. */
static void
flush_separate(const struct geometry *geometry, struct plan *plan)
{
	uint64_t staged = 0;

	plan->value_bytes = 0;
	for (uint32_t i = 0; i < plan->run_count; i++) {
		staged += plan->runs[i]->summary.staged;
		plan->value_bytes += plan->runs[i]->summary.staged_bytes;
	}
	/* Values that it has no room to note stay with their keys. */
	if (staged + plan->value_bytes / PAGE_BYTES / 2 <= plan_flush_values_max(geometry)) {
		plan->weight += staged * SEGMENT_POINTER_BYTES - plan->value_bytes;
	}
}

/* Takes the partition's oldest runs, as long as they span the same partitions. */
static void
flush_take_runs(const struct plan_inputs *inputs, const struct partition *partition,
		uint64_t weight_max, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	const struct run *first = partition->runs[0];

	plan->run_count = plan->sources = 0;
	plan->weight = 0;
	for (uint32_t i = 0; i < spdk_min(partition->run_count, PLAN_RUNS_MAX); i++) {
		struct run *run = partition->runs[i];

		if (run->first_partition != first->first_partition ||
		    run->last_partition != first->last_partition ||
		    !flush_is_next(buffer, run, i) ||
		    (i > 0 && (plan->weight + flush_weight(run) > weight_max ||
			       plan->sources + run->pmtable_count >= PLAN_PMTABLES_MAX))) {
			break;
		}
		plan->runs[plan->run_count++] = run;
		plan->sources += run->pmtable_count + 1;
		plan->weight += flush_weight(run);
	}
	flush_separate(inputs->shape->geometry, plan);
}

/*
 * While level 1 has fewer tables than it should, a flush divides its table at the quantiles of the
 * keys, into as many parts as its share of the buffer earns. The partitions then follow.
 */
static bool
flush_spread(const struct plan_inputs *inputs, const struct partition *partition, struct plan *plan)
{
	const struct geometry *geometry = inputs->shape->geometry;
	const struct buffer *buffer = inputs->buffer;
	uint64_t pm_bytes = buffer->pm->superblock.layout.bytes;
	uint64_t records = 0, charge = 0;

	if (plan->target_count > 1 ||
	    plan->target->weight > (inputs->resting ? 0 : geometry->table_bytes / 4)) {
		return false;
	}
	flush_take_runs(inputs, partition, FLUSH_TABLES_MAX * geometry->table_bytes, plan);
	for (uint32_t i = 0; i < plan->run_count; i++) {
		records += plan->runs[i]->summary.records;
	}
	for (uint32_t i = 0; i < partition->run_count; i++) {
		charge += run_charge(partition->runs[i]);
	}

	/* What was overwritten in a leaf never reaches the output, so a part may come out short. */
	uint64_t all = shape_level_tables(inputs->shape, inputs->shape->top);
	uint64_t tables =
		spdk_max(all * (plan->weight + 1) / (plan->weight + plan->value_bytes + 1),
			 spdk_min(all, SPREAD_TABLES_MIN));
	uint64_t earned = (tables * charge + buffer->charge / 2) / buffer->charge;
	uint64_t parts = spdk_min(spdk_min(earned, records / SPREAD_RECORDS_MIN),
				  plan_level_room(inputs, inputs->shape->top) + 1);

	if (parts < 2 || charge < spdk_min(pm_bytes / 32, geometry->table_bytes / 2)) {
		return false;
	}
	plan->source = plan->target;
	plan->weight += plan->source->weight;
	plan->cuts = (uint32_t)parts - 1;
	plan->part_weight = plan->weight / parts;
	return true;
}

/* The partition itself, or one with a still older run that overlaps its oldest. */
static const struct partition *
flush_first_in_line(const struct buffer *buffer, const struct partition *partition)
{
	const struct run *run = partition->runs[0];

	for (uint32_t i = run->first_partition; i <= run->last_partition;) {
		if (buffer->partitions[i]->runs[0] == run) {
			i++;
			continue;
		}
		partition = buffer->partitions[i];
		run = partition->runs[0];
		i = run->first_partition;
	}
	return partition;
}

static enum plan_attempt
flush_partition(const struct plan_inputs *inputs, const struct partition *partition,
		struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	const struct radix *radix = &buffer->radix;
	const struct run *run = partition->runs[0];
	enum plan_attempt attempt = ATTEMPT_NO_ZONES;
	struct table *full = NULL;

	if (run->busy) {
		return ATTEMPT_WAIT;
	}
	*plan = (struct plan){.kind = JOB_FLUSH};
	plan_targets(&inputs->shape->levels[inputs->shape->top],
		     radix->bounds[run->first_partition], radix_upper(radix, run->last_partition),
		     plan);
	if (plan->target_count > FLUSH_TARGETS_MAX && inputs->shape->top > 0) {
		return plan_add_level(inputs, plan);
	}
	if (flush_spread(inputs, partition, plan)) {
		attempt = plan_admit(inputs, plan, &full);
	}
	if (attempt == ATTEMPT_NO_ZONES) {
		uint64_t zones = zones_available(inputs->shape->zones) > 2 * FLUSH_TABLES_MAX
					 ? spdk_min(plan->target_count, FLUSH_TABLES_MAX)
					 : 1;

		plan->source = NULL;
		plan->cuts = 0;
		flush_take_runs(inputs, partition, zones * inputs->shape->geometry->table_bytes / 2,
				plan);
		attempt = plan_admit(inputs, plan, &full);
	}
	if (attempt == ATTEMPT_READY) {
		plan_allow_series(inputs, plan);
	}
	return full != NULL ? plan_unblock(inputs, full, plan) : attempt;
}

enum plan_attempt
plan_flush_oldest_pointer(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	uint64_t oldest = buffer_oldest_pointer(buffer);
	const struct run *run;

	TAILQ_FOREACH(run, &buffer->runs, link) {
		if (run->summary.pointer_seq == oldest) {
			return flush_partition(
				inputs,
				flush_first_in_line(buffer,
						    buffer->partitions[run->first_partition]),
				plan);
		}
	}
	return ATTEMPT_NOTHING;
}

/* How much the partition should be flushed: 0 for not at all. */
static uint64_t
flush_urge(const struct plan_inputs *inputs, const struct partition *partition, bool copying,
	   bool filling)
{
	const struct chunk_pool *chunks = inputs->buffer->chunks;

	if (partition->run_count == 0 || partition->runs[0]->busy) {
		return 0;
	}

	const struct run *oldest = partition->runs[0];
	struct partition_load load = plan_load(inputs->buffer, partition);
	/* A run from before a split holds up all its partitions, so it goes before they have to. */
	bool shared = run_span(oldest) > 1 && chunks->free < chunks->count / 2;
	/* One that has a quarter of PM is a good sample of the keys, or a hot spot. */
	bool large =
		load.chunks > chunks->count / 4 && plan_level_room(inputs, inputs->shape->top) > 0;

	if (filling || load.due || plan_drops_tombstones(inputs, load) ||
	    ((shared || large) && !plan_keeps_all(inputs)) ||
	    oldest->tail.rank < inputs->space->drain_horizon ||
	    (!copying && plan_is_walked(inputs, partition)) ||
	    partition->run_count > FLUSH_PARTITION_RUNS_MAX ||
	    load.pmtables > FLUSH_PARTITION_PMTABLES_MAX) {
		return load.chunks + 1;
	}
	return 0;
}

enum plan_attempt
plan_flush(const struct plan_inputs *inputs, bool copying, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	bool filling = !copying && plan_pm_is_filling(inputs);
	enum plan_attempt result = ATTEMPT_NOTHING;
	uint64_t urges[BUFFER_PARTITIONS_MAX] = {};
	uint64_t least = 1;

	for (uint32_t i = 0; i < buffer->radix.count; i++) {
		urges[i] = flush_urge(inputs, buffer->partitions[i], copying, filling);
	}
	/* With no job running, nothing would come of waiting, so all are tried. */
	for (uint32_t tries = 0; tries < PLAN_TRIES || plan_running(inputs) == 0; tries++) {
		uint32_t best = plan_most_urgent(urges, buffer->radix.count);

		if (urges[best] < least) {
			break;
		}
		result = flush_partition(
			inputs, flush_first_in_line(buffer, buffer->partitions[best]), plan);
		if (result != ATTEMPT_WAIT) {
			break;
		}
		/* Small segments are not worth writing just because a large one has to wait, unless
		 * writers would. */
		if (plan_running(inputs) > 0 && buffer->log.spare_bytes > 0 &&
		    buffer->chunks->free * 100ULL >
			    (uint64_t)buffer->chunks->count * FLUSH_ANY_FREE_PERCENT &&
		    !buffer_has_runs_before(buffer, inputs->space->drain_horizon)) {
			least = spdk_max(least, urges[best] / 2);
		}
		urges[best] = 0;
	}
	return result;
}
