/* SPDX-License-Identifier: BSD-3-Clause */

/* Many gets that start in one turn. */

#include "read/read.h"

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
	get->expires_at_ms = result->expires_at_ms;
	op->result.time_ms = result->time_ms;
	if (rc != 0 && rc != -ENOENT && op->rc == 0) {
		op->rc = rc;
		snprintf(op->flow.cause, sizeof(op->flow.cause), "entry %td: %s", get - multi->ops,
			 cause_get());
	}
	if (--multi->left == 0) {
		op_finish(op, op->rc != 0 ? fail(op->rc, "%s", op->flow.cause) : 0);
	}
}

int
multi_get_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;
	struct op_multi_get *multi = &op->multi_get;
	uint64_t time_ms = clock_for_reading(&store->clock);

	*multi = call->multi_get;
	op->rc = 0;
	op->result.version = store->buffer.log.written.seq;
	op->result.count = multi->left = multi->count;
	for (uint32_t i = 0; i < multi->count; i++) {
		const struct lwckv_get_op *get = &multi->ops[i];

		op->parts[i].op = op;
		op_spawn(store, &(struct call){get_start, false, multi_get_part_done, &op->parts[i],
					       OP_GET,
					       .get = {{get->key, (uint32_t)get->key_len},
						       {get->value, get->value_count},
						       multi->opts,
						       time_ms}});
	}
	if (multi->count == 0) {
		op_finish(op, 0);
	}
	return 0;
}
