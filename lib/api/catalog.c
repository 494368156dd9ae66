/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls for prefix policies and bookmarks, and the others that fill in a list. */

#include "api/api.h"
#include "write/write.h"

static int
list_call(struct lwckv_channel *channel, int (*start)(struct op *, const struct call *),
	  struct op_list_args list, lwckv_op_fn cb_fn, void *cb_arg)
{
	if (list.array == NULL || list.buffer == NULL) {
		return fail(-EINVAL, "the array or the buffer for the list is NULL");
	}
	return channel_call(channel, &(struct call){start, false, cb_fn, cb_arg, .list = list});
}

int
lwckv_set_prefix(struct lwckv_channel *channel, const struct lwckv_prefix *prefix,
		 lwckv_op_fn cb_fn, void *cb_arg)
{
	int rc = prefix->prefix_len > 0 ? op_check_key(prefix->prefix, prefix->prefix_len) : 0;

	if (rc != 0 || (rc = opts_check_unused(prefix->reserved, sizeof(prefix->reserved))) != 0) {
		return rc;
	}
	if (prefix->default_ttl_ms > LWCKV_TIME_MS_MAX || prefix->quota_bytes > INT64_MAX) {
		return fail(-E2BIG, "a ttl is at most %llu ms, and a quota %" PRId64 " bytes",
			    LWCKV_TIME_MS_MAX, INT64_MAX);
	}
	return channel_call(
		channel, &(struct call){prefix_set_start, true, cb_fn, cb_arg, .prefix = *prefix});
}

int
lwckv_get_prefixes(struct lwckv_channel *channel, struct lwckv_prefix *prefixes,
		   uint32_t prefix_count, void *buffer, size_t buffer_bytes, lwckv_op_fn cb_fn,
		   void *cb_arg)
{
	return list_call(channel, prefix_list_start,
			 (struct op_list_args){prefixes, prefix_count, buffer, buffer_bytes}, cb_fn,
			 cb_arg);
}

int
lwckv_create_bookmark(struct lwckv_channel *channel, uint64_t snapshot, lwckv_op_fn cb_fn,
		      void *cb_arg)
{
	if (snapshot == 0) {
		return fail(-EINVAL, "a bookmark is made from a snapshot: create one first");
	}
	return channel_call(channel, &(struct call){bookmark_create_start, true, cb_fn, cb_arg,
						    .number = snapshot});
}

int
lwckv_drop_bookmark(struct lwckv_channel *channel, uint64_t version, lwckv_op_fn cb_fn,
		    void *cb_arg)
{
	return channel_call(channel, &(struct call){bookmark_drop_start, true, cb_fn, cb_arg,
						    .number = version});
}

int
lwckv_get_bookmarks(struct lwckv_channel *channel, uint64_t *versions, lwckv_op_fn cb_fn,
		    void *cb_arg)
{
	return list_call(channel, bookmark_list_start,
			 (struct op_list_args){versions, .buffer = (void *)versions}, cb_fn,
			 cb_arg);
}

int
lwckv_get_deleted_ranges(struct lwckv_channel *channel, uint64_t since, struct lwckv_range *ranges,
			 uint32_t range_count, void *buffer, size_t buffer_bytes, lwckv_op_fn cb_fn,
			 void *cb_arg)
{
	return list_call(channel, deleted_ranges_start,
			 (struct op_list_args){ranges, range_count, buffer, buffer_bytes, since},
			 cb_fn, cb_arg);
}

int
lwckv_get_snapshots(struct lwckv_channel *channel, struct lwckv_snapshot *snapshots,
		    lwckv_op_fn cb_fn, void *cb_arg)
{
	return list_call(channel, snapshot_list_start,
			 (struct op_list_args){snapshots, .buffer = (void *)snapshots}, cb_fn,
			 cb_arg);
}
