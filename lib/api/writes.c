/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that write, and those that wait for writes. */

#include "api/api.h"
#include "write/write.h"

/* Inlined, so that the call is built in place. */
static inline __attribute__((always_inline)) int
write_call(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
	   struct lwckv_batch_op only, const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn,
	   void *cb_arg)
{
	struct call call = {write_start, true,
			    cb_fn,	 cb_arg,
			    OP_WRITE,	 .write = {.ops = ops, .count = count, .only = only}};
	int rc = OPTS_COPY(&call.write.opts, opts);

	if (rc == 0 && ops == NULL && only.type != LWCKV_BATCH_EXPIRE) {
		call.write.only.lifetime = call.write.opts.lifetime;
	} else if (rc == 0 && call.write.opts.lifetime != 0) {
		rc = fail(-EINVAL, "the options' lifetime is only for lwckv_put() and lwckv_add()");
	}
	return rc != 0 ? rc : channel_call(channel, &call);
}

int
lwckv_put(struct lwckv_channel *channel, const void *key, size_t key_len, const struct iovec *value,
	  int value_count, const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_batch_op only = {LWCKV_BATCH_PUT, value_count, value, key, key_len};

	return write_call(channel, NULL, 1, only, opts, cb_fn, cb_arg);
}

int
lwckv_delete(struct lwckv_channel *channel, const void *key, size_t key_len,
	     const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_batch_op only = {.type = LWCKV_BATCH_DELETE, .key = key, .key_len = key_len};

	return write_call(channel, NULL, 1, only, opts, cb_fn, cb_arg);
}

int
lwckv_delete_range(struct lwckv_channel *channel, const void *start, size_t start_len,
		   const void *end, size_t end_len, const struct lwckv_write_opts *opts,
		   lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_batch_op only = {
		LWCKV_BATCH_DELETE_RANGE, 0, NULL, start, start_len, end, end_len};

	return write_call(channel, NULL, 1, only, opts, cb_fn, cb_arg);
}

int
lwckv_add(struct lwckv_channel *channel, const void *key, size_t key_len, int64_t delta,
	  const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_batch_op only = {LWCKV_BATCH_ADD, 0, NULL, key, key_len, .delta = delta};

	return write_call(channel, NULL, 1, only, opts, cb_fn, cb_arg);
}

int
lwckv_expire(struct lwckv_channel *channel, const void *key, size_t key_len, uint64_t lifetime,
	     const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_batch_op only = {LWCKV_BATCH_EXPIRE,  0, NULL, key, key_len,
				      .lifetime = lifetime};

	return write_call(channel, NULL, 1, only, opts, cb_fn, cb_arg);
}

int
lwckv_write_batch(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
		  const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	if (ops == NULL && count > 0) {
		return fail(-EINVAL, "the batch's entries are NULL");
	}
	return write_call(channel, ops, count, (struct lwckv_batch_op){}, opts, cb_fn, cb_arg);
}

int
lwckv_sync(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg)
{
	return channel_call(channel, &(struct call){sync_start, false, cb_fn, cb_arg});
}

int
lwckv_flush(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg)
{
	return channel_call(channel, &(struct call){flush_start, true, cb_fn, cb_arg});
}

int
lwckv_compact(struct lwckv_channel *channel, const struct lwckv_scan_opts *opts, lwckv_op_fn cb_fn,
	      void *cb_arg)
{
	struct call call = {compact_start, true, cb_fn, cb_arg};
	int rc = scan_take_opts(&call.scan.opts, opts);

	return rc != 0 ? rc : channel_call(channel, &call);
}

int
lwckv_advance_version(struct lwckv_channel *channel, uint64_t version, lwckv_op_fn cb_fn,
		      void *cb_arg)
{
	if (version > LWCKV_ADVANCE_VERSION_MAX) {
		return fail(-E2BIG, "the version is over the limit of %llu",
			    LWCKV_ADVANCE_VERSION_MAX);
	}
	return channel_call(channel,
			    &(struct call){advance_start, true, cb_fn, cb_arg, .number = version});
}

int
lwckv_give_up_zone(struct lwckv_channel *channel, uint32_t device, uint32_t index,
		   lwckv_op_fn cb_fn, void *cb_arg)
{
	return channel_call(channel, &(struct call){give_up_start, false, cb_fn, cb_arg,
						    .zone = {device, index}});
}
