/* SPDX-License-Identifier: BSD-3-Clause */

/* Many gets that start in one turn. */

#include "store/op.h"

static void
multi_get_part_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct multi_get_part *part = arg;
	struct op *op = part->op;
	struct op_multi_get *multi = &op->multi_get;
	struct lwckv_get_op *get = &multi->ops[part - op->parts];

	get->rc = rc;
	get->size = result->size;
	get->version = result->version;
	if (rc != 0 && rc != -ENOENT && op->rc == 0) {
		op->rc = rc;
		snprintf(op->flow.cause, sizeof(op->flow.cause), "entry %td: %s", get - multi->ops,
			 cause_get());
	}
	if (--multi->left == 0) {
		op_finish(op, op->rc != 0 ? fail(op->rc, "%s", op->flow.cause) : 0);
	}
}

static int
multi_get_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;
	struct op_multi_get *multi = &op->multi_get;

	*multi = call->multi_get;
	op->rc = 0;
	op->result.version = store->buffer.written.seq;
	op->result.count = multi->left = multi->count;
	for (uint32_t i = 0; i < multi->count; i++) {
		const struct lwckv_get_op *get = &multi->ops[i];

		op->parts[i].op = op;
		op_spawn(store, &(struct call){get_start, false, multi_get_part_done, &op->parts[i],
					       OP_GET,
					       .get = {{get->key, (uint32_t)get->key_len},
						       {get->value, get->value_count},
						       multi->opts}});
	}
	if (multi->count == 0) {
		op_finish(op, 0);
	}
	return 0;
}

int
lwckv_multi_get(struct lwckv_channel *channel, struct lwckv_get_op *ops, size_t count,
		const struct lwckv_read_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct call call = {multi_get_start, false, cb_fn, cb_arg,
			    .parts = (uint32_t)count, .multi_get = {ops, (uint32_t)count}};

	if (count > LWCKV_MULTI_GET_MAX) {
		return fail(-E2BIG, "a multi-get has %zu keys: the limit is %u", count,
			    LWCKV_MULTI_GET_MAX);
	}
	if (ops == NULL && count > 0) {
		return fail(-EINVAL, "the multi-get's entries are NULL");
	}
	for (size_t i = 0; i < count; i++) {
		int rc = op_check_key(ops[i].key, ops[i].key_len);

		if (rc != 0 || (rc = op_check_iovs(ops[i].value, ops[i].value_count)) != 0 ||
		    (rc = opts_check_unused(ops[i].reserved, sizeof(ops[i].reserved))) != 0) {
			return fail(rc, "entry %zu: %s", i, cause_get());
		}
	}

	int rc = OPTS_COPY(&call.multi_get.opts, opts);

	return rc != 0 ? rc : channel_call(channel, &call);
}
