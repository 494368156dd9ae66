/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that read. */

#include "api/api.h"
#include "read/read.h"

int
lwckv_get(struct lwckv_channel *channel, const void *key, size_t key_len, const struct iovec *value,
	  int value_count, const struct lwckv_read_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct call call = {get_start, false,
			    cb_fn,     cb_arg,
			    OP_GET,    .get = {{key, (uint32_t)key_len}, {value, value_count}}};
	int rc = op_check_key(key, key_len);

	if (rc != 0 || (rc = op_check_iovs(value, value_count)) != 0 ||
	    (rc = OPTS_COPY(&call.get.opts, opts)) != 0) {
		return rc;
	}
	return channel_call(channel, &call);
}

int
lwckv_multi_get(struct lwckv_channel *channel, struct lwckv_get_op *ops, size_t count,
		const struct lwckv_read_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct call call = {multi_get_start,
			    false,
			    cb_fn,
			    cb_arg,
			    .parts = (uint32_t)count,
			    .multi_get = {ops, (uint32_t)count}};

	if (count > LWCKV_MULTI_GET_MAX) {
		return fail(-E2BIG, "a multi-get has %zu keys: the limit is %u", count,
			    LWCKV_MULTI_GET_MAX);
	}
	if (ops == NULL && count > 0) {
		return fail(-EINVAL, "the multi-get's entries are NULL");
	}
	for (size_t i = 0; i < count; i++) {
		int rc = op_check_key(ops[i].key, ops[i].key_len);

		if (rc != 0 || (rc = op_check_iovs(ops[i].value, ops[i].value_count)) != 0) {
			return fail(rc, "entry %zu: %s", i, cause_get());
		}
	}

	int rc = OPTS_COPY(&call.multi_get.opts, opts);

	return rc != 0 ? rc : channel_call(channel, &call);
}

static int
scan_submit(struct lwckv_channel *channel, struct call *call)
{
	const struct op_scan *page = &call->scan;

	if ((page->items == NULL && page->ranges == NULL) || page->item_count == 0 ||
	    page->buffer == NULL) {
		return fail(-EINVAL,
			    "a scan or a verify needs a buffer, and room for one result at least");
	}
	call->start = scan_start;
	return channel_call(channel, call);
}

int
lwckv_scan(struct lwckv_channel *channel, struct lwckv_item *items, uint32_t item_count,
	   void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts, lwckv_op_fn cb_fn,
	   void *cb_arg)
{
	struct call call = {NULL,
			    false,
			    cb_fn,
			    cb_arg,
			    OP_SCAN,
			    .scan = {.items = items,
				     .item_count = item_count,
				     .buffer = buffer,
				     .buffer_bytes = buffer_bytes}};
	int rc = scan_take_opts(&call.scan.opts, opts);
	const struct lwckv_gaps *gaps = call.scan.opts.gaps;

	if (rc == 0 && gaps != NULL && gaps->count > LWCKV_GAPS_MAX) {
		return fail(-EINVAL, "the count of the gaps must start as 0");
	}
	call.scan.policy = gaps != NULL ? &g_gaps_policy : &g_page_policy;
	return rc != 0 ? rc : scan_submit(channel, &call);
}

int
lwckv_verify(struct lwckv_channel *channel, struct lwckv_range *ranges, uint32_t range_count,
	     void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts,
	     lwckv_op_fn cb_fn, void *cb_arg)
{
	struct call call = {NULL, false, cb_fn, cb_arg,
			    .scan = {.policy = &g_verify_policy,
				     .ranges = ranges,
				     .item_count = range_count,
				     .buffer = buffer,
				     .buffer_bytes = buffer_bytes}};
	int rc = scan_take_opts(&call.scan.opts, opts);

	if (rc == 0 &&
	    (call.scan.opts.reverse || call.scan.opts.since + call.scan.opts.delimiter_len != 0)) {
		return fail(-EINVAL,
			    "a verify cannot go in reverse, and has no delimiter or since");
	}
	return rc != 0 ? rc : scan_submit(channel, &call);
}

int
lwckv_estimate(struct lwckv_channel *channel, const struct lwckv_scan_opts *their_opts,
	       lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_scan_opts opts;
	int rc = scan_take_opts(&opts, their_opts);
	struct call call = {estimate_start, false, cb_fn, cb_arg,
			    .estimate = {.blocks = CENSUS_BLOCKS, CENSUS_ERROR_PERCENT}};

	memcpy(&call.estimate.opts, &opts, offsetof(struct lwckv_scan_opts, keys_only));
	return rc != 0 ? rc : channel_call(channel, &call);
}

int
lwckv_create_snapshot(struct lwckv_channel *channel, const struct lwckv_snapshot_opts *their_opts,
		      lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_snapshot_opts opts;

	lwckv_snapshot_opts_init(&opts, sizeof(opts));

	int rc = OPTS_COPY(&opts, their_opts);

	return rc != 0 ? rc
		       : channel_call(channel, &(struct call){snapshot_create_start, false, cb_fn,
							      cb_arg, .number = opts.lease_sec});
}

int
lwckv_release_snapshot(struct lwckv_channel *channel, uint64_t snapshot, lwckv_op_fn cb_fn,
		       void *cb_arg)
{
	return channel_call(channel, &(struct call){snapshot_release_start, false, cb_fn, cb_arg,
						    .number = snapshot});
}

int
lwckv_get_zones(struct lwckv_channel *channel, uint64_t first, struct lwckv_zone *zones,
		uint32_t zone_count, size_t zone_size, lwckv_op_fn cb_fn, void *cb_arg)
{
	if (zones == NULL || zone_count == 0) {
		return fail(-EINVAL, "there must be room for one zone at least");
	}
	return channel_call(channel,
			    &(struct call){zones_list, false, cb_fn, cb_arg,
					   .zones = {first, zones, zone_count, zone_size}});
}

uint32_t
lwckv_job_percent(const struct lwckv_job *job)
{
	return __atomic_load_n(&job->opaque[JOB_PERMILLE], __ATOMIC_RELAXED) / 10;
}

void
lwckv_job_cancel(struct lwckv_job *job)
{
	__atomic_store_n(&job->opaque[JOB_CANCELLED], 1, __ATOMIC_RELAXED);
}
